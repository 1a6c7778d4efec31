// A thread's calls between ncclGroupStart and ncclGroupEnd. Unlike the engine's group, it may
// start before MPI does, and may hold the making and the aborting of communicators.
#pragma once

#include "api/nccl/interface.h"

#include <functional>
#include <vector>

namespace gpuccl::nccl {

class Group {
public:
  using Step = std::function<ncclResult_t()>;

  void start() { ++depth_; }
  ncclResult_t end();
  /// Before each call on a stream.
  void enter_engine();
  /// Runs it now, or else at the outermost end.
  ncclResult_t finish(Step step);
  void spoil(ncclResult_t error) { error_ = depth_ > 0 && error_ == ncclSuccess ? error : error_; }

private:
  int depth_ = 0;
  ncclResult_t error_ = ncclSuccess;
  bool in_engine_ = false;
  std::vector<Step> steps_;
};

inline thread_local Group group;

} // namespace gpuccl::nccl
