#include "kernels/entries.hpp"

#include "kernels/block.hpp"

#include "kernels/fused/solo.hpp"

namespace gpuccl {

// Neither of these two loops over tiles. The hardware then walks memory in order, which is 7%
// faster than blocks that stride.
template <class Op>
__global__ void __launch_bounds__(wide_block_threads)
    solo_entry(const GPUCCL_IN_PLACE_ARGUMENT Solo solo, Completion completion) {
  forget_peers_memory(completion);
  run_solo<Op>(in_place(solo), block_index(), threadIdx.x);
  report(completion, false);
}

template <class Op>
__global__ void GPUCCL_BOUNDS(block_threads, 8)
    batch_entry(const GPUCCL_IN_PLACE_ARGUMENT Batch batch, Completion completion) {
  forget_peers_memory(completion);
  run_tiles<Op>(in_place(batch), block_index(), threadIdx.x);
  report(completion, false);
}

Entries entries_for(Reduction reduction) {
  Entries entries{};
  visit_reduction(reduction, [&](auto op) {
    using Op = decltype(op);
    entries.solo = reinterpret_cast<const void *>(&solo_entry<Op>);
    entries.batch = reinterpret_cast<const void *>(&batch_entry<Op>);
  });
  return entries;
}

} // namespace gpuccl
