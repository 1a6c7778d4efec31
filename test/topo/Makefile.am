EXTRA_DIST += %D%/machines

if WITH_TESTS
check_PROGRAMS += bin/topo-tests
bin_topo_tests_SOURCES = \
  %D%/agreement_test.cpp %D%/bounds.cpp %D%/bounds.hpp %D%/discovery_test.cpp \
  %D%/double_tree_test.cpp %D%/files_test.cpp \
  %D%/info_test.cpp %D%/path_test.cpp %D%/reader_test.cpp \
  %D%/real_machine_test.cpp %D%/search_test.cpp %D%/slowdown_test.cpp %D%/support.cpp \
  %D%/support.hpp %D%/visibility_test.cpp test/job/job.cpp
bin_topo_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS) \
  -DGPUCCL_SOURCE_DIRECTORY='"$(abs_top_srcdir)"' -DGPUCCL_INFO='"$(abs_top_builddir)/bin/gpuccl-info"'
bin_topo_tests_LDFLAGS = $(private_rpath)
bin_topo_tests_LDADD = $(info_libraries) -lgtest_main $(GTEST_LIBS)
bin_topo_tests_DEPENDENCIES = $(info_dependencies) bin/gpuccl-info
endif
