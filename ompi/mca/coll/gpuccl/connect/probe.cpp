#include "connect/probe.hpp"

#include <bit>
#include <set>

namespace gpuccl {

Probe::Probe(Node &node, Gpu *gpu, std::span<const PostedDescriptor> offers)
    : node_(node), gpu_(gpu) {
  for (const PostedDescriptor &posted : offers) {
    offers_.push_back(posted.offer);
  }
  recall();
}

bool Probe::advance() {
  while (watch_.finished(gpu_, ticket_)) {
    if (!posted_) {
      node_.control->post(ballot_);
      posted_ = true;
    }
    if (!node_.control->everyone_posted()) {
      break;
    }
    posted_ = false;
    if (stage_ == Stage::conclude || (stage_ == Stage::recall && !anyone(&Ballot::wants_probe))) {
      settle();
      return true;
    }
    stage_ = anyone(&Ballot::failed) ? Stage::conclude
                                     : static_cast<Stage>(static_cast<int>(stage_) + 1);
    if (stage_ == Stage::offer_target) {
      attempt([&] { offer_target(); });
    } else if (stage_ == Stage::write) {
      attempt([&] { write(); });
    } else if (stage_ == Stage::inspect) {
      attempt([&] { inspect(); });
    } else if (!anyone(&Ballot::failed)) {
      remember();
      all_mapped_ = refusal_.empty();
      recall();
    }
  }
  return false;
}

template <class Step> void Probe::attempt(Step step) {
  try {
    if (gpu_ != nullptr) {
      step();
    }
  } catch (const DeviceError &error) {
    ballot_.failed = true;
    ballot_.lost = zero_copy | arena;
    cause_ = error.what();
  }
}

bool Probe::anyone(bool Ballot::*flag) const {
  bool any = false;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    any |= node_.control->ballot<Ballot>(rank).*flag;
  }
  return any;
}

bool Probe::is_other_gpu(int rank) const {
  return gpu_ != nullptr && rank != node_.rank && offers_[rank].generation != 0;
}

void Probe::recall() {
  if (gpu_ != nullptr && !gpu_->releases_exports()) {
    ballot_.lost |= zero_copy;
    cause_ = "this GPU runtime does not give back memory that was exported";
  }
  uint64_t reached = 0;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (!is_other_gpu(rank)) {
      continue;
    }
    if (offers_[rank].gpu == offers_[node_.rank].gpu) {
      gpu_->note_sharer(node_.peer(rank));
    }
    const auto reaches = gpu_->reaches(node_.peer(rank), offers_[rank].generation);
    ballot_.wants_probe |= !reaches.has_value();
    (reaches.value_or(true) ? reached : ballot_.unreached) |= uint64_t{1} << rank;
  }
  if (ballot_.unreached != 0 && reached == 0) {
    ballot_.lost |= zero_copy | arena;
    cause_ = why_unreached();
  }
}

std::string Probe::why_unreached() const {
  return !refusal_.empty() ? refusal_
                           : "writes to the GPU memory of rank " +
                                 std::to_string(std::countr_zero(ballot_.unreached)) +
                                 " do not arrive (an IOMMU or ACS can cause this)";
}

void Probe::offer_target() {
  std::array<uint64_t, max_node_ranks> words{};
  words.at(node_.rank) = signature_of(node_.rank);
  target_ = gpu_->take_probe_target(sizeof words);
  target_.page->memory.copy(words.data(), own_words(), sizeof words);
  ballot_.target = target_.page->slot;
  ballot_.offset = target_.offset;
}

void Probe::write() {
  gpu_->require_kernels();
  Launcher launcher(gpu_, {}, Queue::aside);
  const size_t offset = node_.rank * sizeof(uint64_t);
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto theirs = node_.control->ballot<Ballot>(rank);
    char *target = nullptr;
    try {
      target = is_other_gpu(rank) ? gpu_->acquire_import(node_.peer(rank), theirs.target).get()
                                  : nullptr;
    } catch (const DeviceError &error) {
      refusal_ = error.what();
    }
    if (target != nullptr && !fault_strikes(Fault::peer_write)) {
      launcher.copy(own_words() + offset, target + theirs.offset + offset, sizeof(uint64_t));
    }
  }
  ticket_ = launcher.finish();
}

void Probe::inspect() {
  std::array<uint64_t, max_node_ranks> words{};
  target_.page->memory.copy(own_words(), words.data(), sizeof words);
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    ballot_.writers |= uint64_t{words.at(rank) == signature_of(rank)} << rank;
  }
}

void Probe::remember() {
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (is_other_gpu(rank)) {
      gpu_->set_reaches(node_.peer(rank), offers_[rank].generation,
                        (node_.control->ballot<Ballot>(rank).writers >> node_.rank & 1) != 0);
    }
  }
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
  if (all_mapped_ && ballot_.unreached != 0 && ballot_.lost == 0) {
    node_.process.warn("Collectives will be slower, without some pairs of GPUs", why_unreached());
  }
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    node_.lose(node_.control->ballot<Ballot>(rank).lost, rank == node_.rank, cause_);
    node_.members[rank].unreached |= node_.control->ballot<Ballot>(rank).unreached;
    node_.meshed &= node_.members[rank].unreached == 0;
  }
  note_probed();
}

} // namespace gpuccl
