# Read before the Makefile, this compiles each of these targets as one file, in a third of the time.
# Their files would otherwise spend most of it on the same templates.
targets = libengine_a libtopo_a lib_gpuccl_libmca_common_gpuccl_so bin_mpi_tests \
  bin_topo_tests bin_gpuccl_info bin_job_tests bin_gpuccl_bench libinfo_a \
  libschedule_a bin_unit_tests bin_schedule_tests bin_executor_tests $(also_unity)

$(foreach target,$(targets),$(eval override $(target)_OBJECTS = unity-$(target).o))

# As in test/Makefile.am, only the large tests are optimised.
unity-bin_%_tests.o: override CXXFLAGS += -O0
override bin_mpi_tests_OBJECTS += test/mpi/bin_mpi_tests-large_test.o

# The algorithms all define the same names.
override libschedule_a_OBJECTS += $(join $(dir $(method_sources)),$(patsubst %.cpp,libschedule_a-%.o,$(notdir $(method_sources))))

unity-lib_gpuccl_libmca_common_gpuccl_so.o: override CXXFLAGS += $(cpu_kernel_flags)

# The Makefile has the lists of files.
unity-%.o: Makefile
	$(AM_V_CXX)printf '#include "%s"\n' $(filter-out %/large_test.cpp $(method_sources),$(filter %.cpp,$($*_SOURCES))) | \
	  $(CXXCOMPILE) $($*_CPPFLAGS) $($*_CXXFLAGS) -MMD -MP -MF unity-$*.d -MT $@ -x c++ -c - -o $@

# Otherwise make would try to link each of these from an object of its name.
unity-%.d: ;
-include $(wildcard unity-*.d)
.DEFAULT_GOAL = all
