EXTRA_DIST += %D%/loading_test.py %D%/pytorch_test.py

if WITH_TESTS
bin_job_tests_SOURCES += %D%/job_test.cpp

check_PROGRAMS += bin/nccl-interface-test
# It knows nothing of MPI.
bin_nccl_interface_test_SOURCES = %D%/interface_test.c
bin_nccl_interface_test_LDFLAGS = $(api_rpath) -Wl,-rpath,'$$ORIGIN/../lib/gpuccl/nccl'
bin_nccl_interface_test_LDADD = lib/gpuccl/nccl/libnccl.so.2 $(api_library) -lpthread -ldl
endif
