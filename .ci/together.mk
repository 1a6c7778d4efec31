# Read before the Makefile, this compiles each of these targets as one file. Their files would spend
# most of the time on the same templates. It knows no dependencies, so its objects must be removed
# before each build.
targets = libengine_a libtopo_a lib_gpuccl_libmca_common_gpuccl_so bin_mpi_tests \
  bin_topo_tests bin_gpuccl_info bin_job_tests bin_gpuccl_bench libinfo_a \
  bin_unit_tests bin_schedule_tests bin_executor_tests $(also_together)

$(foreach target,$(targets),$(eval override $(target)_OBJECTS = together-$(target).o))

# As in test/Makefile.am, only the large tests are optimised.
together-bin_%_tests.o: override CXXFLAGS += -O0
override bin_mpi_tests_OBJECTS += test/mpi/bin_mpi_tests-large_test.o

# The CPU back end's kernels take three minutes at -O2.
together-lib_gpuccl_libmca_common_gpuccl_so.o: lower = $(if $(filter -O2,$(CXXFLAGS)),-O1)

together-%.o:
	printf '#include "%s"\n' $(filter-out %/large_test.cpp,$(filter %.cpp,$($*_SOURCES))) | \
	  $(CXXCOMPILE) $($*_CPPFLAGS) $($*_CXXFLAGS) $(lower) -x c++ -c - -o $@
