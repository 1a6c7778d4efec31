// A lone short collective is most of all the time that its instructions take to arrive. So each
// reduction has a kernel with nothing else in it.
#include "kernels/entries.hpp"

#include "kernels/all_pairs/line_round.hpp"
#include "kernels/arithmetic/reductions.hpp"
#include "kernels/program/gpu_threads.hpp"

namespace gpuccl {

template <class Op>
__global__ void GPUCCL_BOUNDS(stream::sync_threads + stream::most_line_workers, 1)
    lines_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program argument, Completion completion) {
  using namespace stream;
  GpuThreads::follow_stream();
  const Job &job = first_job(in_place(argument));
  const Lane<GpuThreads> lane(job, first_round(job), blockIdx.x);
  const bool finished = lane.round.whole ? LineRound<Op, GpuThreads, true>(lane).run()
                                         : LineRound<Op, GpuThreads>(lane).run();
  report(completion, !finished);
}

const void *entry_for_lines(Reduction reduction) {
  const void *entry = nullptr;
  visit_reduction(reduction, [&](auto op) {
    if constexpr (stream::has_lines<decltype(op)>) {
      entry = reinterpret_cast<const void *>(&lines_entry<decltype(op)>);
    }
  });
  return entry;
}

} // namespace gpuccl
