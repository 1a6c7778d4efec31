#include "api/nccl/group.hpp"

#include "api/gpuccl.h"
#include "api/nccl/errors.hpp"

#include <utility>

namespace gpuccl::nccl {

void Group::enter_engine() {
  if (depth_ > 0 && !in_engine_) {
    check(gpuccl_group_start());
    in_engine_ = true;
  }
}

ncclResult_t Group::finish(Step step) {
  if (depth_ == 0) {
    return step();
  }
  steps_.push_back(std::move(step));
  return ncclSuccess;
}

ncclResult_t Group::end() {
  require(depth_ > 0, "there was no ncclGroupStart", ncclInvalidUsage);
  if (--depth_ > 0) {
    return ncclSuccess;
  }
  ncclResult_t result = std::exchange(error_, ncclSuccess);
  if (std::exchange(in_engine_, false)) {
    if (result != ncclSuccess) {
      gpuccl_group_cancel();
    } else {
      result = guarded("ncclGroupEnd", [] { check(gpuccl_group_end()); });
    }
  }
  for (const Step &step : std::exchange(steps_, {})) {
    const ncclResult_t own = guarded("ncclGroupEnd", step);
    result =
        result == ncclSuccess || (result == ncclInProgress && own != ncclSuccess) ? own : result;
  }
  return result;
}

} // namespace gpuccl::nccl

using namespace gpuccl::nccl;

ncclResult_t ncclGroupStart() {
  group.start();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return guarded(__func__, [] { return group.end(); });
}
