#include "engine/operation.hpp"

namespace gpuccl {

Operation::Operation(const Collective &collective)
    : process_(collective.process), staging_(collective), kind_(collective.call.kind),
      form_(collective.call.form),
      bytes_(std::max(collective.send.bytes(), collective.recv.bytes())) {}

Operation::~Operation() {
  if (stock_request_ != nullptr) {
    process_.host.free_request(stock_request_);
  }
}

int Operation::submit(const Collective &collective) {
  if (form_ == gpuccl_nonblocking) {
    staging_.copy_in();
  }
  void *request = nullptr;
  const int result = staging_.call_stock(collective.communicator, &request);
  stock_request_ = result == 0 ? request : nullptr;
  return result;
}

int Operation::start() {
  process_.report.note(kind_, form_, staging_.path(), bytes_);
  if (form_ == gpuccl_nonblocking) {
    return 0;
  }
  staging_.copy_in();
  return process_.host.start_request(stock_request_);
}

std::optional<int> Operation::advance() {
  int result = 0;
  if (!process_.host.request_finished(stock_request_, &result)) {
    return {};
  }
  if (result == 0) {
    staging_.copy_out();
  }
  return result;
}

} // namespace gpuccl
