# Read before the Makefile, this compiles each of these targets as one file. Unoptimised, their
# files would spend most of the time on the same templates. It knows no dependencies, so its objects
# must be removed before each build.
targets = libengine_a libtopo_a libharness_a lib_gpuccl_libmca_common_gpuccl_so bin_mpi_tests \
  bin_topo_tests bin_gpuccl_info

$(foreach target,$(targets),$(eval override $(target)_OBJECTS = together-$(target).o))

together-%.o:
	printf '#include "%s"\n' $(filter %.cpp,$($*_SOURCES)) | \
	  $(CXXCOMPILE) $($*_CPPFLAGS) $($*_CXXFLAGS) -x c++ -c - -o $@
