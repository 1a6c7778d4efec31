// One MPI collective on its way: through its node or across nodes, or else the stock component.
// Blocking is start and wait, and persistent is an operation that starts again.
#pragma once

#include "connect/stall_inquiry.hpp"
#include "core/network_run.hpp"
#include "core/node_queue.hpp"
#include "core/watchdog.hpp"
#include "exec/stock_run.hpp"

namespace gpuccl {

/// What operations share that start together.
struct Starting {
  Locator locator;
  std::shared_ptr<StreamPosition> order{};
  /// For a stage: as in the CallId of its whole.
  std::optional<uint32_t> round{};
};

/// What operations share that are polled in a row. One step of a NodeQueue serves all its calls,
/// and one poll of the network serves all.
struct Pass {
  const NodeQueue *advanced = nullptr;
  bool polled_network = false;
};

class Operation {
public:
  /// The call must outlive the operation.
  Operation(Communicator &communicator, NodeQueue &node_queue, const gpuccl_call &call);

  /// Whether the stock component can have the call just as it is.
  [[nodiscard]] bool passes_untouched() const;
  [[nodiscard]] const Collective &collective() const { return collective_; }

  /// Notes where the buffers are, and what the default stream has yet to do. Follow with advance().
  void start(Starting &starting);
  /// Brings it to its NodeQueue, unless the default stream is in the way. advance() does this too,
  /// but calls that are there together can share launches.
  bool enter();
  /// The result, once there is one. Only a blocking call's stock component waits in here.
  std::optional<int> advance(Pass &pass);
  /// For a call that has just started: whether to poll it once more before the program goes on.
  bool awaits_launch(std::chrono::nanoseconds since_start);
  /// The part of that which needs nothing of Open MPI. False if there is no more such.
  bool advance_without_mpi(Pass &pass);

  /// Whether its messages move only in Open MPI's progress.
  [[nodiscard]] bool needs_progress() const {
    return stage_ == Stage::stock ||
           (stage_ == Stage::network_run && communicator_.cluster()->uses_pml());
  }
  /// Of its last run.
  [[nodiscard]] const Path &path() const { return path_; }
  [[nodiscard]] uint64_t activity() const { return watchdog_.activity(); }
  /// The ranks that it waits for. Nothing if that cannot be said just now.
  std::optional<std::vector<int>> look_around();
  /// For now and then while it is pending: looks for dead peers, and tells of a stall.
  void keep_watch();
  /// The same, from progress, for a blocking call of this thread that the stock component has.
  static void watch_stock_call();

private:
  enum class Stage : uint8_t { started, node_queue, network_run, stock };

  void follow_default_stream(Starting &starting);
  std::optional<int> take_step(Pass &pass);
  std::optional<int> start_network_run();

  void note_stall(std::vector<int> awaited);
  [[noreturn]] void stop_job(const Error &error) const;
  std::optional<int> conclude(Call::Outcome outcome);
  std::optional<int> advance_stock();
  int finish(const Path &path);

  Communicator &communicator_;
  Collective collective_;
  /// The stock component must not choose the order of the operands.
  bool needs_order_;
  bool is_empty_ = collective_.is_empty();
  Stage stage_ = Stage::started;
  Gpu *gpu_ = nullptr;
  std::shared_ptr<StreamPosition> order_;
  NodeQueue *node_queue_ = nullptr;
  std::optional<Description> description_;
  std::optional<Call> call_;
  /// Made at its first run across nodes.
  std::optional<NetworkPlan> plan_;
  std::unique_ptr<NetworkRun> network_run_;
  std::unique_ptr<StallInquiry> inquiry_;
  uint32_t starts_ = 0;
  Path path_;
  Report::Clock::time_point started_;
  Watchdog watchdog_;
  uint64_t ticket_at_last_look_ = 0;
  std::optional<ProfilerRange> range_;
  std::unique_ptr<StockRun> stock_run_;
  /// Its buffers have been looked up for the next start.
  bool located_ = true;
};

} // namespace gpuccl
