noinst_LIBRARIES += libtopo.a
libtopo_a_SOURCES = \
  %D%/agreement.cpp %D%/agreement.hpp %D%/channels.cpp %D%/channels.hpp %D%/cut.cpp %D%/cut.hpp \
  %D%/discovery.cpp %D%/discovery.hpp %D%/double_tree.cpp %D%/double_tree.hpp %D%/gpu_models.cpp \
  %D%/gpu_models.hpp %D%/graph.cpp %D%/graph.hpp %D%/hwloc_matrices.cpp %D%/hwloc_reader.cpp \
  %D%/kfd.cpp %D%/kfd.hpp \
  %D%/links.hpp %D%/machine.cpp %D%/machine.hpp %D%/nccl_reader.cpp %D%/negotiation.cpp \
  %D%/negotiation.hpp %D%/neighbours.cpp %D%/neighbours.hpp %D%/packing.cpp %D%/packing.hpp \
  %D%/plan.hpp %D%/planner.cpp %D%/planner.hpp %D%/readers.cpp %D%/readers.hpp \
  %D%/runtime_facts.cpp %D%/runtime_facts.hpp %D%/summary.cpp \
  %D%/xml.cpp %D%/xml.hpp
libtopo_a_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS) $(EXPAT_CFLAGS)
libtopo_a_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden
topo_libraries = libtopo.a $(HWLOC_LIBS) $(EXPAT_LIBS)
