noinst_LIBRARIES += libtopo.a
libtopo_a_SOURCES = \
  %D%/double_tree.cpp %D%/double_tree.hpp %D%/links.hpp %D%/plan.hpp %D%/xml.cpp %D%/xml.hpp
libtopo_a_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS) $(EXPAT_CFLAGS)
libtopo_a_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden
topo_libraries = libtopo.a $(HWLOC_LIBS) $(EXPAT_LIBS)
