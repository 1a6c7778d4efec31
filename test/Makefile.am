EXTRA_DIST += %D%/run %D%/rigs/program.hip %D%/rigs/program.hpp %D%/rigs/tsan.supp

if WITH_TESTS
check_PROGRAMS = bin/unit-tests bin/mpi-tests bin/job-tests lib/gpuccl/rig_other_open_mpi.so

bin_unit_tests_SOURCES = \
  %D%/unit/board_test.cpp %D%/unit/choice_test.cpp %D%/unit/kernels_test.cpp \
  %D%/unit/memory_test.cpp %D%/unit/relay_test.cpp
bin_unit_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
bin_unit_tests_LDFLAGS = $(LTO_FLAGS) $(private_rpath)
bin_unit_tests_LDADD = libengine.a $(common_library) -lgtest_main $(GTEST_LIBS)
bin_unit_tests_DEPENDENCIES = libengine.a $(common_library)

bin_mpi_tests_SOURCES = \
  %D%/mpi/edge_test.cpp %D%/mpi/engine_test.cpp %D%/mpi/groups.cpp %D%/mpi/groups.hpp \
  %D%/mpi/main.cpp %D%/mpi/mapping_test.cpp %D%/mpi/ordering_test.cpp %D%/mpi/placement_test.cpp \
  %D%/mpi/property_test.cpp %D%/mpi/request_test.cpp %D%/mpi/scenario_test.cpp \
  %D%/mpi/staging_test.cpp %D%/mpi/support.cpp %D%/mpi/support.hpp
bin_mpi_tests_CPPFLAGS = $(mpi_program_flags) $(GTEST_CFLAGS)
bin_mpi_tests_LDFLAGS = $(private_rpath) \
  -Wl,--export-dynamic-symbol=cuPointerGetAttributes,--export-dynamic-symbol=sched_yield
bin_mpi_tests_LDADD = $(harness_libraries) $(GTEST_LIBS) -ldl
bin_mpi_tests_DEPENDENCIES = libharness.a $(common_library)

bin_job_tests_SOURCES = \
  %D%/job/component_test.cpp %D%/job/fault_test.cpp %D%/job/job.cpp %D%/job/job.hpp \
  %D%/job/scenario_test.cpp
bin_job_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
bin_job_tests_LDADD = -lgtest_main $(GTEST_LIBS)

lib_gpuccl_rig_other_open_mpi_so_SOURCES = %D%/rigs/other_open_mpi.c
lib_gpuccl_rig_other_open_mpi_so_CPPFLAGS = $(OMPI_CPPFLAGS) $(HWLOC_CFLAGS)
lib_gpuccl_rig_other_open_mpi_so_LDFLAGS = $(shared_object)
lib_gpuccl_rig_other_open_mpi_so_LDADD = $(OMPI_LIBS)

check_DATA =
CLEANFILES += $(check_DATA) %D%/rigs/program.cuda.o %D%/rigs/program.amd.o
%D%/rigs/program.cuda.o %D%/rigs/program.amd.o: %D%/rigs/program.hpp

if WITH_CUDA
check_DATA += lib/gpuccl/rig_cuda.so
lib/gpuccl/rig_cuda.so: %D%/rigs/program.cuda.o
	$(AM_V_GEN)$(CXX) $(shared_object) -Wl,--exclude-libs,ALL $(CUDA_LDFLAGS) $< -lcudart_static -lcuda -o $@
endif

if WITH_HIP
check_DATA += lib/gpuccl/rig_hip.so
lib/gpuccl/rig_hip.so: %D%/rigs/program.amd.o
	$(AM_V_GEN)$(CXX) $(shared_object) $< $(HIP_LIBS) -o $@
endif

tests: $(check_PROGRAMS) $(check_DATA)

check-local:
	$(srcdir)/test/run .

clean-local:
	rm -rf test-logs
endif
