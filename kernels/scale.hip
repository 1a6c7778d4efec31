#include "kernels/entries.hpp"

#include "kernels/scale.hpp"

namespace gpuccl {

__global__ void __launch_bounds__(wide_block_threads) scale_entry(const Scaling work) {
  scale(work, blockIdx.x * wide_block_threads + threadIdx.x, gridDim.x * wide_block_threads);
}

const void *entry_for_scaling() { return reinterpret_cast<const void *>(&scale_entry); }

} // namespace gpuccl
