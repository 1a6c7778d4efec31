#include "engine/binding.hpp"

#include <algorithm>

namespace gpuccl {

Binding::Binding(Node &node, Job job) : node_(node), job_(job) {
  bool passes = way_of(job) != Route::Way::pipeline;
  for (const Agreed *agreed : job) {
    passes |= agreed->route.passes_through(node.rank);
    gpu_ = agreed->own().gpu() != nullptr ? agreed->own().gpu() : gpu_;
  }
  if (passes) {
    // Another id at each try, so that no communicator always gives way.
    lease_id_ = (node.id + node.board->votes()) * 0x9e3779b97f4a7c15U >> 1;
  }
}

Binding::~Binding() {
  if (lease_id_) {
    node_.process.station.lease().release(*lease_id_);
  }
}

bool Binding::try_bind() {
  const auto answer =
      lease_id_ ? node_.process.station.lease().request(*lease_id_) : Lease::Answer::granted;
  for (Agreed *agreed : answer == Lease::Answer::granted ? job_ : Job()) {
    if (way_of(job_) == Route::Way::schedule) {
      bind_schedule(*agreed);
    } else if (has_kernels(*agreed)) {
      bind(*agreed);
    }
  }
  confirmation_.again |= answer == Lease::Answer::give_way;
  return answer != Lease::Answer::wait;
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
  const Route &route = agreed.route;
  try {
    if (gpu_ != nullptr && route.on_gpu &&
        (route.passes_through(node_.rank) || route.servers.includes(node_.rank))) {
      gpu_->require_kernels();
    }
  } catch (const DeviceError &error) {
    node_.process.warn(staging_loss, error.what());
    confirmation_.declines = true;
  }
  return !confirmation_.declines;
}

void Binding::bind(Agreed &agreed) {
  const Route &route = agreed.route;
  const int me = node_.rank;
  agreed.bases.resize(node_.ranks());
  if (way_of(job_) == Route::Way::relay) {
    // Its own first: peers can map it only once it is there.
    for (int ahead = 0; ahead < node_.ranks(); ++ahead) {
      const int rank = (me + ahead) % node_.ranks();
      agreed.bases[rank][send_side] = reach_arena(rank);
    }
    confirmation_.relay_blocks = gpu_->device().facts().relay_blocks() / route.sharers_of(me);
    confirmation_.arena_epoch = gpu_->arena_epoch();
    return;
  }
  for (const Side side : {send_side, recv_side}) {
    if (route.access[me][side] == Access::arena) {
      agreed.own_passages[side] = reach_arena(me);
    } else if (route.access[me][side] == Access::window) {
      agreed.own_passages[side] = reach_window(me, agreed.own().on_device(side));
    }
  }
  for (int rank = 0; route.servers.includes(me) && rank < node_.ranks(); ++rank) {
    agreed.bases[rank] = {reach(agreed, rank, send_side), reach(agreed, rank, recv_side)};
  }
}

void Binding::bind_schedule(Agreed &agreed) {
  const Route &route = agreed.route;
  const Description &description = agreed.own().description();
  const ScheduleProgram &program = *route.scheduled.program;
  const int me = node_.rank;
  const bool in_arenas = route.carriage.medium == Medium::arena;
  agreed.bases.resize(node_.ranks());
  // Its own first: peers can map it only once it is there.
  in_arenas ? reach_arena(me) : reach_window(me, true);
  for (const int rank : program.peers) {
    agreed.bases[rank][send_side] = in_arenas ? reach_arena(rank) : reach_window(rank, true);
  }
  ScheduleCall call{description.reduction, description.buffers[send_side].first,
                    description.buffers[recv_side].first, description.signature.block_bytes,
                    route.sharers_of(me)};
  call.place_roots_output(program.shape, me);
  if (confirmation_.lost == 0) {
    attempt(executor, [&] {
      confirmation_.arena_epoch =
          schedule_run_.emplace(*gpu_, program, route.carriage, call).epoch();
    });
  }
}

ScheduleRun &Binding::start_schedule(Queue queue) {
  std::array<PeerEnd, max_node_ranks> ends;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    ends[rank] = {job_.front()->bases[rank][send_side],
                  node_.board->ballot<Confirmation>(rank).arena_epoch, &node_.peer(rank)};
  }
  schedule_run_->start(ends, queue);
  return *schedule_run_;
}

char *Binding::reach(const Agreed &agreed, int rank, Side side) {
  switch (agreed.route.access[rank][side]) {
  case Access::none: return nullptr;
  case Access::arena: return reach_arena(rank);
  case Access::window: return reach_window(rank, agreed.route.on_gpu);
  default: break;
  }
  if (rank == node_.rank) {
    return agreed.own().description().buffers[side].first;
  }
  const BufferOffer &buffer = agreed.route.offer(rank).buffers[side];
  char *first = nullptr;
  attempt(zero_copy, [&] {
    first = gpu_->acquire_import(node_.peer(rank), buffer.slot).get() + buffer.offset;
  });
  return first;
}

char *Binding::reach_arena(int rank) {
  char *data = nullptr;
  attempt(arena, [&] {
    if (rank == node_.rank) {
      data = gpu_->arena() + sizeof(ArenaControl);
    } else if (const uint32_t slot_after = node_.peer(rank).page().arena; slot_after != 0) {
      data = gpu_->acquire_import(node_.peer(rank), slot_after - 1).get() + sizeof(ArenaControl);
    } else {
      confirmation_.again = true;
    }
  });
  return data;
}

char *Binding::reach_window(int rank, bool from_gpu) {
  char *window = node_.peer(rank).window();
  if (from_gpu) {
    attempt(shm, [&] { window = gpu_->pinned_window(node_.peer(rank)); });
  }
  return window;
}

} // namespace gpuccl
