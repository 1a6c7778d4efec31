// A nonblocking or persistent call on device buffers.
#pragma once

#include "engine/staging.hpp"

namespace gpuccl {

class Operation {
public:
  explicit Operation(const Collective &collective);
  Operation(const Operation &) = delete;
  Operation &operator=(const Operation &) = delete;
  ~Operation();

  /// Makes the stock request, which must happen inside the program's call.
  int submit(const Collective &collective);
  int start();
  /// The result, once there is one.
  std::optional<int> advance();

private:
  Process &process_;
  Staging staging_;
  gpuccl_kind kind_;
  gpuccl_form form_;
  size_t bytes_;
  void *stock_request_ = nullptr;
};

} // namespace gpuccl
