// One MPI collective on its way: through its node or across nodes, or else the stock component.
// Blocking is start and wait, and persistent is an operation that starts again.
#pragma once

#include "engine/across/crossing.hpp"
#include "engine/across/inquiry.hpp"
#include "engine/meeting.hpp"
#include "engine/ordered_reduction.hpp"
#include "engine/staging.hpp"
#include "engine/vigil.hpp"

namespace gpuccl {

/// What operations share that start together.
struct Starting {
  Locator locator;
  Gpu *gpu = nullptr;
  std::shared_ptr<StreamOrder> order{};

  /// Must come before the program runs again, unless the operations are over by then.
  void end() const {
    if (order != nullptr) {
      order->fix(gpu->device());
    }
  }
};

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

  /// Follow with advance().
  void start(Starting &starting);
  /// The result, once there is one. Only a blocking call's stock component waits in here. Those
  /// that are polled in a row share `advanced`, since one step of a meeting serves all its calls.
  std::optional<int> advance(const Meeting *&advanced);
  /// Whether its messages move only in Open MPI's progress.
  [[nodiscard]] bool needs_progress() const {
    return crossing_ != nullptr && meeting_->cluster().uses_pml();
  }
  /// For now and then while it is pending: looks for dead peers, and tells of a stall.
  void keep_watch();
  /// The same, from progress, for a blocking call of this thread that the stock component has.
  static void watch_stock_call();

private:
  std::optional<int> take_step(const Meeting *&advanced);
  std::optional<int> start_crossing();
  std::optional<std::vector<int>> look_around();
  [[noreturn]] void stop_job(const Error &error) const;
  std::optional<int> conclude(Call::Outcome outcome);
  std::optional<int> start_stock();
  std::optional<int> poll_stock();
  int finish_stock(int result);

  Collective collective_;
  /// The stock component must not choose the order of the operands.
  bool needs_order_;
  Meeting *meeting_ = nullptr;
  std::optional<Description> description_;
  std::optional<Call> call_;
  /// Made at its first crossing. The inner one is nothing if it must be staged.
  std::optional<std::optional<Itinerary>> itinerary_;
  std::unique_ptr<Crossing> crossing_;
  std::unique_ptr<Inquiry> inquiry_;
  uint32_t starts_ = 0;
  Vigil vigil_;
  std::optional<ProfilerRange> range_;
  std::optional<Staging> staging_;
  std::unique_ptr<OrderedReduction> ordered_;
  /// Its buffers have been looked up for the next start.
  bool located_ = true;
  bool in_meeting_ = false;
  void *stock_request_ = nullptr;
};

} // namespace gpuccl
