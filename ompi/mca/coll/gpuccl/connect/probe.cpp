#include "connect/probe.hpp"

#include <bit>
#include <set>

namespace gpuccl {

Probe::Probe(Node &node, gpuccl_communicator &communicator, Gpu *gpu,
             std::span<const PostedDescriptor> offers)
    : node_(node), communicator_(communicator), gpu_(gpu) {
  for (const PostedDescriptor &posted : offers) {
    offers_.push_back(posted.offer);
  }
  vote();
}

bool Probe::advance() {
  if (stage_ == Stage::recall && node_.control->everyone_posted()) {
    stage_ = anyone_wants_probe() ? Stage::connect : Stage::conclude;
    if (stage_ == Stage::connect && gpu_ != nullptr) {
      start_connections();
    }
  }
  if (stage_ == Stage::connect && (!connections_ || connections_->connect())) {
    cause_ = connections_ ? connections_->cause() : "";
    vote();
    stage_ = Stage::conclude;
  }
  if (stage_ != Stage::conclude || !node_.control->everyone_posted()) {
    return false;
  }
  settle();
  return true;
}

bool Probe::anyone_wants_probe() const {
  bool any = false;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    any |= node_.control->ballot<Ballot>(rank).wants_probe;
  }
  return any;
}

void Probe::start_connections() {
  Connections::Request request{
      .use = Connections::Use::probe, .ranks = {}, .settings = node_.settings, .transports = arena};
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (offers_[rank].generation != 0) {
      request.ranks.push_back(node_.members[rank].rank);
    }
  }
  connections_.emplace(node_.process, communicator_, gpu_->shared_device(), std::move(request));
}

void Probe::vote() {
  Ballot ballot;
  uint64_t reached = 0;
  for (int rank = 0; gpu_ != nullptr && rank < node_.ranks(); ++rank) {
    if (rank == node_.rank || offers_[rank].generation == 0) {
      continue;
    }
    if (offers_[rank].gpu == offers_[node_.rank].gpu) {
      gpu_->note_sharer(node_.peer(rank));
    }
    const auto reaches = gpu_->reaches(node_.peer(rank), offers_[rank].generation);
    ballot.wants_probe |= !reaches.has_value();
    (reaches != Gpu::Reach::none ? reached : ballot.unreached) |= uint64_t{1} << rank;
    ballot.has_distant |= reaches == Gpu::Reach::distant;
    ballot.shuns_reads |= reaches == Gpu::Reach::over_pcie && !reads_over_pcie(node_.settings);
  }
  // If it is still not known, some rank could not try, and that one has the cause.
  if (ballot.wants_probe ? !cause_.empty() : ballot.unreached != 0 && reached == 0) {
    ballot.lost = zero_copy | arena;
    cause_ = cause_.empty() ? writes_are_lost(std::countr_zero(ballot.unreached)) : cause_;
  } else if (gpu_ != nullptr && !gpu_->releases_exports()) {
    ballot.lost = zero_copy;
  }
  node_.control->post(ballot);
}

void Probe::note_probed() {
  uint64_t present = 0;
  uint64_t renewed = 0;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (const uint16_t generation = offers_[rank].generation; generation != 0) {
      present |= uint64_t{1} << rank;
      node_.members[rank].gpu = offers_[rank].gpu;
      renewed |= uint64_t{std::exchange(node_.members[rank].probed, generation) != generation}
                 << rank;
    }
  }
  std::set<uint64_t> gpus;
  for (const Member &member : node_.members) {
    if (member.probed != 0) {
      gpus.insert(node_.settings.layout.nodes > 0 ? member.layout_gpu : member.gpu);
    }
  }
  node_.on_one_gpu = gpus.size() == 1;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    uint64_t &partners = node_.members[rank].probed_with;
    partners &= (renewed >> rank & 1) != 0 ? 0 : ~renewed;
    partners |= (present >> rank & 1) != 0 ? present : 0;
  }
}

void Probe::settle() {
  // Whatever was in a GPU that has been reset is gone.
  node_.connections.reset();
  for (Member &member : node_.members) {
    member.segment.reset();
  }
  // A runtime that refuses a pair has only said how the machine is built.
  const auto own = node_.control->ballot<Ballot>(node_.rank);
  if (own.lost == zero_copy) {
    cause_ = "this GPU runtime does not give back memory that was exported";
  } else if (own.lost == 0 && own.unreached != 0 &&
             cause_ == writes_are_lost(std::countr_zero(own.unreached))) {
    node_.process.warn("Collectives will be slower, without some pairs of GPUs", cause_);
  }
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto ballot = node_.control->ballot<Ballot>(rank);
    node_.lose(ballot.lost, rank == node_.rank, cause_);
    node_.lose(ballot.shuns_reads ? zero_copy : 0, false, "");
    node_.members[rank].unreached |= ballot.unreached;
    node_.meshed &= node_.members[rank].unreached == 0 && !ballot.has_distant;
  }
  note_probed();
}

} // namespace gpuccl
