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
struct RoundShared {
  /// This lane's part of a Leg.
  struct LaneLeg {
    const char *from;
    char *to;
    uint64_t from_bytes;
    uint64_t to_bytes;
    /// The areas, and the slots.
    char *outbox;
    char *inbox;
    char *out_slots;
    char *in_slots;
    /// From that rank's header.
    uint64_t longest;
    char *far_from;
    char *far_to;
    bool registered;
  };

  LaneLeg parts[max_ranks];
  char *operands[2 * max_ranks];
  Portion fold;
};

template <class Threads> class SlotRound {
public:
  GPUCCL_SHARED SlotRound(const Lane<Threads> &lane, RoundShared &shared)
      : lane_(lane), team_(lane.team), round_(lane.round), shared_(shared) {}

  /// False if it had to leave. Its place is then the steps whose work is done, of which
  /// the last has yet to end its wait.
  [[nodiscard]] GPUCCL_SHARED bool run() const {
    const uint64_t steps_done = lane_.place();
    if (round_.resumes && !Threads::all(steps_done != Counters::finished)) {
      return true;
    }
    // Until a peer has come, it may be in a schedule that has its slots. The vote rules that out
    // for a plain call.
    const bool greets_first =
        round_.registered || (lane_.watch.status != nullptr && lane_.counters().slots_shared != 0);
    const bool was_free = lane_.greet();
    Threads::for_sync_threads(team_.ranks, [&](unsigned rank) { lay_out(rank); });
    Threads::all(true);
    bool going = true;
    uint64_t last = 1;
    uint64_t tiles = 0;
    uint64_t step = 0;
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
      } else if (step > 0 && step < last && has_news(step, tiles)) {
        going = signal_and_wait(step);
      }
      if (Threads::works() && step >= steps_done) {
        work(step);
      }
      if (step == 0 && !greets_first) {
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
  using LaneLeg = RoundShared::LaneLeg;
  static constexpr unsigned lag = 2;

  GPUCCL_SHARED void lay_out(unsigned rank) const {
    const Leg &leg = lane_.leg(rank);
    LaneLeg &part = shared_.parts[rank];
    part.outbox = lane_.outbox(rank);
    part.inbox = lane_.inbox(rank);
    part.out_slots = lane_.slots(team_.rank, rank);
    part.in_slots = lane_.slots(rank, team_.rank);
    if (rank != team_.rank) {
      const Lines header = lane_.lines(part.outbox, 0);
      header.write(1, same_bits<Vector>(Halves{{round_.longest, round_.registered ? 1U : 0U}}));
      header.write(2, same_bits<Vector>(Halves{{leg.mapped_from, leg.mapped_to}}));
    }
    const Portion out = Portion::of(leg.from_bytes, lane_.index, round_.lanes);
    const Portion in = Portion::of(leg.to_bytes, lane_.index, round_.lanes);
    const Portion fold = Portion::of(round_.fold_bytes, lane_.index, round_.lanes);
    part.from = Threads::reach(leg.from) + out.begin;
    part.to = Threads::reach(leg.to) + in.begin;
    part.from_bytes = out.bytes;
    part.to_bytes = in.bytes;
    part.longest = round_.longest;
    part.registered = round_.registered;
    if (rank != team_.rank) {
      return list_operands(rank, part.in_slots, part.out_slots);
    }
    shared_.fold = fold;
    list_operands(rank, const_cast<char *>(Threads::reach(round_.own)) + fold.begin,
                  Threads::reach(round_.result) + fold.begin);
  }

  GPUCCL_SHARED void list_operands(unsigned rank, char *source, char *target) const {
    if (has(round_.sources, rank)) {
      shared_.operands[place_in(round_.sources, rank)] = source;
    }
    if (has(round_.targets, rank)) {
      shared_.operands[count_bits(round_.sources) + place_in(round_.targets, rank)] = target;
    }
  }

  [[nodiscard]] GPUCCL_SHARED bool read_headers(bool was_free) const {
    bool going = lane_.greeted(was_free);
    lane_.for_peers([&](unsigned peer) {
      LaneLeg &part = shared_.parts[peer];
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
      all &= shared_.parts[rank].registered;
    }
    return all;
  }

  [[nodiscard]] GPUCCL_SHARED uint64_t count_tiles() const {
    uint64_t longest = 1;
    GPUCCL_ROLLED
    for (unsigned rank = 0; rank < team_.ranks; ++rank) {
      longest = larger(longest, shared_.parts[rank].longest);
    }
    return divide_up<uint64_t>(Portion::longest(longest, round_.lanes), tile_bytes());
  }

  /// Whether the step before wrote to any slot.
  GPUCCL_SHARED static bool has_news(uint64_t step, uint64_t tiles) {
    return tiles > 1 || step != lag;
  }

  /// One thread signals all, as each fence takes microseconds.
  [[nodiscard]] GPUCCL_SHARED bool signal_and_wait(uint64_t step) const {
    const uint64_t generation = lane_.steps() + step;
    if (Threads::signals()) {
      fence_system();
      GPUCCL_ROLLED
      for (unsigned peer = 0; peer < team_.ranks; ++peer) {
        if (peer != team_.rank) {
          post(reinterpret_cast<uint64_t *>(shared_.parts[peer].outbox), generation);
        }
      }
    }
    bool going = true;
    lane_.for_peers([&](unsigned peer) {
      const auto *flag = reinterpret_cast<const uint64_t *>(shared_.parts[peer].inbox);
      going = going && lane_.watch.until(static_cast<int>(peer),
                                         [&] { return acquire(flag) >= generation; });
    });
    return going;
  }

  GPUCCL_SHARED void work(uint64_t step) const {
    const uint64_t now = lane_.steps() + step;
    const auto written = static_cast<unsigned>(now % DeviceTeam::slot_sets);
    const auto readable = static_cast<unsigned>((now - lag) % DeviceTeam::slot_sets);
    const unsigned last_shot = round_.has_two_shots() ? 1 : 0;
    deal<Threads>(round_.pushes, [&](unsigned rank, unsigned thread, unsigned threads) {
      const LaneLeg &part = shared_.parts[rank];
      const Portion tile = tile_of(part.from_bytes, step, 0);
      const bool is_me = rank == team_.rank;
      if (tile.bytes > 0) {
        Threads::carry(is_me ? Carriage::direct : Carriage::to_slot, part.from + tile.begin,
                       is_me ? part.to + tile.begin : part.out_slots + team_.slot_at(written, 0),
                       tile.bytes, thread, threads);
      }
    });
    if (const Portion tile = tile_of(shared_.fold.bytes, step, round_.folds_pushed ? lag : 0);
        tile.bytes > 0) {
      Threads::fold(
          round_.reduction,
          operands(tile.begin, team_.slot_at(readable, 0), team_.slot_at(written, last_shot)),
          tile.bytes);
    }
    deal<Threads>(round_.drains, [&](unsigned peer, unsigned thread, unsigned threads) {
      const LaneLeg &part = shared_.parts[peer];
      const Portion tile = tile_of(part.to_bytes, step, drain_lag());
      if (tile.bytes > 0) {
        Threads::carry(Carriage::from_slot, part.in_slots + team_.slot_at(readable, last_shot),
                       part.to + tile.begin, tile.bytes, thread, threads);
      }
    });
  }

  /// On the peers' own buffers.
  [[nodiscard]] GPUCCL_SHARED bool work_in_place() const {
    const Portion fold = shared_.fold;
    if (Threads::leads() && lane_.index == 0) {
      post(&lane_.watch.status->rounds_in_place, ++lane_.counters().rounds_in_place);
    }
    lane_.for_peers([&](unsigned peer) {
      const LaneLeg &part = shared_.parts[peer];
      list_operands(peer, part.far_from + fold.begin, part.far_to + fold.begin);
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
      deal<Threads>(round_.folds_pushed ? 0 : round_.pushes,
                    [&](unsigned rank, unsigned thread, unsigned threads) {
                      const LaneLeg &part = shared_.parts[rank];
                      const auto begin = part.from - Threads::reach(lane_.leg(rank).from);
                      Threads::carry(Carriage::direct, part.from,
                                     rank == team_.rank ? part.to : part.far_to + begin,
                                     part.from_bytes, thread, threads);
                    });
    }
    Threads::all(true);
    const bool going = Threads::all(signal_and_wait(1));
    lane_.close(going, 1);
    return going;
  }

  [[nodiscard]] GPUCCL_SHARED Operands operands(uint64_t own_offset, uint64_t source_offset,
                                                uint64_t target_offset) const {
    const auto own_in = [&](uint64_t ranks) {
      return has(ranks, team_.rank) ? place_in(ranks, team_.rank) : max_ranks;
    };
    return {shared_.operands,
            own_offset,
            source_offset,
            target_offset,
            count_bits(round_.sources),
            count_bits(round_.targets),
            own_in(round_.sources),
            own_in(round_.targets),
            (misalignment(round_.own) | misalignment(round_.result)) == 0};
  }

  [[nodiscard]] GPUCCL_SHARED unsigned drain_lag() const {
    return round_.has_two_shots() ? 2 * lag : lag;
  }
  /// A single shot has the room of both slots, but is quicker with less.
  [[nodiscard]] GPUCCL_SHARED unsigned tile_bytes() const {
    return team_.slot_bytes / 2 * (round_.has_two_shots() ? 2 : 3);
  }
  [[nodiscard]] GPUCCL_SHARED Portion tile_of(uint64_t bytes, uint64_t step, unsigned late) const {
    const uint64_t begin = step < late ? bytes : smaller((step - late) * tile_bytes(), bytes);
    return {begin, smaller<uint64_t>(tile_bytes(), bytes - begin)};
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
