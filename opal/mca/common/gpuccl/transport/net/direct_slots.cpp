#include "transport/net/direct_slots.hpp"

#include "kernels/portability.hpp"

namespace gpuccl::net {

Span DirectSlots::take(size_t bytes) {
  const size_t count = divide_up(bytes, unit_bytes);
  std::unique_lock lock(mutex_);
  for (size_t first = 0; first + count <= units; ++first) {
    if (const Units range = Units().set() >> (units - count) << first; (taken_ & range).none()) {
      taken_ |= range;
      lock.unlock();
      const auto give_back = [self = shared_from_this(), range](PoolBlock *) {
        const std::lock_guard later(self->mutex_);
        self->taken_ &= ~range;
      };
      return {block.data() + first * unit_bytes, bytes, {&block, give_back}};
    }
  }
  return {};
}

} // namespace gpuccl::net
