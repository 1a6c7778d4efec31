# Each NAME.cpp defines NAME_method. Of two that are equally quick, the first is chosen.
method_sources = \
  %D%/direct.cpp \
  %D%/ring.cpp \
  %D%/tree.cpp \
  %D%/pairwise.cpp \
  %D%/pivot.cpp \
  %D%/doubling.cpp \
  %D%/rails.cpp \
  %D%/gathered.cpp \
  %D%/forest.cpp \
  %D%/rail_tree.cpp
space = $(subst ,, )
comma = ,
method_names = $(subst $(space),$(comma),$(patsubst %.cpp,%_method,$(notdir $(method_sources))))
AM_CPPFLAGS += -DGPUCCL_METHODS=$(method_names)
method_list = %D%/libschedule_a-method.o
$(method_list): %D%/Makefile.am

libschedule_a_SOURCES += $(method_sources) \
  %D%/algorithm.cpp %D%/algorithm.hpp %D%/binomial.cpp %D%/binomial.hpp \
  %D%/choice.hpp %D%/chooser.cpp %D%/chooser.hpp \
  %D%/method.cpp %D%/method.hpp %D%/rail_lanes.cpp %D%/rail_lanes.hpp \
  %D%/rank_tree.cpp %D%/rank_tree.hpp \
  %D%/tree_packing.cpp %D%/tree_packing.hpp %D%/tuning.cpp %D%/tuning.hpp
