// A lone short collective is most of all the time that its instructions take to arrive. So each
// reduction has a kernel with nothing else in it.
#include "kernels/entries.hpp"

#include "kernels/reductions.hpp"
#include "kernels/stream/gpu_threads.hpp"
#include "kernels/stream/line_round.hpp"

namespace gpuccl {

template <class Op>
__global__ void GPUCCL_BOUNDS(stream::heralds + stream::most_line_workers, 1)
    lines_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program argument) {
  using namespace stream;
  GpuThreads::follow_stream();
  const Program &program = in_place(argument);
  const Job &job = *reinterpret_cast<const Job *>(program.jobs);
  const Lane<GpuThreads> lane(job.status, *following<Crew>(&job), first_round(program), blockIdx.x);
  static_cast<void>(lane.round.whole ? LineRound<Op, GpuThreads, true>(lane).run()
                                     : LineRound<Op, GpuThreads>(lane).run());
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
