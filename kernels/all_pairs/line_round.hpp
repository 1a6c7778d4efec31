// A short collective, as lines. A worker has the same vectors of every leg, and sends them all
// before it stores any. So it needs no barrier, even in place.
#pragma once

#include "kernels/all_pairs/lane.hpp"
#include "kernels/arithmetic/accumulators.hpp"

namespace gpuccl::stream {

GPUCCL_SHARED_CALL Vector load_part(const char *from, unsigned bytes) {
  return load_ragged(from, bytes);
}
GPUCCL_SHARED_CALL void store_part(char *to, unsigned bytes, Vector value) {
  store_ragged(to, bytes, value);
}

/// `Whole` takes the round's word that it is.
template <class Op, class Threads, bool Whole = false> class LineRound {
public:
  GPUCCL_SHARED explicit LineRound(const Lane<Threads> &lane) : lane_(lane), round_(lane.round) {}

  /// False if it had to leave.
  [[nodiscard]] GPUCCL_SHARED bool run() const {
    Walk walk{};
    if (round_.resumes) {
      if (!Threads::all(lane_.place() != Counters::finished)) {
        return true;
      }
      walk.done = Threads::works() ? saved_place() : 0;
    }
    const bool was_free = lane_.greet();
    if (Threads::works()) {
      for_seats(walk, [&](unsigned seat) { return push(seat), true; });
    }
    bool going = lane_.greeted(was_free);
    if (Threads::works()) {
      going = going &&
              (round_.sources == 0 || for_seats(walk, [&](unsigned seat) { return fold(seat); }));
      going = going &&
              (round_.drains == 0 || for_seats(walk, [&](unsigned seat) { return drain(seat); }));
    }
    going = Threads::all(going);
    if (!going && Threads::works()) {
      saved_place() = larger(walk.done, walk.visited);
    }
    lane_.close(going, 0);
    return going;
  }

private:
  using Value = typename VectorAccess<typename Op::Word>::Value;
  /// Ranks whose vectors are in flight together.
  static constexpr unsigned group = 4;

  /// A worker's seats in all stages. In place, none may be done twice.
  struct Walk {
    unsigned visited;
    /// In earlier launches.
    unsigned done;
  };

  [[nodiscard]] GPUCCL_SHARED uint16_t &saved_place() const {
    return lane_.counters().worker_places(lane_.index)[Threads::worker()];
  }

  template <class Visitor> GPUCCL_SHARED bool for_seats(Walk &walk, Visitor visit) const {
    bool going = true;
    GPUCCL_ROLLED
    for (unsigned seat = Threads::worker(); going && seat * vector_bytes < round_.line_share;
         seat += Threads::workers()) {
      going = walk.visited < walk.done || visit(seat);
      walk.visited += going ? 1 : 0;
    }
    return going;
  }

  GPUCCL_SHARED void push(unsigned seat) const {
    GPUCCL_ROLLED
    for (unsigned first = 0; first < lane_.team.ranks; first += group) {
      Vector data[group] = {};
      const auto pushes = [&](unsigned rank) {
        return has(round_.pushes, rank) && offset_of(seat) < lane_.leg(rank).from_bytes;
      };
      GPUCCL_UNROLL
      for (unsigned i = 0; i < group; ++i) {
        if (pushes(first + i)) {
          data[i] = load(lane_.leg(first + i).from, lane_.leg(first + i).from_bytes, seat);
        }
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < group; ++i) {
        if (!pushes(first + i)) {
          continue;
        }
        if (first + i != lane_.team.rank) {
          shot(lane_.outbox(first + i), 0).write(seat, data[i]);
        } else if constexpr (std::is_same_v<Op, Copy>) {
          store(lane_.leg(first + i).to, lane_.leg(first + i).to_bytes, seat, data[i]);
        }
      }
    }
  }

  [[nodiscard]] GPUCCL_SHARED bool fold(unsigned seat) const {
    if (offset_of(seat) >= round_.fold_bytes) {
      return true;
    }
    const unsigned me = lane_.team.rank;
    const Vector own =
        has(round_.sources, me) ? load(round_.own, round_.fold_bytes, seat) : Vector{};
    Totals<Op, Value> total = {};
    unsigned operands = 0;
    GPUCCL_ROLLED
    for (unsigned first = 0; first < lane_.team.ranks; first += group) {
      Vector data[group] = {};
      const auto wanted = [&](unsigned rank) { return has(round_.sources, rank) && rank != me; };
      if (!receive(data, first, seat, 0, wanted)) {
        return false;
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < group; ++i) {
        if (has(round_.sources, first + i)) {
          const auto value = same_bits<Value>(first + i == me ? Vector(own) : Vector(data[i]));
          operands++ == 0 ? total.start(value) : total.add(value);
        }
      }
    }
    const auto result = same_bits<Vector>(total.finish(operands));
    GPUCCL_ROLLED
    for (unsigned rank = 0; round_.relays && rank < lane_.team.ranks; ++rank) {
      if (has(round_.targets, rank) && rank != me) {
        shot(lane_.outbox(rank), 1).write(seat, result);
      }
    }
    if (has(round_.targets, me)) {
      store(round_.result, round_.fold_bytes, seat, result);
    }
    return true;
  }

  [[nodiscard]] GPUCCL_SHARED bool drain(unsigned seat) const {
    GPUCCL_ROLLED
    for (unsigned first = 0; first < lane_.team.ranks; first += group) {
      Vector data[group] = {};
      const auto wanted = [&](unsigned rank) {
        return has(round_.drains, rank) && offset_of(seat) < lane_.leg(rank).to_bytes;
      };
      if (!receive(data, first, seat, round_.relays ? 1 : 0, wanted)) {
        return false;
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < group; ++i) {
        if (wanted(first + i)) {
          store(lane_.leg(first + i).to, lane_.leg(first + i).to_bytes, seat, data[i]);
        }
      }
    }
    return true;
  }

  template <class Wanted>
  [[nodiscard]] GPUCCL_SHARED bool receive(Vector (&data)[group], unsigned first, unsigned seat,
                                           unsigned which, Wanted wanted) const {
    int late = 0;
    return lane_.watch.until(late, [&] {
      LineSeat peeked[group] = {};
      GPUCCL_UNROLL
      for (unsigned i = 0; i < group; ++i) {
        if (wanted(first + i)) {
          peeked[i] = shot(lane_.inbox(first + i), which).peek(seat);
        }
      }
      late = Watch<Threads>::nobody;
      GPUCCL_UNROLL
      for (unsigned i = 0; i < group; ++i) {
        const bool here = Lines{nullptr, lane_.flag()}.take(peeked[i], data[i]);
        late = here || !wanted(first + i) ? late : static_cast<int>(first + i);
      }
      return late == Watch<Threads>::nobody;
    });
  }

  [[nodiscard]] GPUCCL_SHARED Lines shot(char *area, unsigned which) const {
    return lane_.lines(area, DeviceTeam::header_bytes + which * 2 * lane_.team.line_bytes);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned offset_of(unsigned seat) const {
    return lane_.index * round_.line_share + seat * vector_bytes;
  }
  [[nodiscard]] GPUCCL_SHARED Vector load(const char *buffer, uint64_t bytes, unsigned seat) const {
    const char *const from = Threads::reach(buffer) + offset_of(seat);
    const unsigned left = smaller(static_cast<unsigned>(bytes) - offset_of(seat), vector_bytes);
    return Whole || is_whole_vectors(from, left) ? VectorAccess<uint32_t>::load(from)
                                                 : load_part(from, left);
  }
  GPUCCL_SHARED void store(char *buffer, uint64_t bytes, unsigned seat, const Vector &value) const {
    char *const to = Threads::reach(buffer) + offset_of(seat);
    const unsigned left = smaller(static_cast<unsigned>(bytes) - offset_of(seat), vector_bytes);
    Whole || is_whole_vectors(to, left) ? VectorAccess<uint32_t>::store(to, value)
                                        : store_part(to, left, value);
  }

  const Lane<Threads> &lane_;
  const Round &round_;
};

/// Whether a reduction's short calls go as lines.
template <class Op> constexpr bool has_lines = Op::relays &&Op::vectorized;

} // namespace gpuccl::stream
