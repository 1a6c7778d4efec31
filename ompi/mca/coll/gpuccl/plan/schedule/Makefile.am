noinst_LIBRARIES += libschedule.a
libschedule_a_SOURCES = \
  %D%/buffers.cpp %D%/buffers.hpp %D%/digest.hpp %D%/history.cpp %D%/history.hpp \
  %D%/lane_writer.cpp %D%/lane_writer.hpp %D%/msccl.cpp %D%/msccl.hpp %D%/msccl_lanes.cpp \
  %D%/msccl_lanes.hpp %D%/msccl_scheduler.cpp %D%/msccl_scheduler.hpp %D%/placement.cpp \
  %D%/placement.hpp %D%/price.cpp %D%/price.hpp %D%/schedule.hpp %D%/schedule_layout.cpp \
  %D%/schedule_layout.hpp %D%/symbolic_memory.cpp %D%/symbolic_memory.hpp %D%/terms.cpp \
  %D%/terms.hpp %D%/traffic.hpp %D%/verify.cpp %D%/verify.hpp %D%/verify_form.cpp \
  %D%/verify_form.hpp
libschedule_a_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden
