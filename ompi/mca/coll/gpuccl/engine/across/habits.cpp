#include "engine/across/habits.hpp"

namespace gpuccl {
namespace {

/// A solver's sums of a few host values are apart from its calls on the device.
constexpr size_t most_tiny_bytes = 1024;
/// Beyond this a vote costs little, and staging much.
constexpr size_t most_bytes = size_t{4} << 20;
/// Fewer calls than this between two votes make no habit.
constexpr int least_calls = 16;

} // namespace

bool Habits::note(const Signature &signature, size_t bytes, bool on_device) {
  if (bytes == 0 || bytes > most_bytes) {
    return false;
  }
  const size_t sort = 2 * signature.kind + (signature.block_bytes <= most_tiny_bytes ? 1 : 0);
  ++calls_.at(sort);
  on_device_ |= uint64_t{on_device} << sort;
  return (for_stock_ >> sort & 1) != 0;
}

uint64_t Habits::ballot() const {
  uint64_t refused = on_device_;
  for (int sort = 0; sort < sorts; ++sort) {
    refused |= uint64_t{calls_.at(sort) < least_calls} << sort & ~for_stock_;
  }
  return refused << first_bit;
}

void Habits::settle(uint64_t votes) {
  *this = {};
  for_stock_ = ~votes >> first_bit;
}

} // namespace gpuccl
