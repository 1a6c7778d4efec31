# Everything is built into bin/ and lib/, laid out as it is installed, so it runs from either place.
# Shared objects are Automake programs: libtool cannot drive nvcc or hipcc, and adds nothing on Linux.

AM_CPPFLAGS = -I$(srcdir) -I$(srcdir)/opal/mca/common/gpuccl -I$(srcdir)/ompi/mca/coll/gpuccl
warnings = -Wall -Wextra $(WERROR)
ARFLAGS = cr
AM_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden $(warnings) -Wno-unused-parameter
# Kernels read any buffer as vectors, and must round alike on every back end.
AM_CXXFLAGS = -std=c++20 -fPIC -pthread -fno-strict-aliasing -ffp-contract=off \
  -fno-semantic-interposition -fno-plt $(warnings)
# Never unloaded, since device runtimes keep pointers into these until the process exits.
shared_object = -shared -Wl,-z,nodelete
public_names = -Wl,--version-script=$(srcdir)/config/public.map
private_rpath = -Wl,-rpath,'$$ORIGIN/../gpuccl:$$ORIGIN/../lib/gpuccl:$(pkglibdir)'
api_rpath = -Wl,-rpath,'$$ORIGIN/../lib:$(libdir)'

privatedir = $(pkglibdir)
private_PROGRAMS =
noinst_LIBRARIES =
CLEANFILES = unity-*.d
DISTCLEANFILES = GNUmakefile configure-flags last-step.log
EXTRA_DIST = autogen.sh LICENSE CHANGELOG.md docs .clang-format .clang-tidy pyproject.toml \
  config/common.map config/public.map config/unity.mk

include kernels/Makefile.am
include topo/Makefile.am
include opal/mca/common/gpuccl/Makefile.am
include ompi/mca/coll/gpuccl/plan/schedule/Makefile.am
include ompi/mca/coll/gpuccl/plan/algorithms/Makefile.am
include ompi/mca/coll/gpuccl/Makefile.am
include ompi/mca/coll/gpuccl/api/nccl/Makefile.am
include contrib/Makefile.am
include contrib/info/Makefile.am
include contrib/packaging/Makefile.am
include test/Makefile.am
include test/topo/Makefile.am
include test/schedule/Makefile.am
include test/executor/Makefile.am
include test/nccl/Makefile.am

.PHONY: print-lint-flags tests
print-lint-flags:
	@echo -I. -Iopal/mca/common/gpuccl -Iompi/mca/coll/gpuccl -DGPUCCL_METHODS=$(method_names) \
	  $(VERSION_CPPFLAGS) $(OMPI_CPPFLAGS) \
	  $(HWLOC_CFLAGS) $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS) $(CUDA_CPPFLAGS) -idirafter ompi/mca/coll/gpuccl/mca/stand_ins \
	  -Iompi/mca/coll/gpuccl/api '-DGPUCCL_SOURCE_DIRECTORY="."' '-DGPUCCL_INFO="gpuccl-info"' \
	  '-DPACKAGE_VERSION="$(PACKAGE_VERSION)"'
