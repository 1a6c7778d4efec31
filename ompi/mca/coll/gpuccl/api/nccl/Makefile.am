noinst_LIBRARIES += libnccl_interface.a
libnccl_interface_a_SOURCES = \
  %D%/calls.cpp %D%/communicator.cpp %D%/communicator.hpp %D%/creation.cpp %D%/errors.cpp \
  %D%/errors.hpp %D%/group.cpp %D%/group.hpp %D%/interface.h %D%/memory.cpp %D%/rendezvous.cpp \
  %D%/rendezvous.hpp %D%/startup.cpp %D%/startup.hpp %D%/unserved.cpp
libnccl_interface_a_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
libnccl_interface_a_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden
EXTRA_DIST += %D%/exports.map

# Each function has a second name, through which a profiler that has taken the first reaches it.
nccl_twins = lib/gpuccl/nccl-twins.ld
CLEANFILES += $(nccl_twins)
$(nccl_twins): libnccl_interface.a
	$(AM_V_GEN)$(MKDIR_P) $(@D) && nm $< | sed -n 's/.* T \(\(n\|ms\)ccl.*\)/p\1 = \1;/p' >$@

# Outside the loader's path, so that they never stand in for the real ones unasked.
nccldir = $(pkglibdir)/nccl
nccl_PROGRAMS = lib/gpuccl/nccl/libnccl.so.2 lib/gpuccl/nccl/librccl.so.1
nccl_needs = $(nccl_twins) $(api_library) lib/openmpi/mca_coll_gpuccl.so $(common_library)
nccl_link = $(CXX) $(AM_CXXFLAGS) $(CXXFLAGS) $(LDFLAGS) $(shared_object) -o $@ \
  -Wl,-z,defs,-soname,$(@F),--version-script=$(srcdir)/%D%/exports.map,-Bsymbolic \
  -Wl,-rpath,'$$ORIGIN/..:$$ORIGIN/../..:$$ORIGIN/../../openmpi:$(componentdir)' \
  -Wl,--whole-archive libnccl_interface.a -Wl,--no-whole-archive $(nccl_needs) $(OMPI_LIBS) -ldl

lib_gpuccl_nccl_libnccl_so_2_SOURCES =
lib_gpuccl_nccl_libnccl_so_2_DEPENDENCIES = $(nccl_needs)
lib_gpuccl_nccl_libnccl_so_2_LINK = $(nccl_link)
lib_gpuccl_nccl_librccl_so_1_SOURCES =
lib_gpuccl_nccl_librccl_so_1_DEPENDENCIES = $(nccl_needs)
lib_gpuccl_nccl_librccl_so_1_LINK = $(nccl_link)
