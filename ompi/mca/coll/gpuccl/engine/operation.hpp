// One MPI collective on its way: through the engine, or else the stock component. Blocking is start
// and wait, and persistent is an operation that starts again.
#pragma once

#include "engine/meeting.hpp"
#include "engine/ordered_reduction.hpp"
#include "engine/staging.hpp"

namespace gpuccl {

class Operation {
public:
  /// The call must outlive the operation.
  Operation(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call,
            Meeting &meeting);

  /// Whether the stock component can have the call just as it is.
  [[nodiscard]] bool passes_untouched() const {
    return meeting_ == nullptr && !needs_order_ && !Staging::needed(collective_);
  }
  [[nodiscard]] const Collective &collective() const { return collective_; }

  /// Operations that start together share `mark`. Follow with advance().
  void start(std::shared_ptr<StreamMark> &mark);
  /// The result, once there is one. Only a blocking call's stock component waits in here.
  std::optional<int> advance();

private:
  void mark_default_stream(std::shared_ptr<StreamMark> &mark);
  std::optional<int> start_stock();
  std::optional<int> poll_stock();
  int finish_stock(int result);

  Collective collective_;
  /// The stock component must not choose the order of the operands.
  bool needs_order_;
  Meeting *meeting_ = nullptr;
  std::optional<Description> description_;
  std::optional<Call> call_;
  std::optional<Staging> staging_;
  std::unique_ptr<OrderedReduction> ordered_;
  bool started_ = false;
  void *stock_request_ = nullptr;
};

} // namespace gpuccl
