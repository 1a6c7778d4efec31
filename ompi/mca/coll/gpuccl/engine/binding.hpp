// Gets hold of all that some calls need on this rank: the lease, kernels, the arena, and mappings.
// The ranks then vote on whether that worked, so that nothing can fail once data moves.
#pragma once

#include "engine/call.hpp"
#include "engine/schedule_run.hpp"

namespace gpuccl {

struct Confirmation {
  uint64_t arena_epoch = 0;
  uint32_t relay_blocks = 0;
  /// Transports that failed.
  uint8_t lost = 0;
  /// Something was not there yet, or was in use.
  bool again = false;
  /// The kernels do not load.
  bool declines = false;
};

/// Either one call, or several that take one round together.
using Job = std::span<Agreed *const>;

/// The other ways take one call. Several are quicker in the pipeline's shared launches.
inline Route::Way way_of(Job job) {
  return job.size() == 1 ? job.front()->route.way : Route::Way::pipeline;
}

class Binding {
public:
  Binding(Node &node, Job job);
  Binding(const Binding &) = delete;
  Binding &operator=(const Binding &) = delete;
  ~Binding();

  /// False while another job holds the lease, and this one may wait for it.
  bool try_bind();
  [[nodiscard]] const Confirmation &confirmation() const { return confirmation_; }
  [[nodiscard]] const std::string &cause() const { return cause_; }

  /// Null if this rank has only host buffers.
  [[nodiscard]] Gpu *gpu() const { return gpu_; }
  /// Reads the confirmations from the board. The run lasts as long as this does.
  ScheduleRun &start_schedule(Queue queue);

private:
  template <class Step> void attempt(Transport transport, Step step);
  bool has_kernels(const Agreed &agreed);
  void bind(Agreed &agreed);
  void bind_schedule(Agreed &agreed);
  char *reach(const Agreed &agreed, int rank, Side side);
  char *reach_arena(int rank);
  char *reach_window(int rank, bool from_gpu);

  Node &node_;
  Job job_;
  Gpu *gpu_ = nullptr;
  std::optional<uint64_t> lease_id_;
  Confirmation confirmation_;
  std::string cause_;
  std::optional<ScheduleRun> schedule_run_;
};

} // namespace gpuccl
