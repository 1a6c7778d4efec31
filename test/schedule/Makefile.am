EXTRA_DIST += %D%/fixtures

if WITH_TESTS
check_PROGRAMS += bin/schedule-tests
bin_schedule_tests_SOURCES = \
  %D%/chooser_test.cpp %D%/generator_test.cpp %D%/interpreter.cpp %D%/interpreter.hpp \
  %D%/machines_test.cpp %D%/msccl_test.cpp %D%/mutant_test.cpp %D%/scale_test.cpp %D%/support.cpp \
  %D%/support.hpp %D%/tuning_test.cpp %D%/verify_test.cpp
bin_schedule_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS) \
  -DGPUCCL_SOURCE_DIRECTORY='"$(abs_top_srcdir)"'
bin_schedule_tests_LDADD = libschedule.a $(topo_libraries) -lgtest_main $(GTEST_LIBS)
bin_schedule_tests_DEPENDENCIES = libschedule.a libtopo.a
endif
