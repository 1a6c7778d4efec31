// What the host hands to a back end: plain data that travels as a kernel's argument.
#pragma once

#include "kernels/portability.hpp"
#include "kernels/reduction_ids.h"

#include <cstddef>
#include <cstdint>

namespace gpuccl {

/// The default value means that data is only moved.
struct Reduction {
  gpuccl_element element = GPUCCL_ELEMENT_NONE;
  gpuccl_operator op = GPUCCL_OPERATOR_NONE;

  [[nodiscard]] GPUCCL_SHARED constexpr bool copies() const { return op == GPUCCL_OPERATOR_NONE; }
  constexpr bool operator==(const Reduction &other) const {
    return element == other.element && op == other.op;
  }
  [[nodiscard]] constexpr int index() const {
    return int{element} * int{GPUCCL_OPERATOR_COUNT} + int{op};
  }
  [[nodiscard]] static constexpr Reduction at(int index) {
    return {static_cast<gpuccl_element>(index / GPUCCL_OPERATOR_COUNT),
            static_cast<gpuccl_operator>(index % GPUCCL_OPERATOR_COUNT)};
  }
};
constexpr int reduction_indices = int{GPUCCL_ELEMENT_COUNT} * int{GPUCCL_OPERATOR_COUNT};

constexpr unsigned vector_bytes = 16;
constexpr unsigned block_threads = 128;
constexpr unsigned wide_block_threads = 256;

/// Vectors that a thread loads from one source before it uses any.
constexpr unsigned vectors_in_flight = 2;

enum class Shape : uint8_t {
  /// Every target gets the sources, reduced in order. Words: the sources, then the targets.
  fan,
  /// Block t of source s becomes block s of target t. Words: an address and a stride for each.
  transpose,
  /// The same, going to all targets at once, for when each has a link of its own.
  spread_transpose,
  /// Two copies that may overwrite each other's source. Words: two sources, then two targets.
  swap,
  /// One copy between blocks that lie in pieces. Words: a Scattered for each.
  scattered,
  /// Target t gets the first t + 1 sources, reduced in order. Words: as for `fan`.
  prefix,
};

GPUCCL_SHARED bool transposes(Shape shape) {
  return shape == Shape::transpose || shape == Shape::spread_transpose;
}

struct Move {
  uint64_t bytes;
  uint32_t first_tile;
  uint16_t first_word : 12;
  uint16_t shape : 4;
  uint8_t sources;
  uint8_t targets;
};

/// Independent moves that run as one kernel, each cut into tiles of 2^`tile_shift` bytes.
struct Batch {
  // As much as fits the 4 KiB that a kernel's arguments may take.
  static constexpr unsigned move_capacity = 96;
  static constexpr unsigned word_capacity = 304;

  uint32_t tiles;
  /// Set if every move has this many tiles, which saves a search.
  uint32_t move_tiles;
  uint16_t tile_shift;
  uint16_t tile_threads;
  uint16_t move_count;
  uint16_t word_count;
  Move moves[move_capacity];
  uint64_t words[word_capacity];

  [[nodiscard]] unsigned blocks() const { return divide_up(tiles, block_threads / tile_threads); }
};

/// One reduction or one transpose. Its few bytes also make the launch 1 µs quicker than a Batch's.
struct Solo {
  static constexpr unsigned word_capacity = 32;
  static constexpr unsigned most_sources = word_capacity / 2;

  uint64_t bytes;
  /// The rest goes one element to a thread.
  uint64_t vector_end;
  uint32_t copy_tiles;
  uint16_t block_threads;
  /// Of the threads in a tile.
  uint8_t tile_shift;
  uint8_t sources;
  uint8_t targets;
  bool spread;
  /// A reduction's sources and targets take turns, so that they share cache lines.
  uint64_t words[word_capacity];
};

/// Host memory in which the kernels of one queue report.
struct alignas(128) Tickets {
  uint64_t finished;
};

/// The kernels of one queue run one after another.
enum class Queue : uint8_t {
  /// The program's own, which orders a kernel after the program's work at no cost.
  default_stream,
  /// Neither waits for the program's streams nor holds them up.
  aside,
};
constexpr unsigned queues = 2;

/// AMD takes under 2^32 threads in one dimension, so a larger kernel has several rows of blocks.
constexpr unsigned most_row_blocks = 1 << 20;

struct Completion {
  /// Null if the kernel need not report.
  Tickets *tickets;
  /// Names the queue too, as its remainder by `queues`.
  uint64_t ticket;
  /// The kernel writes only plain memory of its own GPU, and reads no other GPU's.
  bool writes_locally;
  /// The kernel reports only a stall, and the host has the stream write its ticket.
  bool finishes_in_stream = false;
  /// Pinned. A kernel that has left early, and must be launched again, puts its ticket there.
  uint64_t *stalled = nullptr;

  [[nodiscard]] Queue queue() const { return static_cast<Queue>(ticket % queues); }
};

} // namespace gpuccl
