// A long collective, through slots and in steps. What one step writes is signalled during the next
// and read in the one after, so workers seldom wait for a fence.
#pragma once

#include "kernels/stream/lane.hpp"
#include "kernels/stream/operands.hpp"

namespace gpuccl::stream {

/// What the threads of a block share.
struct RoundDesk {
  /// This lane's part of a Leg.
  struct Route {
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
    bool shown;
  };

  Route routes[max_ranks];
  char *operands[2 * max_ranks];
  Portion fold;
};

template <class Team> class SlotRound {
public:
  GPUCCL_SHARED SlotRound(const Lane<Team> &lane, RoundDesk &desk)
      : lane_(lane), crew_(lane.crew), round_(lane.round), desk_(desk) {}

  /// False if it had to leave. Its place is then the steps whose work is done, of which
  /// the last has yet to end its wait.
  [[nodiscard]] GPUCCL_SHARED bool run() const {
    const uint64_t steps_done = lane_.place();
    if (round_.resumes && !Team::all(steps_done != Counters::finished)) {
      return true;
    }
    // Until a peer has come, it may be in a schedule that has its slots. The vote rules that out
    // for a plain call.
    const bool greets_first =
        round_.shown || (lane_.watch.status != nullptr && lane_.counters().slots_shared != 0);
    const bool was_free = lane_.greet();
    Team::for_heralds(crew_.ranks, [&](unsigned rank) { lay_out(rank); });
    Team::all(true);
    bool going = true;
    uint64_t last = 1;
    uint64_t tiles = 0;
    uint64_t step = 0;
    GPUCCL_ROLLED
    for (; going && step <= last; ++step) {
      if (step == 0 && greets_first) {
        going = Team::all(read_headers(was_free));
        if (!going) {
          break;
        }
        if (all_shown()) {
          return work_in_place();
        }
      } else if (step > 0 && step < last && has_news(step, tiles)) {
        going = signal_and_wait(step);
      }
      if (Team::works() && step >= steps_done) {
        work(step);
      }
      if (step == 0 && !greets_first) {
        going = read_headers(was_free);
      }
      going = Team::all(going);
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
  using Route = RoundDesk::Route;
  static constexpr unsigned lag = 2;

  GPUCCL_SHARED void lay_out(unsigned rank) const {
    const Leg &leg = lane_.leg(rank);
    Route &route = desk_.routes[rank];
    route.outbox = lane_.outbox(rank);
    route.inbox = lane_.inbox(rank);
    route.out_slots = lane_.slots(crew_.rank, rank);
    route.in_slots = lane_.slots(rank, crew_.rank);
    if (rank != crew_.rank) {
      const Lines header = lane_.lines(route.outbox, 0);
      header.write(1, same_bits<Vector>(Halves{{round_.longest, round_.shown ? 1U : 0U}}));
      header.write(2, same_bits<Vector>(Halves{{leg.shown_from, leg.shown_to}}));
    }
    const Portion out = Portion::of(leg.from_bytes, lane_.index, round_.lanes);
    const Portion in = Portion::of(leg.to_bytes, lane_.index, round_.lanes);
    const Portion fold = Portion::of(round_.fold_bytes, lane_.index, round_.lanes);
    route.from = Team::reach(leg.from) + out.begin;
    route.to = Team::reach(leg.to) + in.begin;
    route.from_bytes = out.bytes;
    route.to_bytes = in.bytes;
    route.longest = round_.longest;
    route.shown = round_.shown;
    if (rank != crew_.rank) {
      return list_operands(rank, route.in_slots, route.out_slots);
    }
    desk_.fold = fold;
    list_operands(rank, const_cast<char *>(Team::reach(round_.own)) + fold.begin,
                  Team::reach(round_.result) + fold.begin);
  }

  GPUCCL_SHARED void list_operands(unsigned rank, char *source, char *target) const {
    if (has(round_.sources, rank)) {
      desk_.operands[place_in(round_.sources, rank)] = source;
    }
    if (has(round_.targets, rank)) {
      desk_.operands[count_bits(round_.sources) + place_in(round_.targets, rank)] = target;
    }
  }

  [[nodiscard]] GPUCCL_SHARED bool read_headers(bool was_free) const {
    bool going = lane_.greeted(was_free);
    lane_.for_peers([&](unsigned peer) {
      Route &route = desk_.routes[peer];
      const Lines header = lane_.lines(route.inbox, 0);
      Vector seats[2] = {};
      going = going && lane_.watch.until(static_cast<int>(peer), [&] {
        const bool first = header.read(1, seats[0]);
        return header.read(2, seats[1]) && first;
      });
      route.longest = same_bits<Halves>(seats[0]).word[0];
      route.shown = same_bits<Halves>(seats[0]).word[1] != 0;
      route.far_from = same_bits<char *>(same_bits<Halves>(seats[1]).word[0]);
      route.far_to = same_bits<char *>(same_bits<Halves>(seats[1]).word[1]);
    });
    return going;
  }

  [[nodiscard]] GPUCCL_SHARED bool all_shown() const {
    bool all = true;
    GPUCCL_ROLLED
    for (unsigned rank = 0; rank < crew_.ranks; ++rank) {
      all &= desk_.routes[rank].shown;
    }
    return all;
  }

  [[nodiscard]] GPUCCL_SHARED uint64_t count_tiles() const {
    uint64_t longest = 1;
    GPUCCL_ROLLED
    for (unsigned rank = 0; rank < crew_.ranks; ++rank) {
      longest = larger(longest, desk_.routes[rank].longest);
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
    if (Team::signals()) {
      fence_system();
      GPUCCL_ROLLED
      for (unsigned peer = 0; peer < crew_.ranks; ++peer) {
        if (peer != crew_.rank) {
          post(reinterpret_cast<uint64_t *>(desk_.routes[peer].outbox), generation);
        }
      }
    }
    bool going = true;
    lane_.for_peers([&](unsigned peer) {
      const auto *flag = reinterpret_cast<const uint64_t *>(desk_.routes[peer].inbox);
      going = going && lane_.watch.until(static_cast<int>(peer),
                                         [&] { return acquire(flag) >= generation; });
    });
    return going;
  }

  GPUCCL_SHARED void work(uint64_t step) const {
    const uint64_t now = lane_.steps() + step;
    const auto written = static_cast<unsigned>(now % Crew::slot_sets);
    const auto readable = static_cast<unsigned>((now - lag) % Crew::slot_sets);
    const unsigned last_shot = round_.has_two_shots() ? 1 : 0;
    deal<Team>(round_.pushes, [&](unsigned rank, unsigned thread, unsigned threads) {
      const Route &route = desk_.routes[rank];
      const Portion tile = tile_of(route.from_bytes, step, 0);
      const bool is_me = rank == crew_.rank;
      if (tile.bytes > 0) {
        Team::carry(is_me ? Carriage::direct : Carriage::to_slot, route.from + tile.begin,
                    is_me ? route.to + tile.begin : route.out_slots + crew_.slot_at(written, 0),
                    tile.bytes, thread, threads);
      }
    });
    if (const Portion tile = tile_of(desk_.fold.bytes, step, round_.folds_pushed ? lag : 0);
        tile.bytes > 0) {
      Team::fold(
          round_.reduction,
          operands(tile.begin, crew_.slot_at(readable, 0), crew_.slot_at(written, last_shot)),
          tile.bytes);
    }
    deal<Team>(round_.drains, [&](unsigned peer, unsigned thread, unsigned threads) {
      const Route &route = desk_.routes[peer];
      const Portion tile = tile_of(route.to_bytes, step, drain_lag());
      if (tile.bytes > 0) {
        Team::carry(Carriage::from_slot, route.in_slots + crew_.slot_at(readable, last_shot),
                    route.to + tile.begin, tile.bytes, thread, threads);
      }
    });
  }

  /// On the peers' own buffers.
  [[nodiscard]] GPUCCL_SHARED bool work_in_place() const {
    const Portion fold = desk_.fold;
    if (Team::leads() && lane_.index == 0) {
      post(&lane_.watch.status->rounds_in_place, ++lane_.counters().rounds_in_place);
    }
    lane_.for_peers([&](unsigned peer) {
      const Route &route = desk_.routes[peer];
      list_operands(peer, route.far_from + fold.begin, route.far_to + fold.begin);
      // The header said that the buffers are ready, but ordered nothing.
      acquire(reinterpret_cast<const uint64_t *>(lane_.lines(route.inbox, 0).wire));
    });
    Team::all(true);
    if (Team::works()) {
      constexpr uint64_t most_bytes = 1 << 30;
      GPUCCL_ROLLED
      for (uint64_t at = 0; at < fold.bytes; at += most_bytes) {
        Team::fold(round_.reduction, operands(at, at, at), smaller(most_bytes, fold.bytes - at));
      }
      deal<Team>(round_.folds_pushed ? 0 : round_.pushes,
                 [&](unsigned rank, unsigned thread, unsigned threads) {
                   const Route &route = desk_.routes[rank];
                   const auto begin = route.from - Team::reach(lane_.leg(rank).from);
                   Team::carry(Carriage::direct, route.from,
                               rank == crew_.rank ? route.to : route.far_to + begin,
                               route.from_bytes, thread, threads);
                 });
    }
    Team::all(true);
    const bool going = Team::all(signal_and_wait(1));
    lane_.close(going, 1);
    return going;
  }

  [[nodiscard]] GPUCCL_SHARED Operands operands(uint64_t own_offset, uint64_t source_offset,
                                                uint64_t target_offset) const {
    const auto own_in = [&](uint64_t ranks) {
      return has(ranks, crew_.rank) ? place_in(ranks, crew_.rank) : max_ranks;
    };
    return {desk_.operands,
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
    return crew_.slot_bytes / 2 * (round_.has_two_shots() ? 2 : 3);
  }
  [[nodiscard]] GPUCCL_SHARED Portion tile_of(uint64_t bytes, uint64_t step, unsigned late) const {
    const uint64_t begin = step < late ? bytes : smaller((step - late) * tile_bytes(), bytes);
    return {begin, smaller<uint64_t>(tile_bytes(), bytes - begin)};
  }
  GPUCCL_SHARED static unsigned place_in(uint64_t ranks, unsigned rank) {
    return count_bits(ranks & ((uint64_t{1} << rank) - 1));
  }

  const Lane<Team> &lane_;
  const Crew &crew_;
  const Round &round_;
  RoundDesk &desk_;
};

} // namespace gpuccl::stream
