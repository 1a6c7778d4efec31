EXTRA_DIST += %D%/run %D%/public_data.hpp %D%/scale.hpp %D%/job/machines %D%/python \
  %D%/rigs/claim_awareness.c %D%/rigs/program.hip %D%/rigs/program.hpp %D%/rigs/tsan.supp \
  %D%/rigs/reductions.f90 %D%/rigs/debian %D%/rigs/loopback %D%/rigs/packages %D%/rigs/plain \
  %D%/rigs/check_isa.py %D%/rigs/isa_probe.hip %D%/rigs/nodes %D%/rigs/rdma-vm

if WITH_TESTS
# Optimised, the tests take longer to compile than they would save. The large ones loop over GiB.
%D%/mpi/%.o %D%/job/%.o %D%/topo/%.o: override CXXFLAGS += $(if $(findstring large_test,$@),,-O0)

check_PROGRAMS = bin/unit-tests bin/mpi-tests bin/job-tests lib/gpuccl/rig_other_open_mpi.so \
  lib/gpuccl/rig_roctx.so

bin_unit_tests_SOURCES = \
  %D%/unit/board_test.cpp %D%/unit/choice_test.cpp %D%/unit/floats_test.cpp \
  %D%/unit/kernels_test.cpp %D%/unit/memory_test.cpp %D%/unit/network_test.cpp
bin_unit_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
bin_unit_tests_LDFLAGS = $(LTO_FLAGS) $(private_rpath)
bin_unit_tests_LDADD = libengine.a libschedule.a $(topo_libraries) libharness.a $(common_library) -lgtest_main $(GTEST_LIBS)
bin_unit_tests_DEPENDENCIES = libengine.a libschedule.a libtopo.a libharness.a $(common_library)

bin_mpi_tests_SOURCES = \
  %D%/mpi/across_test.cpp %D%/mpi/arithmetic_test.cpp %D%/mpi/big_count_test.cpp \
  %D%/mpi/busy_gpu_test.cpp %D%/mpi/deadlock_test.cpp %D%/mpi/edge_test.cpp \
  %D%/mpi/engine_test.cpp %D%/mpi/failure_test.cpp %D%/mpi/forms_test.cpp \
  %D%/mpi/gpu_aware_test.cpp %D%/mpi/groups.cpp %D%/mpi/groups.hpp %D%/mpi/growth_test.cpp \
  %D%/mpi/independence_test.cpp %D%/mpi/large_test.cpp %D%/mpi/main.cpp %D%/mpi/mapping_test.cpp \
  %D%/mpi/network_scenario_test.cpp %D%/mpi/ordering_test.cpp %D%/mpi/p2p_property_test.cpp \
  %D%/mpi/p2p_test.cpp %D%/mpi/payload.cpp %D%/mpi/payload.hpp %D%/mpi/placement_test.cpp \
  %D%/mpi/property_test.cpp %D%/mpi/random_calls.cpp %D%/mpi/random_calls.hpp \
  %D%/mpi/report_test.cpp \
  %D%/mpi/request_test.cpp %D%/mpi/scenario_test.cpp %D%/mpi/schedule_test.cpp \
  %D%/mpi/shared_gpus_test.cpp %D%/mpi/spreads.cpp %D%/mpi/spreads.hpp %D%/mpi/staging_test.cpp \
  %D%/mpi/stock_test.cpp %D%/mpi/stream_failure_test.cpp %D%/mpi/stream_support.hpp \
  %D%/mpi/stream_test.cpp %D%/mpi/support.cpp %D%/mpi/support.hpp %D%/mpi/waiting_kernel_test.cpp \
  %D%/mpi/whole_program_test.cpp
bin_mpi_tests_CPPFLAGS = $(mpi_program_flags) $(GTEST_CFLAGS)
bin_mpi_tests_LDFLAGS = $(private_rpath) $(api_rpath) \
  -Wl,--export-dynamic-symbol=cuPointerGetAttributes,--export-dynamic-symbol=sched_yield
bin_mpi_tests_LDADD = $(harness_libraries) $(GTEST_LIBS) -ldl
bin_mpi_tests_DEPENDENCIES = libharness.a $(common_library) $(api_library)

bin_job_tests_SOURCES = \
  %D%/job/component_test.cpp %D%/job/container_test.cpp %D%/job/fault_test.cpp \
  %D%/job/info_test.cpp %D%/job/job.cpp %D%/job/job.hpp %D%/job/language_test.cpp \
  %D%/job/manual_test.cpp %D%/job/network_test.cpp %D%/job/p2p_test.cpp \
  %D%/job/planning_test.cpp %D%/job/report_test.cpp \
  %D%/job/scenario_test.cpp %D%/job/stream_test.cpp
bin_job_tests_CPPFLAGS = $(AM_CPPFLAGS) -DGPUCCL_SOURCE_DIRECTORY='"$(abs_top_srcdir)"' $(GTEST_CFLAGS)
bin_job_tests_LDADD = -lgtest_main $(GTEST_LIBS)

lib_gpuccl_rig_other_open_mpi_so_SOURCES = %D%/rigs/other_open_mpi.c
lib_gpuccl_rig_other_open_mpi_so_CPPFLAGS = $(OMPI_CPPFLAGS) $(HWLOC_CFLAGS) -idirafter $(srcdir)/ompi/mca/coll/gpuccl/mca/stand_ins
lib_gpuccl_rig_other_open_mpi_so_LDFLAGS = $(shared_object)
lib_gpuccl_rig_other_open_mpi_so_LDADD = $(OMPI_LIBS)

lib_gpuccl_rig_roctx_so_SOURCES = %D%/rigs/roctx.c
lib_gpuccl_rig_roctx_so_LDFLAGS = $(shared_object)

if WITH_FORTRAN
check_PROGRAMS += bin/fortran-reductions
bin_fortran_reductions_SOURCES = %D%/rigs/device_copy.cpp
bin_fortran_reductions_LINK = $(MPIFORT) -Wall $(WERROR) $(srcdir)/%D%/rigs/reductions.f90 \
  $(private_rpath) -o $@
bin_fortran_reductions_LDADD = libharness.a $(common_library) -lstdc++
EXTRA_bin_fortran_reductions_DEPENDENCIES = %D%/rigs/reductions.f90 $(common_library)
endif

check_DATA =
CLEANFILES += own_operations.mod $(check_DATA) %D%/rigs/program.cuda.o %D%/rigs/program.amd.o
%D%/rigs/program.cuda.o %D%/rigs/program.amd.o: %D%/rigs/program.hpp \
  opal/mca/common/gpuccl/device/device.hpp opal/mca/common/gpuccl/device/deferred_free.hpp \
  opal/mca/common/gpuccl/device/hip/hip.hpp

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

tests: $(check_PROGRAMS) $(check_DATA) %D%/environment

check-local:
	$(srcdir)/test/run .

clean-local:
	rm -rf test-logs rdma-vm
endif
