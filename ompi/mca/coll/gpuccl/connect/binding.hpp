// Gets hold of all that some calls need on this rank: kernels, passages, and mappings. The ranks
// then vote on whether that worked, so that nothing can fail once data moves.
#pragma once

#include "core/call.hpp"
#include "exec/schedule_run.hpp"

namespace gpuccl {

struct Confirmation {
  /// The rank's passage on the device, in a segment of its slab, if it has one.
  uint32_t passage_offset = 0;
  uint32_t passage_bytes = 0;
  ExportSlot segment = 0;
  std::optional<uint8_t> window;
  /// Transports that failed.
  uint8_t lost = 0;
  /// Something was not known yet, or was in use.
  bool again = false;
  /// The kernels do not load.
  bool declines = false;
};

/// Either one call, or several that take one round together.
using CallBatch = std::span<Agreed *const>;

/// The other ways take one call. Several are quicker in the pipeline's shared launches.
inline NodePlan::Way way_of(CallBatch batch) {
  return batch.size() == 1 ? batch.front()->plan.way : NodePlan::Way::pipeline;
}

class Binding {
public:
  /// A passage has slots for both sides of two rounds.
  static constexpr size_t passage_slots = 4;

  Binding(Node &node, CallBatch batch);

  void bind();
  /// Reads the confirmations from the control segment. False if some passage is elsewhere than it
  /// was bound.
  bool note_passages();
  /// Peers may still write to its passages.
  void abandon();

  [[nodiscard]] const Confirmation &confirmation() const { return confirmation_; }
  [[nodiscard]] const std::string &cause() const { return cause_; }
  /// Null if this rank has only host buffers.
  [[nodiscard]] Gpu *gpu() const { return gpu_; }
  /// For that way.
  ScheduleRun &schedule_run() { return *schedule_run_; }

private:
  template <class Step> void attempt(Transport transport, Step step);
  bool has_kernels(const Agreed &agreed);
  void take_passages();
  void bind(Agreed &agreed);
  void bind_schedule(const Agreed &agreed);
  char *reach(const Agreed &agreed, int rank, Side side);
  char *reach_segment(int rank);
  char *reach_window(int rank, bool from_gpu);

  Node &node_;
  CallBatch batch_;
  Gpu *gpu_ = nullptr;
  Slab::Handle passage_;
  std::shared_ptr<const unsigned> window_;
  Confirmation confirmation_;
  std::string cause_;
  std::optional<ScheduleRun> schedule_run_;
};

} // namespace gpuccl
