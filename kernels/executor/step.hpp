// The words that schedules and the executor share.
#pragma once

#include <cstdint>

namespace gpuccl {

enum class Area : uint8_t { input, output, scratch };

/// How a message and the news of its arrival travel.
enum class Protocol : uint8_t {
  /// Data, a fence, and then a generation.
  simple,
  /// Every 8 bytes carry their own flag.
  ll,
  /// Every 128 bytes do. Only where the hardware keeps such a store whole.
  ll128,
};

} // namespace gpuccl
