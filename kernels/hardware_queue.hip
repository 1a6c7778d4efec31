#include "kernels/entries.hpp"

#include "kernels/hardware_queue.hpp"
#include "kernels/protocols/signal.hpp"

namespace gpuccl {

__global__ void hardware_queue_entry(uint64_t *name) { release(name, hardware_queue()); }

const void *entry_for_hardware_queue() {
  return reinterpret_cast<const void *>(&hardware_queue_entry);
}

} // namespace gpuccl
