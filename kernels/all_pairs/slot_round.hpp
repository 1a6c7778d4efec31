// A long collective, through slots and in steps. What one step writes is signalled during the next
// and read in the one after, so workers seldom wait for a fence.
//
//     step            s            s + 1          s + 2
//     workers         push tile    push the next  fold or drain the tile
//     sync threads                 signal step s  have waited for the peers' step s
//
// Invariant: a peer's signal for a step says both that its writes have arrived and that it has read
// what that step reads. Four sets of slots therefore keep a writer off a slot that is being read.
#pragma once

#include "kernels/all_pairs/lane.hpp"
#include "kernels/program/operands.hpp"

namespace gpuccl::stream {

/// What the threads of a block share.
/// Its sync threads lay all of it out once, so that a step costs the workers few instructions.
struct RoundShared {
  struct Peer {
    /// The areas.
    char *outbox;
    char *inbox;
    /// From that rank's header.
    uint64_t longest;
    char *far_from;
    char *far_to;
    bool registered;
  };

  Peer peers[max_ranks];
  /// This lane's parts of the legs.
  CopyList pushes;
  CopyList drains;
  char *places[2 * max_ranks];
  /// Without its offsets.
  Operands operands;
  Portion fold;
};

template <class Threads> class SlotRound {
public:
  GPUCCL_SHARED SlotRound(const Lane<Threads> &lane, RoundShared &shared)
      : lane_(lane), team_(lane.team), round_(lane.round), shared_(shared) {}

  /// False if it had to leave. Its place is then the steps whose work is done, of which
  /// the last has yet to end its wait.
  [[nodiscard]] GPUCCL_SHARED bool run() const {
    const uint64_t place = lane_.place();
    if (round_.resumes && !Threads::all(place != Counters::finished)) {
      return true;
    }
    const auto steps_done = static_cast<unsigned>(place);
    // Until a peer has come, it may be in a schedule that has its slots. The vote rules that out
    // for a plain call.
    const bool greets_first =
        round_.registered || (lane_.watch.status != nullptr && lane_.counters().slots_shared != 0);
    // The counters are on their way meanwhile.
    Threads::for_sync_threads(team_.ranks, [&](unsigned rank) { lay_out(rank); });
    const bool was_free = greet();
    Threads::all(true);
    bool going = true;
    unsigned last = 1;
    unsigned tiles = 1;
    unsigned step = 0;
    GPUCCL_ROLLED
    for (; going && step <= last; ++step) {
      if (step == 0 && greets_first) {
        going = Threads::all(read_headers(was_free));
        if (!going) {
          break;
        }
        if (all_registered()) {
          return work_in_place();
        }
      } else if (Threads::syncs() && step > 0 && step < last && has_news(step, tiles)) {
        going = signal_and_wait(step);
      }
      if (Threads::works() && step >= steps_done) {
        work(step, tiles);
      }
      if (Threads::syncs() && step == 0 && !greets_first) {
        going = read_headers(was_free);
      }
      going = Threads::all(going);
      if (step == 0) {
        tiles = count_tiles();
        last = tiles - 1 + drain_lag();
        step = going && steps_done > 1 ? steps_done - 2 : 0;
      }
    }
    lane_.close(going, last - 1, larger(step, steps_done));
    return going;
  }

private:
  using Peer = RoundShared::Peer;
  static constexpr unsigned lag = 2;

  GPUCCL_SHARED void lay_out(unsigned rank) const {
    const Leg &leg = lane_.leg(rank);
    const bool is_me = rank == team_.rank;
    char *const out_slots = lane_.slots(team_.rank, rank);
    char *const in_slots = lane_.slots(rank, team_.rank);
    shared_.peers[rank] = {lane_.outbox(rank), lane_.inbox(rank), round_.longest, nullptr, nullptr,
                           round_.registered};
    const Portion out = Portion::of(leg.from_bytes, lane_.index, round_.lanes);
    const Portion in = Portion::of(leg.to_bytes, lane_.index, round_.lanes);
    char *const to = Threads::reach(leg.to) + in.begin;
    if (has(round_.pushes, rank)) {
      shared_.pushes.copies[place_in(round_.pushes, rank)] = {
          Threads::reach(leg.from) + out.begin, is_me ? to : out_slots, out.bytes,
          is_me ? CopyKind::direct : CopyKind::to_slot};
    }
    if (has(round_.drains, rank)) {
      shared_.drains.copies[place_in(round_.drains, rank)] = {in_slots, to, in.bytes,
                                                              CopyKind::from_slot};
    }
    const Portion fold = Portion::of(round_.fold_bytes, lane_.index, round_.lanes);
    list_operands(rank,
                  is_me ? const_cast<char *>(Threads::reach(round_.own)) + fold.begin : in_slots,
                  is_me ? Threads::reach(round_.result) + fold.begin : out_slots);
    if (is_me) {
      const auto own_in = [&](uint64_t ranks) {
        return has(ranks, rank) ? place_in(ranks, rank) : max_ranks;
      };
      shared_.fold = fold;
      shared_.pushes.template set_count<Threads>(count_bits(round_.pushes));
      shared_.drains.template set_count<Threads>(count_bits(round_.drains));
      shared_.operands = {shared_.places,
                          0,
                          0,
                          0,
                          count_bits(round_.sources),
                          count_bits(round_.targets),
                          own_in(round_.sources),
                          own_in(round_.targets),
                          (misalignment(round_.own) | misalignment(round_.result)) == 0};
    }
  }

  /// As a Lane's, with the headers' other seats.
  [[nodiscard]] GPUCCL_SHARED bool greet() const {
    const bool was_free = lane_.greet();
    lane_.for_peers([&](unsigned peer) {
      const Leg &leg = lane_.leg(peer);
      const Lines header = lane_.lines(shared_.peers[peer].outbox, 0);
      header.write(1, same_bits<Vector>(Halves{{round_.longest, round_.registered ? 1U : 0U}}));
      header.write(2, same_bits<Vector>(Halves{{leg.mapped_from, leg.mapped_to}}));
    });
    return was_free;
  }

  GPUCCL_SHARED void list_operands(unsigned rank, char *source, char *target) const {
    if (has(round_.sources, rank)) {
      shared_.places[place_in(round_.sources, rank)] = source;
    }
    if (has(round_.targets, rank)) {
      shared_.places[count_bits(round_.sources) + place_in(round_.targets, rank)] = target;
    }
  }

  [[nodiscard]] GPUCCL_SHARED bool read_headers(bool was_free) const {
    bool going = lane_.greeted(was_free);
    lane_.for_peers([&](unsigned peer) {
      Peer &part = shared_.peers[peer];
      const Lines header = lane_.lines(part.inbox, 0);
      Vector seats[2] = {};
      going = going && lane_.watch.until(static_cast<int>(peer), [&] {
        const bool first = header.read(1, seats[0]);
        return header.read(2, seats[1]) && first;
      });
      part.longest = same_bits<Halves>(seats[0]).word[0];
      part.registered = same_bits<Halves>(seats[0]).word[1] != 0;
      part.far_from = same_bits<char *>(same_bits<Halves>(seats[1]).word[0]);
      part.far_to = same_bits<char *>(same_bits<Halves>(seats[1]).word[1]);
    });
    return going;
  }

  [[nodiscard]] GPUCCL_SHARED bool all_registered() const {
    bool all = true;
    GPUCCL_ROLLED
    for (unsigned rank = 0; rank < team_.ranks; ++rank) {
      all &= shared_.peers[rank].registered;
    }
    return all;
  }

  [[nodiscard]] GPUCCL_SHARED unsigned count_tiles() const {
    uint64_t longest = 1;
    GPUCCL_ROLLED
    for (unsigned rank = 0; rank < team_.ranks; ++rank) {
      longest = larger(longest, shared_.peers[rank].longest);
    }
    return divide_up(Portion::granules(longest, round_.lanes), tile_bytes() / Portion::granule);
  }

  /// Whether the step before wrote to any slot.
  GPUCCL_SHARED static bool has_news(unsigned step, unsigned tiles) {
    return tiles > 1 || step != lag;
  }

  /// One thread signals all, as each fence takes microseconds.
  [[nodiscard]] GPUCCL_SHARED bool signal_and_wait(unsigned step) const {
    const uint64_t generation = lane_.steps() + step;
    if (Threads::signals()) {
      fence_system();
      GPUCCL_ROLLED
      for (unsigned peer = 0; peer < team_.ranks; ++peer) {
        if (peer != team_.rank) {
          post(reinterpret_cast<uint64_t *>(shared_.peers[peer].outbox), generation);
        }
      }
    }
    bool going = true;
    lane_.for_peers([&](unsigned peer) {
      const auto *flag = reinterpret_cast<const uint64_t *>(shared_.peers[peer].inbox);
      going = going && lane_.watch.until(static_cast<int>(peer),
                                         [&] { return acquire(flag) >= generation; });
    });
    return going;
  }

  GPUCCL_SHARED void work(unsigned step, unsigned tiles) const {
    const unsigned now = static_cast<unsigned>(lane_.steps()) + step;
    const unsigned written = now % DeviceTeam::slot_sets;
    const unsigned readable = (now - lag) % DeviceTeam::slot_sets;
    const unsigned last_shot = round_.has_two_shots() ? 1 : 0;
    const uint64_t tile = tile_bytes();
    if (step < tiles) {
      shared_.pushes.template carry<Threads>(step * tile, tile, team_.slot_at(written, 0));
    }
    // Before a stage's first step, its tile wraps round to one far beyond the end.
    if (const uint64_t begin = (step - (round_.folds_pushed ? lag : 0)) * tile;
        begin < shared_.fold.bytes) {
      Threads::fold(round_.reduction,
                    operands(begin, team_.slot_at(readable, 0), team_.slot_at(written, last_shot)),
                    smaller(tile, shared_.fold.bytes - begin));
    }
    if (step >= drain_lag()) {
      shared_.drains.template carry<Threads>((step - drain_lag()) * tile, tile,
                                             team_.slot_at(readable, last_shot));
    }
  }

  /// On the peers' own buffers.
  [[nodiscard]] GPUCCL_SHARED bool work_in_place() const {
    const Portion fold = shared_.fold;
    if (Threads::leads() && lane_.index == 0) {
      post(&lane_.watch.status->rounds_in_place, ++lane_.counters().rounds_in_place);
    }
    lane_.for_peers([&](unsigned peer) {
      const Peer &part = shared_.peers[peer];
      list_operands(peer, part.far_from + fold.begin, part.far_to + fold.begin);
      if (has(round_.pushes, peer)) {
        CopyList::Copy &push = shared_.pushes.copies[place_in(round_.pushes, peer)];
        push.to = part.far_to + (push.from - Threads::reach(lane_.leg(peer).from));
        push.kind = CopyKind::direct;
      }
      // The header said that the buffers are ready, but ordered nothing.
      acquire(reinterpret_cast<const uint64_t *>(lane_.lines(part.inbox, 0).wire));
    });
    Threads::all(true);
    if (Threads::works()) {
      constexpr uint64_t most_bytes = 1 << 30;
      GPUCCL_ROLLED
      for (uint64_t at = 0; at < fold.bytes; at += most_bytes) {
        Threads::fold(round_.reduction, operands(at, at, at), smaller(most_bytes, fold.bytes - at));
      }
      if (!round_.folds_pushed) {
        shared_.pushes.template carry<Threads>(0, UINT64_MAX, 0);
      }
    }
    Threads::all(true);
    const bool going = Threads::all(signal_and_wait(1));
    lane_.close(going, 1);
    return going;
  }

  [[nodiscard]] GPUCCL_SHARED Operands operands(uint64_t own_offset, uint64_t source_offset,
                                                uint64_t target_offset) const {
    Operands operands = shared_.operands;
    operands.own_offset = own_offset;
    operands.source_offset = source_offset;
    operands.target_offset = target_offset;
    return operands;
  }

  [[nodiscard]] GPUCCL_SHARED unsigned drain_lag() const {
    return round_.has_two_shots() ? 2 * lag : lag;
  }
  /// A single shot has the room of both slots, but is quicker with less.
  [[nodiscard]] GPUCCL_SHARED unsigned tile_bytes() const {
    return team_.slot_bytes / 2 * (round_.has_two_shots() ? 2 : 3);
  }

  GPUCCL_SHARED static unsigned place_in(uint64_t ranks, unsigned rank) {
    return count_bits(ranks & ((uint64_t{1} << rank) - 1));
  }

  const Lane<Threads> &lane_;
  const DeviceTeam &team_;
  const Round &round_;
  RoundShared &shared_;
};

} // namespace gpuccl::stream
