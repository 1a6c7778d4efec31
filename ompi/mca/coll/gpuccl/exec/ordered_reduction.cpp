#include "exec/ordered_reduction.hpp"

#include "core/error.hpp"
#include "device/cpu/cpu_kernels.hpp"
#include "plan/schedule/cost_model.hpp"

#include <utility>

namespace gpuccl {

OrderedReduction::OrderedReduction(const Collective &collective, const gpuccl_call &call)
    : collective_(collective), call_(call), communicator_(collective.communicator),
      peers_(communicator_.remote_size > 0 ? communicator_.remote_size : communicator_.size),
      messages_(collective.host, collective.communicator, collective.message_tag()) {
  if (collective.bytes() > 0) {
    collective.host.describe_type(call.recv.type, &type_);
    cut_slices();
    gather();
  }
}

void OrderedReduction::cut_slices() {
  const Buffer &given = collective_.send.blocks() > 0 ? collective_.send : collective_.recv;
  const size_t total = given.bytes() / type_.size;
  if (communicator_.remote_size > 0) {
    // One group does not know how the other cuts its result, so whoever has one gets everything.
    for (int peer = 0; peer < peers_; ++peer) {
      const bool takes = call_.kind != gpuccl_reduce || peer == call_.root;
      slices_.push_back({0, takes ? total : 0});
    }
    own_ = {0, collective_.recv.blocks() > 0 ? total : 0};
    return;
  }
  const size_t even = divide_up(cost::slice_bytes(given.bytes(), peers_), type_.size);
  for (size_t peer = 0, first = 0; peer < static_cast<size_t>(peers_); ++peer) {
    const size_t count = collective_.scatters_reduction()
                             ? count_of(call_.send, static_cast<int>(peer))
                             : std::min(even, total - first);
    slices_.push_back({std::exchange(first, first + count), count});
  }
  own_ = slices_[communicator_.rank];
}

void OrderedReduction::gather() {
  if (own_.count > 0) {
    slots_ = {type_, peers_ * own_.count};
  }
  void *input = collective_.in_place ? call_.recv.base : call_.send.base;
  for (int peer = 0; peer < peers_; ++peer) {
    if (own_.count > 0) {
      messages_.receive(peer, slot(peer), own_.count, call_.recv.type);
    }
    if (const auto [first, count] = slices_[peer]; count > 0) {
      messages_.send(peer, element(input, first), count, call_.recv.type);
    }
  }
}

bool OrderedReduction::advance() {
  if (!reduced_ && messages_.finished()) {
    reduced_ = true;
    if (own_.count > 0) {
      reduce();
    }
    if (!slices_.empty()) {
      hand_out();
    }
  }
  return reduced_ && messages_.finished();
}

// Leaves in the last slot the whole result, and for a scan in each other the result up to there.
void OrderedReduction::reduce() {
  const bool scans = call_.kind == gpuccl_scan || call_.kind == gpuccl_exscan;
  if (collective_.reduction) {
    std::vector<const char *> operands;
    for (int i = 0; i < 2 * peers_; ++i) {
      if (scans || i < peers_ || i == 2 * peers_ - 1) {
        operands.push_back(slot(i % peers_));
      }
    }
    return cpu::run(*collective_.reduction, scans ? Shape::prefix : Shape::fan, operands, peers_,
                    own_.count * type_.extent);
  }
  gpuccl_call step = call_;
  step.kind = gpuccl_reduce_local;
  step.recv.count = static_cast<ptrdiff_t>(own_.count);
  for (int rank = 1; rank < peers_; ++rank) {
    step.send.base = slot(rank - 1);
    step.recv.base = slot(rank);
    if (collective_.host.call_stock(&collective_.communicator, &step, nullptr) != 0) {
      throw Error(gpuccl_failure, "the program's operation failed");
    }
  }
}

int OrderedReduction::last_operand_for(int rank) const {
  switch (call_.kind) {
  case gpuccl_scan: return rank;
  case gpuccl_exscan: return rank - 1;
  case gpuccl_reduce: return rank == call_.root ? peers_ - 1 : -1;
  default: return peers_ - 1;
  }
}

void OrderedReduction::hand_out() {
  const int me = communicator_.rank;
  void *type = call_.recv.type;
  if (communicator_.remote_size > 0 || collective_.scatters_reduction()) {
    if (const size_t count = collective_.recv.bytes() / type_.size; count > 0) {
      const bool has_all = communicator_.remote_size > 0 && collective_.scatters_reduction();
      const ptrdiff_t skipped =
          has_all ? collective_.send.block(me).origin - collective_.send.block(0).origin : 0;
      collective_.host.copy_elements(slot(peers_ - 1) + skipped, call_.recv.base, count, type);
    }
    return;
  }
  for (int peer = 0; peer < peers_; ++peer) {
    if (const auto [first, count] = slices_[peer]; count > 0 && last_operand_for(me) >= 0) {
      messages_.receive(peer, element(call_.recv.base, first), count, type);
    }
    if (own_.count > 0 && last_operand_for(peer) >= 0) {
      messages_.send(peer, slot(last_operand_for(peer)), own_.count, type);
    }
  }
}

} // namespace gpuccl
