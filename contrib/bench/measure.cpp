#include "contrib/bench/measure.hpp"

#include <algorithm>
#include <cstdio>
#include <list>

namespace bench {
namespace {

/// Blocks that cross one rank's link.
double bus_blocks(gpuccl_kind kind, double ranks) {
  if (kind == gpuccl_allreduce) {
    return 2 * (ranks - 1) / ranks;
  }
  if (harness::needs_topology(kind)) {
    return 2;
  }
  const bool one_block = kind == gpuccl_bcast || kind == gpuccl_reduce || kind == gpuccl_scan ||
                         kind == gpuccl_exscan || kind == gpuccl_reduce_local;
  return one_block ? 1 : ranks - 1;
}

class Batch {
public:
  Batch(harness::Spec spec, const harness::Ranks &ranks, int calls) {
    for (int call = 0; call < calls; ++call, ++spec.seed) {
      harness::Trial &trial = trials_.emplace_back(spec, ranks);
      if (spec.form == harness::Form::persistent && spec.kind != gpuccl_reduce_local) {
        persistent_.push_back(trial.persistent_request());
      }
    }
  }

  void run() {
    if (persistent_.empty()) {
      std::ranges::for_each(trials_, &harness::Trial::start);
    } else {
      MPI_Startall(static_cast<int>(persistent_.size()), persistent_.data());
    }
    std::ranges::for_each(trials_, &harness::Trial::wait);
  }

  bool run_checked() {
    run();
    return std::ranges::all_of(trials_, [](harness::Trial &trial) {
      const std::string fault = trial.check();
      if (!fault.empty()) {
        std::fprintf(stderr, "gpuccl-bench: wrong result: %s\n", fault.c_str());
      }
      return fault.empty();
    });
  }

  void refill() { std::ranges::for_each(trials_, &harness::Trial::refill); }

private:
  std::list<harness::Trial> trials_;
  std::vector<MPI_Request> persistent_;
};

} // namespace

Measurement measure(const harness::Spec &spec, const harness::Ranks &ranks, const Options &options,
                    const harness::Controls &controls) {
  const size_t bytes = spec.count * spec.element->extent();
  const bool large = bytes > 8192;
  Measurement result{};
  result.iterations = options.iterations > 0 ? options.iterations : large ? 100 : 1000;
  const int warm_up = std::min(result.iterations, large ? 10 : 100);

  Batch batch(spec, ranks, options.batch);
  int correct = static_cast<int>(batch.run_checked());
  double seconds = 0;
  for (int i = -warm_up; i < result.iterations; ++i) {
    MPI_Barrier(ranks.comm);
    const double start = MPI_Wtime();
    batch.run();
    seconds += i >= 0 ? MPI_Wtime() - start : 0;
  }
  result.path = controls.last_path();
  MPI_Barrier(ranks.comm);
  batch.refill();
  correct &= static_cast<int>(batch.run_checked());

  const double mean = seconds / result.iterations * 1e6;
  const auto size = static_cast<double>(ranks.local.size());
  MPI_Allreduce(&mean, &result.average, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(&mean, &result.least, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
  MPI_Allreduce(&mean, &result.most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &correct, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  result.average /= size;
  result.bus_bandwidth = bus_blocks(spec.kind, size) * static_cast<double>(bytes) * options.batch /
                         result.average / 1e3;
  result.correct = correct != 0;
  return result;
}

double measure_copy_rate() {
  gpuccl::Device &device = harness::device();
  const size_t bytes = std::min(size_t{2} << 30, device.facts().memory_bytes / 8);
  const auto both = harness::Region::allocate(harness::Memory::device, 2 * bytes);
  const char *from = both.start.get();
  double best = 0;
  for (int i = 0; i < 10; ++i) {
    const double start = MPI_Wtime();
    device.runtime().copy(device.runtime().locate(from), {from, both.start.get() + bytes, bytes});
    best = std::max(best, 2 * static_cast<double>(bytes) / (MPI_Wtime() - start) / 1e9);
  }
  return best;
}

} // namespace bench
