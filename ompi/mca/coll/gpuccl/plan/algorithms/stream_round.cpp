#include "plan/algorithms/stream_round.hpp"

#include "kernels/access.hpp"
#include "plan/schedule/cost_model.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl::stream {
namespace {

using Bytes = std::span<char>;

class Writer {
public:
  Writer(const RoundRequest &request, const DeviceTeam &team, std::span<Leg> legs)
      : request_(request), team_(team), legs_(legs), me_(team.rank) {}

  Round write() {
    std::ranges::fill(legs_, Leg{});
    round_.whole = true;
    for (const Blocks blocks : {request_.send, request_.recv}) {
      for (const Bytes block : blocks) {
        round_.longest = std::max<uint64_t>(round_.longest, block.size());
        round_.whole &= (misalignment(block.data()) | block.size() % vector_bytes) == 0;
      }
    }
    const bool is_private = has_private_counts(request_.kind);
    const bool known = !is_private || request_.longest_of_all > 0;
    if (is_private && known) {
      round_.longest = request_.longest_of_all;
    }
    write_legs();
    round_.reduction = request_.reduction;
    round_.kind = request_.kind;
    round_.lanes = known ? cost::stream_lanes(round_.longest, team_) : team_.lanes;
    if (known && fits_lines()) {
      round_.line_share = Portion::longest(std::max<uint64_t>(round_.longest, 1), round_.lanes);
    }
    round_.uneven =
        is_private || request_.kind == gpuccl_allgatherv || request_.kind == gpuccl_reduce_scatter;
    return round_;
  }

private:
  void write_legs() {
    const uint64_t root = bit(request_.root);
    const uint64_t before = bit(me_) - 1;
    switch (request_.kind) {
    case gpuccl_allreduce: return reduce(everyone(), everyone());
    case gpuccl_reduce: return reduce(everyone(), root);
    case gpuccl_bcast:
      return in_two_shots() ? two_shots(root, everyone() & ~root)
                            : copy(root, everyone() & ~(request_.recv.empty() ? root : 0));
    case gpuccl_scan: return one_shot(before | bit(me_), everyone() & ~before);
    case gpuccl_exscan: return one_shot(before, everyone() & ~before & ~bit(me_));
    case gpuccl_reduce_scatter:
    case gpuccl_reduce_scatter_block: return one_shot(everyone(), everyone());
    case gpuccl_allgather:
    case gpuccl_allgatherv: return fits_lines() ? copy(everyone(), everyone()) : fan_out();
    case gpuccl_gather:
    case gpuccl_gatherv: return copy(everyone(), root);
    case gpuccl_scatter:
    case gpuccl_scatterv: return copy(root, everyone());
    default: return copy(everyone(), everyone());
    }
  }

  void copy(uint64_t senders, uint64_t receivers) {
    each((senders & bit(me_)) != 0 ? receivers : 0, [&](int rank) { push(rank, sent(rank)); });
    each((receivers & bit(me_)) != 0 ? senders : 0, [&](int rank) { drain(rank, received(rank)); });
    round_.drains &= ~bit(me_);
    if (legs_[me_].to == nullptr || legs_[me_].to == legs_[me_].from) {
      round_.pushes &= ~bit(me_);
    }
  }

  /// Reads its block once for all peers.
  void fan_out() {
    round_.relays = true;
    const bool in_place = sent(me_).data() == received(me_).data();
    fold(bit(me_), sent(me_), in_place ? others() : everyone(), received(me_).data());
    each(others(), [&](int rank) { drain(rank, received(rank)); });
  }

  void reduce(uint64_t sources, uint64_t receivers) {
    in_two_shots() ? two_shots(sources, receivers)
                   : one_shot((receivers & bit(me_)) != 0 ? sources : 0, receivers);
  }

  /// This rank folds `sources`, and is itself one for `receivers`.
  void one_shot(uint64_t sources, uint64_t receivers) {
    round_.folds_pushed = true;
    each(receivers & others(), [&](int rank) { push(rank, sent(rank)); });
    fold(sources, sent(me_), bit(me_), received(me_).data());
  }

