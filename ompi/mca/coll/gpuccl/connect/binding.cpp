#include "connect/binding.hpp"

#include <algorithm>

namespace gpuccl {

Binding::Binding(Node &node, CallBatch batch) : node_(node), batch_(batch) {
  for (const Agreed *agreed : batch) {
    gpu_ = agreed->own().gpu() != nullptr ? agreed->own().gpu() : gpu_;
  }
}

void Binding::bind() {
  if (way_of(batch_) == NodePlan::Way::schedule) {
    return bind_schedule(*batch_.front());
  }
  take_passages();
  for (Agreed *agreed : batch_) {
    if (has_kernels(*agreed)) {
      bind(*agreed);
    }
  }
}

// A call takes what is free, so that it never waits for another communicator's.
void Binding::take_passages() {
  constexpr size_t least_slot_bytes = size_t{1} << 20;
  constexpr size_t most_slot_bytes = size_t{12} << 20;
  const auto passes_through = [&](Access medium) {
    return std::ranges::any_of(batch_, [&](const Agreed *agreed) {
      return std::ranges::count(agreed->plan.access[node_.rank], medium) > 0;
    });
  };
  if (passes_through(Access::arena)) {
    const size_t wanted = std::min(batch_.back()->passage_end(), most_slot_bytes);
    // Several calls take one round.
    const size_t least = batch_.size() > 1 ? wanted : std::min(wanted, least_slot_bytes);
    attempt(arena, [&] {
      passage_ = gpu_->slab().take(passage_slots * least, passage_slots * wanted);
      confirmation_.segment = node_.ranks() > 1 ? gpu_->export_segment(*passage_) : 0;
      confirmation_.passage_offset = passage_->offset;
      confirmation_.passage_bytes = passage_->bytes;
    });
  }
  if (passes_through(Access::window)) {
    window_ = node_.process.local.take_window();
    confirmation_.again |= window_ == nullptr;
    confirmation_.window = window_ != nullptr ? *window_ : 0;
  }
}

bool Binding::note_passages() {
  bool as_bound = true;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto theirs = node_.control->ballot<Confirmation>(rank);
    Member &member = node_.members[rank];
    as_bound &= theirs.passage_bytes == 0 ||
                std::exchange(member.segment, theirs.segment) == theirs.segment;
    as_bound &= !theirs.window || std::exchange(member.window, *theirs.window) == *theirs.window;
  }
  return as_bound;
}

void Binding::abandon() {
  node_.abandoned.insert(node_.abandoned.end(), {passage_, window_});
  if (schedule_run_) {
    node_.abandoned.insert(node_.abandoned.end(),
                           {schedule_run_->launch().scratch, schedule_run_->launch().boxes});
  }
}

template <class Step> void Binding::attempt(Transport transport, Step step) {
  try {
    if ((confirmation_.lost & transport) == 0) {
      step();
    }
  } catch (const DeviceError &error) {
    confirmation_.lost |= transport;
    cause_ = error.what();
  }
}

bool Binding::has_kernels(const Agreed &agreed) {
  const NodePlan &plan = agreed.plan;
  try {
    if (gpu_ != nullptr && plan.on_gpu &&
        (plan.passes_through(node_.rank) || plan.servers.includes(node_.rank))) {
      gpu_->require_kernels();
    }
  } catch (const DeviceError &error) {
    node_.process.warn(staging_loss, error.what());
    confirmation_.declines = true;
  }
  return !confirmation_.declines;
}

void Binding::bind(Agreed &agreed) {
  const NodePlan &plan = agreed.plan;
  const int me = node_.rank;
  agreed.bases.resize(node_.ranks());

  for (const Side side : {send_side, recv_side}) {
    if (plan.access[me][side] == Access::arena) {
      agreed.own_passages[side] = reach_segment(me);
    } else if (plan.access[me][side] == Access::window) {
      agreed.own_passages[side] = reach_window(me, agreed.own().on_device(side));
    }
  }
  for (int rank = 0; plan.servers.includes(me) && rank < node_.ranks(); ++rank) {
    agreed.bases[rank] = {reach(agreed, rank, send_side), reach(agreed, rank, recv_side)};
  }
}

void Binding::bind_schedule(const Agreed &agreed) {
  const NodeSchedule &schedule = agreed.plan.schedule;
  const Description &description = agreed.own().description();
  const ScheduleProgram &program = *schedule.scheduled.program;
  ScheduleCall call{description.reduction, description.buffers[send_side].first,
                    description.buffers[recv_side].first, description.signature.block_bytes};
  call.place_roots_output(program.shape, node_.rank);
  attempt(executor, [&] {
    schedule_run_.emplace(*gpu_, node_.connections->executor(), program, schedule.slot_options,
                          call);
  });
}

char *Binding::reach(const Agreed &agreed, int rank, Side side) {
  switch (agreed.plan.access[rank][side]) {
  case Access::none: return nullptr;
  case Access::arena: return reach_segment(rank);
  case Access::window: return reach_window(rank, agreed.plan.on_gpu);
  default: break;
  }
  if (rank == node_.rank) {
    return agreed.own().description().buffers[side].first;
  }
  const BufferDescriptor &buffer = agreed.plan.offer(rank).buffers[side];
  char *first = nullptr;
  attempt(zero_copy, [&] {
    first = gpu_->acquire_import(node_.peer(rank), buffer.slot).get() + buffer.offset;
  });
  return first;
}

// A peer's passage is taken to be in the segment of its last one.
char *Binding::reach_segment(int rank) {
  char *segment = nullptr;
  if (rank == node_.rank) {
    segment = passage_ != nullptr ? passage_->segment->get() : nullptr;
  } else if (const std::optional<ExportSlot> slot = node_.members[rank].segment) {
    attempt(arena, [&] { segment = gpu_->acquire_import(node_.peer(rank), *slot).get(); });
  }
  return segment;
}

char *Binding::reach_window(int rank, bool from_gpu) {
  const unsigned index = node_.members[rank].window;
  char *window = node_.peer(rank).window(index);
  if (from_gpu) {
    attempt(shm, [&] { window = gpu_->pinned_window(node_.peer(rank), index); });
  }
  return window;
}

} // namespace gpuccl
