if WITH_TESTS
check_PROGRAMS += bin/executor-tests
bin_executor_tests_SOURCES = \
  %D%/arithmetic_test.cpp %D%/collectives_test.cpp %D%/job.cpp %D%/job.hpp \
  %D%/least_load.cpp %D%/least_load.hpp %D%/link_load_test.cpp %D%/memory_test.cpp \
  %D%/network_test.cpp %D%/problem.cpp %D%/problem.hpp %D%/program_test.cpp %D%/schedules.cpp \
  %D%/schedules.hpp %D%/team_test.cpp
bin_executor_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS) \
  -DGPUCCL_SOURCE_DIRECTORY='"$(abs_top_srcdir)"'
bin_executor_tests_LDFLAGS = $(LTO_FLAGS) $(private_rpath)
bin_executor_tests_LDADD = libengine.a libschedule.a $(topo_libraries) $(common_library) \
  -lgtest_main $(GTEST_LIBS)
bin_executor_tests_DEPENDENCIES = libengine.a libschedule.a libtopo.a $(common_library)
endif