  /// Each rank but a root folds one slice.
  void two_shots(uint64_t sources, uint64_t receivers) {
    const uint64_t whole = round_.longest;
    round_.folds_pushed = round_.relays = true;
    const auto fits_lines_in = [&](unsigned slices) {
      round_.longest = Portion::longest(whole, slices);
      return fits_lines();
    };
    // Lines save more than the root's links lose.
    const bool spares_root = cost::spares_root(request_.kind, team_.ranks) &&
                             fits_lines_in(team_.ranks) == fits_lines_in(team_.ranks - 1);
    const int spared = spares_root ? request_.root : team_.ranks;
    const unsigned slices = team_.ranks - (spares_root ? 1 : 0);
    const auto slice = [&](Bytes block, int rank) {
      const Portion part =
          rank == spared ? Portion{} : Portion::of(whole, rank - (rank > spared ? 1 : 0), slices);
      return Bytes(block.empty() ? nullptr : block.data() + part.begin, part.bytes);
    };
    round_.longest = Portion::longest(whole, slices);
    each((sources & bit(me_)) != 0 ? others() : 0,
         [&](int rank) { push(rank, slice(sent(0), rank)); });
    fold(sources, slice(sent(0), me_), receivers, slice(received(0), me_).data());
    each((receivers & bit(me_)) != 0 ? others() : 0,
         [&](int rank) { drain(rank, slice(received(0), rank)); });
  }

  void push(int rank, Bytes block) {
    legs_[rank].from = block.data();
    legs_[rank].from_bytes = block.size();
    round_.pushes |= block.empty() ? 0 : bit(rank);
  }
  void drain(int rank, Bytes block) {
    legs_[rank].to = block.data();
    legs_[rank].to_bytes = block.size();
    round_.drains |= block.empty() ? 0 : bit(rank);
  }
  void fold(uint64_t sources, Bytes own, uint64_t targets, char *result) {
    if (sources != 0 && targets != 0) {
      round_.sources = sources;
      round_.targets = targets;
      round_.own = own.data();
      round_.result = result;
      round_.fold_bytes = own.size();
    }
  }

  /// A second shot would write the holes of the elements.
  [[nodiscard]] bool in_two_shots() const {
    return !request_.facts.has_holes &&
           cost::second_shot_pays(request_.kind, round_.longest, team_, fits_lines());
  }
  [[nodiscard]] bool fits_lines() const {
    const uint64_t room = uint64_t{team_.line_bytes} * team_.lanes * (round_.relays ? 1 : 2);
    return request_.facts.relays && request_.facts.vectorized && round_.longest <= room;
  }
  static Bytes block_for(Blocks blocks, int rank) {
    return blocks.empty() ? Bytes() : blocks[blocks.size() > 1 ? rank : 0];
  }
  [[nodiscard]] Bytes sent(int rank) const { return block_for(request_.send, rank); }
  [[nodiscard]] Bytes received(int rank) const { return block_for(request_.recv, rank); }

  static uint64_t bit(int rank) { return uint64_t{1} << rank; }
  [[nodiscard]] uint64_t everyone() const { return ~uint64_t{0} >> (max_ranks - team_.ranks); }
  [[nodiscard]] uint64_t others() const { return everyone() & ~bit(me_); }
  template <class Visitor> static void each(uint64_t ranks, Visitor visit) {
    for (; ranks != 0; ranks &= ranks - 1) {
      visit(std::countr_zero(ranks));
    }
  }

  const RoundRequest &request_;
  const DeviceTeam &team_;
  std::span<Leg> legs_;
  int me_;
  Round round_{};
};

} // namespace

Round write_round(const RoundRequest &request, const DeviceTeam &team, std::span<Leg> legs) {
  return Writer(request, team, legs).write();
}

bool can_work_in_place(const Round &round, std::span<const Leg> legs) {
  const auto overlap = [](const char *a, uint64_t a_bytes, const char *b, uint64_t b_bytes) {
    return a_bytes > 0 && b_bytes > 0 && a < b + b_bytes && b < a + a_bytes;
  };
  const bool folds = round.folds_pushed || round.relays;
  // In two shots, the rank that reads a slice is the one that writes it.
  const bool may_overlap = round.has_two_shots();
  return round.line_share == 0 && std::ranges::all_of(legs, [&](const Leg &leg) {
           const bool is_pushed = (round.pushes >> (&leg - legs.data()) & 1) != 0;
           const bool in_place =
               is_pushed && (overlap(leg.from, leg.from_bytes, leg.to, leg.to_bytes) ||
                             overlap(leg.from, leg.from_bytes, round.result, round.fold_bytes));
           return (may_overlap || !in_place) &&
                  (!folds || (misalignment(leg.from) | misalignment(leg.to)) == 0);
         });
}

} // namespace gpuccl::stream
