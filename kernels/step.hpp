// One step of a schedule, as the generators write it and the executor runs it.
#pragma once

#include <cstdint>

namespace gpuccl {

enum class Area : uint8_t { input, output, scratch };

struct ChunkIndex {
  Area area = Area::input;
  uint32_t index = 0;
};

/// Reduces its operands into a value of `count` chunks, and passes that on. With one operand it is
/// a copy, and with none it only waits.
struct Step {
  static constexpr int16_t no_lane = -1;

  /// Operands: the lane's next message, the chunks at `source`, and those at `target`.
  bool receives = false;
  bool reads = false;
  bool accumulates = false;
  /// The value goes to `target`, and to the lane's peer as one message.
  bool writes = false;
  bool sends = false;
  /// Some step of another lane comes after this one.
  bool awaited = false;
  /// It starts only once that step of another lane of this rank is done.
  int16_t after_lane = no_lane;
  uint32_t after_step = 0;
  ChunkIndex source;
  ChunkIndex target;
  uint32_t count = 1;
};

/// How a message and the news of its arrival travel.
enum class Protocol : uint8_t {
  /// Data, a fence, and then a generation.
  simple,
  /// Every 8 bytes carry their own flag.
  ll,
  /// Every 128 bytes do. Only where the hardware keeps such a store whole.
  ll128,
};

/// Messages that a lane may have sent and its peer not yet received. A schedule must not need more.
constexpr unsigned messages_in_flight = 2;

} // namespace gpuccl
