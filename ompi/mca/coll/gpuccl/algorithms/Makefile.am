libschedule_a_SOURCES += \
  %D%/algorithm.cpp %D%/algorithm.hpp \
  %D%/choice.hpp %D%/chooser.cpp %D%/chooser.hpp %D%/direct.cpp %D%/method.cpp %D%/method.hpp \
  %D%/pairwise.cpp %D%/pivot.cpp %D%/rank_tree.cpp %D%/rank_tree.hpp %D%/ring.cpp %D%/tree.cpp \
  %D%/doubling.cpp %D%/gathered.cpp %D%/rails.cpp %D%/tuning.cpp %D%/tuning.hpp
