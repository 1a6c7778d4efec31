// A stream of gpuccl's own, which waits for none of the program's. Thread-safe. Its owner destroys
// the handle.
#pragma once

#include "device/hip/vendor.hpp"

#include <mutex>
#include <utility>

namespace gpuccl::hip {

class OwnStream {
public:
  /// The handle stays the same while this lives.
  struct Use {
    std::unique_lock<std::mutex> lock;
    hipStream_t handle;
  };

  Use use() { return {std::unique_lock(mutex_), handle_}; }

  /// These two need a Scope.
  void open() { handle_ = vendor::make_own_stream(vendor::Priority::highest); }
  /// Leaves the hardware queues of the highest priority to the program, once its work is done.
  void step_aside() {
    const std::lock_guard lock(mutex_);
    GPUCCL_HIP(hipStreamSynchronize, handle_);
    GPUCCL_HIP(hipStreamDestroy,
               std::exchange(handle_, vendor::make_own_stream(vendor::Priority::lowest)));
  }

private:
  std::mutex mutex_;
  hipStream_t handle_ = nullptr;
};

} // namespace gpuccl::hip
