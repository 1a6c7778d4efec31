// LL and LL128: the flags travel with the data, so a hop takes no fence. A block works in rounds,
// and stores nothing of a round until all of it has arrived. So it can leave between any two, also
// where the target is the source.
//
//     LL      | 4 B data | flag | 4 B data | flag |     a store of 8 bytes arrives whole
//     LL128   |         120 B data         | flag |     a store of 128 bytes must
//
// Invariant: a flag names its message and arrives with its data, and no older flag in that memory
// has its value. So a receiver that sees the flag has the data.
#pragma once

#include "kernels/arithmetic/combine.hpp"
#include "kernels/executor/task.hpp"
#include "kernels/protocols/line_formats.hpp"
#include "kernels/protocols/unfenced.hpp"

namespace gpuccl {

/// A round is `Seats` for each thread, and must be whole lines.
template <class Format, class Threads, unsigned Seats> class LineProtocol {
public:
  static constexpr bool flags_in_data = true;

  GPUCCL_SHARED static unsigned wire_bytes(unsigned length) {
    return line_pairs<Format>(length) * line_pair_bytes;
  }

  /// False if the message is late. `first_seat` then has the round to go on from.
  GPUCCL_SHARED static bool move(const Execution &execution, const SliceWork &work,
                                 uint32_t &first_seat) {
    if (work.has(Instruction::fenced)) {
      fence_lanes();
    }
    GPUCCL_ROLLED
    do {
      if (!LineProtocol(work, first_seat + Threads::thread()).round(execution)) {
        return false;
      }
      first_seat += Seats * Threads::threads();
    } while (first_seat * sizeof(LineSeat) < work.wire_bytes);
    first_seat = 0;
    return true;
  }

private:
  static constexpr unsigned vectors = Seats * Format::seat_vectors;

  GPUCCL_SHARED LineProtocol(const SliceWork &work, unsigned first_seat)
      : work_(work), first_seat_(first_seat), seats_(work.wire_bytes / sizeof(LineSeat)) {}

  [[nodiscard]] GPUCCL_SHARED bool round(const Execution &execution) const {
    const bool receives = work_.has(Instruction::receives);
    const auto offset_of = [&](unsigned i) {
      return Format::data_offset(seat(i / Format::seat_vectors), i % Format::seat_vectors);
    };
    const unsigned local_bytes = work_.locals > 0 ? work_.bytes : 0;
    Vector totals[vectors];
    Vector next[vectors] = {};
    if (receives) {
      load_vectors(next, work_.first_local, local_bytes, offset_of); // While it waits.
      if (!receive(totals, execution.spin_limit)) {
        return false;
      }
    } else {
      load_vectors(totals, work_.first_local, local_bytes, offset_of);
    }
    GPUCCL_ROLLED
    for (unsigned local = receives ? 0 : 1; local < work_.locals; ++local) {
      if (local > 0) {
        load_vectors(next, work_.target, work_.bytes, offset_of);
      }
      Combiners::combine(execution.combiner, totals, next, work_.bytes, offset_of);
    }
    if (work_.has(Instruction::sends)) {
      send(totals);
    }
    if (work_.has(Instruction::writes)) {
      store_vectors(totals, work_.target, work_.bytes, offset_of);
    }
    return true;
  }

  /// All threads look again together, so a line's data comes from the load that saw its flag. The
  /// seats go backwards for a host thread that has a whole line, and must read its flag first.
  [[nodiscard]] GPUCCL_SHARED bool receive(Vector (&data)[vectors], unsigned spin_limit) const {
    LineSeat wire[Seats] = {};
    GPUCCL_ROLLED
    for (unsigned polls = 1;; ++polls) {
      converge();
      GPUCCL_UNROLL
      for (unsigned back = 1; back <= Seats; ++back) {
        if (const unsigned i = Seats - back; seat(i) < seats_) {
          wire[i].lines[0] = peek_vector(work_.incoming + LineSeat::wire_offset(seat(i), 0));
          wire[i].lines[1] = peek_vector(work_.incoming + LineSeat::wire_offset(seat(i), 1));
        }
      }
      bool here = true;
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Seats; ++i) {
        here &= seat(i) >= seats_ || Format::arrived(seat(i), wire[i], work_.incoming_generation);
      }
      if (Threads::all(here)) {
        break;
      }
      if (polls >= spin_limit) {
        return false;
      }
    }
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Seats; ++i) {
      Format::decode(seat(i), wire[i], &data[i * Format::seat_vectors]);
    }
    return true;
  }

  GPUCCL_SHARED void send(const Vector (&data)[vectors]) const {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Seats; ++i) {
      const LineSeat wire =
          Format::encode(seat(i), &data[i * Format::seat_vectors], work_.outgoing_generation);
      converge();
      if (seat(i) < seats_) {
        post_vector(work_.outgoing + LineSeat::wire_offset(seat(i), 0), wire.lines[0]);
        post_vector(work_.outgoing + LineSeat::wire_offset(seat(i), 1), wire.lines[1]);
      }
    }
  }

  [[nodiscard]] GPUCCL_SHARED unsigned seat(unsigned i) const {
    return first_seat_ + i * Threads::threads();
  }

  const SliceWork &work_;
  unsigned first_seat_;
  unsigned seats_;
};

} // namespace gpuccl
