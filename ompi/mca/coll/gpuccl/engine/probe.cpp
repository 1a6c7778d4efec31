#include "engine/probe.hpp"

#include <bit>

namespace gpuccl {

Probe::Probe(Node &node, Gpu *gpu, std::span<const PostedOffer> offers) : node_(node), gpu_(gpu) {
  for (const PostedOffer &posted : offers) {
    offers_.push_back(posted.offer);
  }
  recall();
}

Probe::~Probe() {
  close_targets();
  if (exported_) {
    gpu_->with_exports([&](Exports &exports) { exports.release(ballot_.target); });
  }
}

bool Probe::advance() {
  while (watch_.finished(gpu_, ticket_)) {
    if (!posted_) {
      close_targets();
      node_.board->post(ballot_);
      posted_ = true;
    }
    if (!node_.board->everyone_posted()) {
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
    any |= node_.board->ballot<Ballot>(rank).*flag;
  }
  return any;
}

bool Probe::is_other_gpu(int rank) const {
  return gpu_ != nullptr && rank != node_.rank && offers_[rank].generation != 0;
}

bool Probe::first_on_gpu() const {
  for (int rank = 0; rank < node_.rank; ++rank) {
    if (is_other_gpu(rank) && offers_[rank].gpu == offers_[node_.rank].gpu) {
      return false;
    }
  }
  return gpu_ != nullptr;
}

void Probe::recall() {
  if (first_on_gpu()) {
    ballot_.wants_probe = !gpu_->release_probed();
    if (gpu_->release_probed() && !gpu_->releases_exports()) {
      ballot_.lost |= zero_copy;
      cause_ = "this GPU runtime does not give back memory that was exported";
    }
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
  fault_point(Fault::allocate);
  target_.emplace(gpu_->device(), sizeof words);
  target_->copy(words.data(), target_->get(), sizeof words);
  const auto slot = gpu_->acquire_export(target_->location(), Exports::Term::one_call);
  if (!slot) {
    throw DeviceError("this GPU's memory cannot be exported");
  }
  ballot_.target = *slot;
  exported_ = true;
}

void Probe::write() {
  gpu_->prepare({});
  Launcher launcher(gpu_, {}, Queue::aside);
  const size_t offset = node_.rank * sizeof(uint64_t);
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const ExportSlot slot = node_.board->ballot<Ballot>(rank).target;
    char *target = nullptr;
    try {
      target = is_other_gpu(rank) ? gpu_->acquire_import(node_.peer(rank), slot) : nullptr;
    } catch (const DeviceError &error) {
      refusal_ = error.what();
    }
    if (target != nullptr) {
      mapped_.emplace_back(rank, slot);
      if (!fault_strikes(Fault::peer_write)) {
        launcher.copy(target_->get() + offset, target + offset, sizeof(uint64_t));
      }
    }
  }
  ticket_ = launcher.finish();
}

void Probe::close_targets() {
  for (const auto &[rank, slot] : mapped_) {
    gpu_->release_import(node_.peer(rank), slot);
  }
  mapped_.clear();
}

void Probe::inspect() {
  std::array<uint64_t, max_node_ranks> words{};
  target_->copy(target_->get(), words.data(), sizeof words);
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    ballot_.writers |= uint64_t{words.at(rank) == signature_of(rank)} << rank;
  }
  // One rank on each GPU, now that no other allocates: this watches the GPU's free memory.
  if (first_on_gpu()) {
    gpu_->releases_exports();
  }
}

void Probe::remember() {
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (is_other_gpu(rank)) {
      gpu_->set_reaches(node_.peer(rank), offers_[rank].generation,
                        (node_.board->ballot<Ballot>(rank).writers >> node_.rank & 1) != 0);
    }
  }
}

void Probe::note_probed() {
  uint64_t present = 0;
  uint64_t renewed = 0;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (const uint16_t generation = offers_[rank].generation; generation != 0) {
      present |= uint64_t{1} << rank;
      renewed |= uint64_t{std::exchange(node_.members[rank].probed, generation) != generation}
                 << rank;
    }
  }
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    uint64_t &partners = node_.members[rank].probed_with;
    partners &= (renewed >> rank & 1) != 0 ? 0 : ~renewed;
    partners |= (present >> rank & 1) != 0 ? present : 0;
  }
}

void Probe::settle() {
  node_.planning.reset();
  if (all_mapped_ && ballot_.unreached != 0 && ballot_.lost == 0) {
    node_.process.warn("Collectives will be slower, without some pairs of GPUs", why_unreached());
  }
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    node_.lose(node_.board->ballot<Ballot>(rank).lost, rank == node_.rank, cause_);
    node_.members[rank].unreached |= node_.board->ballot<Ballot>(rank).unreached;
    node_.meshed &= node_.members[rank].unreached == 0;
    node_.members[rank].imports = nullptr; // A reset of this GPU has closed them.
  }
  note_probed();
}

} // namespace gpuccl
