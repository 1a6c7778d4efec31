// How LL and LL128 lay data and flags on the wire. Eight threads side by side take a pair of
// 128-byte lines, and a thread's seat is one vector of each line.
#pragma once

#include "kernels/vectors.hpp"

namespace gpuccl {

constexpr unsigned line_seats = 8;
constexpr unsigned wire_line_bytes = line_seats * vector_bytes;
constexpr unsigned line_pair_bytes = 2 * wire_line_bytes;

struct LineSeat {
  Vector lines[2];

  GPUCCL_SHARED static unsigned wire_offset(unsigned seat, unsigned line) {
    return seat / line_seats * line_pair_bytes + line * wire_line_bytes +
           seat % line_seats * vector_bytes;
  }
};

/// Every 8 bytes are 4 of data and the low 4 of the generation.
struct LlFormat {
  /// Of data, at most, in a seat and in a pair of lines.
  static constexpr unsigned seat_vectors = 1;
  static constexpr unsigned pair_vectors = line_seats;

  GPUCCL_SHARED static unsigned data_offset(unsigned seat, unsigned /*vector*/) {
    return seat * vector_bytes;
  }
  GPUCCL_SHARED static LineSeat encode(unsigned /*seat*/, const Vector *data, uint64_t generation) {
    const auto flag = static_cast<uint32_t>(generation);
    return {{{{data->word[0], flag, data->word[1], flag}},
             {{data->word[2], flag, data->word[3], flag}}}};
  }
  GPUCCL_SHARED static bool arrived(unsigned /*seat*/, const LineSeat &wire, uint64_t generation) {
    const auto flag = static_cast<uint32_t>(generation);
    return ((wire.lines[0].word[1] ^ flag) | (wire.lines[0].word[3] ^ flag) |
            (wire.lines[1].word[1] ^ flag) | (wire.lines[1].word[3] ^ flag)) == 0;
  }
  GPUCCL_SHARED static void decode(unsigned /*seat*/, const LineSeat &wire, Vector *data) {
    *data = {{wire.lines[0].word[0], wire.lines[0].word[2], wire.lines[1].word[0],
              wire.lines[1].word[2]}};
  }
};

/// A line ends in the generation. So the last seat has one vector of data, half in each line.
struct Ll128Format {
  static constexpr unsigned seat_vectors = 2;
  static constexpr unsigned pair_vectors = 2 * line_seats - 1;

  GPUCCL_SHARED static unsigned data_offset(unsigned seat, unsigned vector) {
    const unsigned index =
        seat / line_seats * pair_vectors + vector * line_seats + seat % line_seats;
    return vector == 1 && is_last(seat) ? UINT32_MAX : index * vector_bytes;
  }
  GPUCCL_SHARED static LineSeat encode(unsigned seat, const Vector *data, uint64_t generation) {
    const auto low = static_cast<uint32_t>(generation);
    const auto high = static_cast<uint32_t>(generation >> 32);
    const bool last = is_last(seat);
    const Vector &first = data[0];
    const Vector &second = data[1];
    return {{{{first.word[0], first.word[1], pick(last, low, first.word[2]),
               pick(last, high, first.word[3])}},
             {{pick(last, first.word[2], second.word[0]), pick(last, first.word[3], second.word[1]),
               pick(last, low, second.word[2]), pick(last, high, second.word[3])}}}};
  }
  GPUCCL_SHARED static bool arrived(unsigned seat, const LineSeat &wire, uint64_t generation) {
    return !is_last(seat) || (same_bits<Halves>(wire.lines[0]).word[1] == generation &&
                              same_bits<Halves>(wire.lines[1]).word[1] == generation);
  }
  GPUCCL_SHARED static void decode(unsigned seat, const LineSeat &wire, Vector *data) {
    const Vector &first = wire.lines[0];
    const Vector &second = wire.lines[1];
    data[0] = {{first.word[0], first.word[1], pick(is_last(seat), second.word[0], first.word[2]),
                pick(is_last(seat), second.word[1], first.word[3])}};
    data[1] = second;
  }

private:
  GPUCCL_SHARED static bool is_last(unsigned seat) { return seat % line_seats == line_seats - 1; }
  /// Between values: a choice between their addresses would push them out of registers.
  GPUCCL_SHARED static uint32_t pick(bool last, uint32_t if_last, uint32_t otherwise) {
    return last ? if_last : otherwise;
  }
};

template <class Format> GPUCCL_SHARED unsigned line_pairs(unsigned length) {
  return divide_up(length, Format::pair_vectors * vector_bytes);
}

} // namespace gpuccl
