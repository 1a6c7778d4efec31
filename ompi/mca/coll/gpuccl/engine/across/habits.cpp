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

Habits::Advice Habits::note(const Signature &signature, size_t bytes, bool on_device,
                            bool regular) {
  weighed_ = regular ? 0 : weighed_;
  if (bytes == 0 || bytes > most_bytes) {
    return regular ? Advice::vote : Advice::none;
  }
  const size_t sort = 2 * signature.kind + (signature.block_bytes <= most_tiny_bytes ? 1 : 0);
  const uint64_t bit = uint64_t{1} << sort;
  on_device_ |= on_device ? bit : 0;
  const bool is_ripe = ++calls_.at(sort) == least_calls && ((for_stock_ | weighed_) & bit) == 0;
  weighed_ |= is_ripe ? bit : 0;
  return regular || is_ripe ? Advice::vote : (for_stock_ & bit) != 0 ? Advice::stock : Advice::none;
}

uint64_t Habits::ballot() const {
  uint64_t refused = on_device_;
  for (int sort = 0; sort < sorts; ++sort) {
    refused |= uint64_t{calls_.at(sort) < least_calls} << sort & ~for_stock_;
  }
  return refused << first_bit;
}

void Habits::settle(uint64_t votes) {
  on_device_ = 0;
  calls_ = {};
  for_stock_ = ~votes >> first_bit;
}

} // namespace gpuccl
