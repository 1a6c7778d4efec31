#include "engine/binding.hpp"

#include <algorithm>

namespace gpuccl {

Binding::Binding(Node &node, const OwnOffer &own, std::span<const Offer> offers, const Route &route,
                 Reduction reduction)
    : node_(node), own_(own), offers_(offers), route_(route), reduction_(reduction) {
  if (route.way == Route::Way::relay || route.passes_through(node.rank)) {
    // Another id at each try, so that no communicator always gives way.
    lease_id_ = (node.id + node.board->votes()) * 0x9e3779b97f4a7c15U >> 1;
  }
}

Binding::~Binding() {
  close_mappings();
  if (lease_id_) {
    node_.process.station.lease().release(*lease_id_);
  }
}

void Binding::close_mappings() {
  for (const auto &[rank, slot] : one_call_mappings_) {
    own_.gpu()->release_import(node_.peer(rank), slot);
  }
  one_call_mappings_.clear();
}

bool Binding::try_bind() {
  const auto answer =
      lease_id_ ? node_.process.station.lease().request(*lease_id_) : Lease::Answer::granted;
  if (answer == Lease::Answer::granted) {
    bind();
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

void Binding::bind() {
  Gpu *gpu = own_.gpu();
  const int me = node_.rank;
  const bool serves = route_.servers.includes(me);
  try {
    if (gpu != nullptr && serves) {
      gpu->prepare(reduction_);
    }
    if (gpu != nullptr && route_.passes_through(me)) {
      gpu->prepare({});
    }
  } catch (const DeviceError &error) {
    node_.process.warn("Some collectives on GPU buffers are staged through the host", error.what());
    confirmation_.declines = true;
    return;
  }

  if (route_.way == Route::Way::relay) {
    // Its own first: peers can map it only once it is there.
    for (int ahead = 0; ahead < node_.ranks(); ++ahead) {
      const int rank = (me + ahead) % node_.ranks();
      bases_[rank][send_side] = reach_arena(rank);
    }
    const auto sharers = std::ranges::count(offers_, offers_[me].gpu, &Offer::gpu);
    confirmation_.relay_blocks = gpu->device().facts().relay_blocks / sharers;
    confirmation_.arena_epoch = gpu->arena_epoch();
    return;
  }
  for (const Side side : {send_side, recv_side}) {
    if (route_.access[me][side] == Access::arena) {
      own_passages_[side] = reach_arena(me);
    } else if (route_.access[me][side] == Access::window) {
      own_passages_[side] = reach_window(me, own_.buffer(side).on_device);
    }
  }
  for (int rank = 0; serves && rank < node_.ranks(); ++rank) {
    bases_[rank] = {reach(rank, send_side), reach(rank, recv_side)};
  }
}

char *Binding::reach(int rank, Side side) {
  const Access access = route_.access[rank][side];
  if (access == Access::arena) {
    return reach_arena(rank);
  }
  if (access == Access::window) {
    return reach_window(rank, route_.on_gpu);
  }
  if (rank == node_.rank) {
    return own_.buffer(side).first;
  }
  const BufferOffer &buffer = offers_[rank].buffers[side];
  Member::Mapped &mapped = node_.members[rank].mapped[side];
  const uint64_t serial = node_.peer(rank).page().exports.entries[buffer.slot].serial;
  if (buffer.placement == Placement::exported && mapped.serial == serial) {
    return mapped.base + buffer.offset;
  }
  char *first = nullptr;
  attempt(zero_copy, [&] {
    mapped = {serial, own_.gpu()->acquire_import(node_.peer(rank), buffer.slot)};
    first = mapped.base + buffer.offset;
    if (buffer.placement == Placement::exported_for_one_call) {
      one_call_mappings_.emplace_back(rank, static_cast<ExportSlot>(buffer.slot));
    }
  });
  return first;
}

char *Binding::reach_arena(int rank) {
  char *data = nullptr;
  attempt(arena, [&] {
    if (rank == node_.rank) {
      data = own_.gpu()->arena() + sizeof(ArenaControl);
    } else if (const uint32_t slot_after = node_.peer(rank).page().arena; slot_after != 0) {
      data = own_.gpu()->acquire_import(node_.peer(rank), slot_after - 1) + sizeof(ArenaControl);
    } else {
      confirmation_.again = true;
    }
  });
  return data;
}

char *Binding::reach_window(int rank, bool from_gpu) {
  char *window = node_.peer(rank).window();
  if (from_gpu) {
    attempt(shm, [&] { window = own_.gpu()->pinned_window(node_.peer(rank)); });
  }
  return window;
}

} // namespace gpuccl
