#include "engine/across/device_run.hpp"

namespace gpuccl {

DeviceRun::DeviceRun(Conversation &conversation, Node &node, Gpu &gpu,
                     const ScheduleProgram &program, const ScheduleCall &call, Queue queue)
    : conversation_(conversation), cluster_(conversation.cluster()), node_(node), gpu_(gpu),
      program_(program), queue_(queue), run_(gpu, program, network_carriage(1), call),
      arenas_(node.ranks()) {
  // For the size of the boxes, as if every arena could be mapped.
  run_.link([&](int) { return PeerEnd{gpu.unexported_arena()}; }, 1);
  take_boxes(true);
}

void DeviceRun::take_boxes(bool all_linked) {
  const size_t bytes = run_.box_bytes();
  net::Transport &transport = *cluster_.transport;
  boxes_ = {};
  std::shared_ptr<PoolBlock> block;
  if (all_linked && bytes > 0 &&
      cluster_.process.network.wants_gpudirect(transport.kind(), gpu_.device())) {
    std::string why = "injected fault: register";
    try {
      block = gpu_.slot_pool(true).take(bytes);
    } catch (const DeviceError &error) {
      why = error.what();
    }
    if (block == nullptr || fault_strikes(Fault::enrol) || !transport.enrol(*block, why)) {
      cluster_.process.warn("Messages between nodes pass through host memory", why);
      cluster_.process.network.give_up_gpudirect(transport.kind());
      block = nullptr;
    }
  }
  block = block != nullptr ? block : gpu_.slot_pool(false).take(bytes);
  boxes_ = {block->data(), bytes, block};
}

template <class Step> void DeviceRun::post_after(Step step) {
  Ballot ballot{gpu_.device().facts().identity, run_.epoch(), gpu_.generation(), false};
  try {
    if ((node_.transports & arena) != 0) {
      step();
    }
  } catch (const DeviceError &error) {
    ballot.lost = true;
    cause_ = error.what();
  }
  node_.board->post(ballot);
}

bool DeviceRun::settle_vote() {
  if (!node_.board->everyone_posted()) {
    return false;
  }
  ballots_.clear();
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (ballots_.emplace_back(node_.board->ballot<Ballot>(rank)).lost) {
      node_.lose(arena, rank == node_.rank, cause_);
    }
  }
  return true;
}

DeviceRun::Stage DeviceRun::meet() {
  std::vector<PostedOffer> offers(node_.ranks());
  bool unprobed = false;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    offers[rank].offer.gpu = ballots_[rank].gpu;
    offers[rank].offer.generation = ballots_[rank].generation;
    unprobed |= ballots_[rank].generation != node_.members[rank].probed;
  }
  if (unprobed) {
    probe_.emplace(node_, &gpu_, offers);
    return Stage::probe;
  }
  return map_arenas();
}

DeviceRun::Stage DeviceRun::map_arenas() {
  probe_.reset();
  post_after([&] {
    for (const int mate : awaited_mates()) {
      const int rank = cluster_.planning->placement.local_index(mate);
      const uint64_t unreached =
          node_.members[rank].unreached >> node_.rank | node_.members[node_.rank].unreached >> rank;
      if ((unreached & 1) == 0) {
        const Peer &peer = node_.peer(rank);
        arenas_[rank] =
            gpu_.acquire_import(peer, peer.page().arena - 1).get() + sizeof(ArenaControl);
      }
    }
  });
  return Stage::confirm;
}

PeerEnd DeviceRun::end_of(int rank) const {
  const int mate = cluster_.planning->placement.local_index(rank);
  return !ballots_.empty() && (node_.transports & arena) != 0
             ? PeerEnd{arenas_[mate], ballots_[mate].epoch}
             : PeerEnd{};
}

DeviceRun::Stage DeviceRun::start() {
  // The nodes of coll_gpuccl_layout may all be on one GPU.
  const size_t sharers =
      node_.settings.layout.nodes > 0
          ? cluster_.in_sight.size() + 1
          : std::ranges::count(ballots_, gpu_.device().facts().identity, &Ballot::gpu);
  run_.link([&](int rank) { return end_of(rank); }, std::max<size_t>(sharers, 1));
  if ((transports() & shm) != 0) {
    take_boxes(false);
  }
  conversation_.next_phase(false);
  run_.start(conversation_, boxes_, queue_);
  return Stage::run;
}

bool DeviceRun::advance() {
  for (Stage last = Stage::run; stage_ != Stage::run && std::exchange(last, stage_) != stage_;) {
    if (stage_ == Stage::introduce && (!node_.board || node_.ranks() == 1)) {
      stage_ = start();
    } else if (stage_ == Stage::introduce) {
      post_after([&] { gpu_.arena(); });
      stage_ = Stage::meet;
    } else if (stage_ == Stage::probe) {
      stage_ = probe_->advance() ? map_arenas() : stage_;
    } else if (settle_vote()) {
      stage_ = stage_ == Stage::meet ? meet() : start();
    }
  }
  return stage_ == Stage::run && run_.advance();
}

unsigned DeviceRun::transports() const {
  unsigned used = boxes_.device() != nullptr ? unsigned{gpudirect} : 0;
  for (const ScheduleProgram::LaneTraffic &lane : program_.lanes) {
    for (const int rank : {lane.to.rank, lane.from.rank}) {
      if (rank != LaneAddress::no_rank && cluster_.is_mate(rank)) {
        used |= end_of(rank).data != nullptr ? arena : shm;
      }
    }
  }
  return used;
}

std::vector<int> DeviceRun::awaited_mates() const {
  std::vector<int> mates = program_.peers;
  std::erase(mates, LaneAddress::no_rank);
  return mates;
}

} // namespace gpuccl
