#include "contrib/bench/measure.hpp"

#include "contrib/harness/mapped.hpp"
#include "contrib/harness/transpose.hpp"
#include "kernels/program/program.hpp"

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

template <class T> T over_ranks(T value, MPI_Datatype type, MPI_Op op) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, type, op, MPI_COMM_WORLD);
  return value;
}

bool on_all_ranks(bool value) { return over_ranks(static_cast<int>(value), MPI_INT, MPI_MIN) != 0; }

class Batch {
public:
  Batch(harness::Spec spec, const harness::Ranks &ranks, int calls, const Ccl *peer)
      : spec_(spec), ranks_(ranks), peer_(peer) {
    for (int call = 0; call < calls; ++call, ++spec.seed) {
      harness::Trial &trial = trials_.emplace_back(spec, ranks);
      if (spec.form == harness::Form::persistent && spec.kind != gpuccl_reduce_local) {
        persistent_.push_back(trial.persistent_request());
      }
    }
  }

  void enqueue() {
    peer_ != nullptr ? peer_->enqueue(trials_.front(), spec_, ranks_)
                     : static_cast<void>(trials_.front().start());
  }

  void run() {
    if (spec_.form == harness::Form::enqueued) {
      enqueue();
      return harness::streams().wait(spec_.stream);
    }
    if (peer_ != nullptr) {
      for (harness::Trial &trial : trials_) {
        peer_->enqueue(trial, spec_, ranks_);
        for (gpuccl::Device &device = harness::device();
             !device.runtime().default_stream_idle(device.place());) {
        }
      }
    } else if (persistent_.empty()) {
      std::ranges::for_each(trials_, &harness::Trial::start);
    } else {
      MPI_Startall(static_cast<int>(persistent_.size()), persistent_.data());
    }
    std::ranges::for_each(trials_, &harness::Trial::wait);
  }

  bool run_checked(const harness::Controls &controls) {
    run();
    const bool scheduled =
        !on_all_ranks(controls.last_path().find("protocol=") == std::string::npos);
    return std::ranges::all_of(trials_, [&](harness::Trial &trial) {
      const std::string fault = trial.check(scheduled);
      if (!fault.empty()) {
        std::fprintf(stderr, "gpuccl-bench: wrong result: %s\n", fault.c_str());
      }
      return fault.empty();
    });
  }

  void refill() { std::ranges::for_each(trials_, &harness::Trial::refill); }

  /// Each input once and each result once.
  [[nodiscard]] size_t elements_touched() const {
    const harness::Reference &reference = trials_.front().reference();
    const bool unread = spec_.kind == gpuccl_exscan && ranks_.me() == ranks_.local.back();
    size_t elements = spec_.kind == gpuccl_reduce_local ? spec_.count : 0;
    const bool block_for_each_neighbor =
        harness::needs_topology(spec_.kind) && reference.send.size() > 1;
    for (size_t i = 0; i < reference.send.size() && !unread; ++i) {
      const bool goes_nowhere = block_for_each_neighbor && ranks_.targets[i].id < 0;
      elements += goes_nowhere || reference.send[i].ids.empty() ? 0 : reference.send[i].count;
    }
    for (const harness::Content &block : reference.recv) {
      elements += block.ids.empty() ? 0 : block.count;
    }
    return elements * trials_.size();
  }

private:
  harness::Spec spec_;
  const harness::Ranks &ranks_;
  const Ccl *peer_;
  std::list<harness::Trial> trials_;
  std::vector<MPI_Request> persistent_;
};

void set_times(Measurement &result, MPI_Comm comm, double seconds) {
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  const double mean = seconds / result.iterations * 1e6;
  result.average = over_ranks(mean, MPI_DOUBLE, MPI_SUM) / ranks;
  result.least = over_ranks(mean, MPI_DOUBLE, MPI_MIN);
  result.most = over_ranks(mean, MPI_DOUBLE, MPI_MAX);
}

/// So few that the stream's queue does not fill.
constexpr int most_in_a_row = 200;

template <class Sample> double median_of_five(Sample sample) {
  std::array<double, 5> values{};
  std::ranges::generate(values, sample);
  std::ranges::sort(values);
  return values[2];
}

/// How many calls fit the time. A buffer's first calls may map it or connect, so the best counts.
template <class Sample> double calls_in(double seconds, Sample sample) {
  const auto of_slowest_rank = [&] { return over_ranks(sample(), MPI_DOUBLE, MPI_MAX); };
  return seconds / std::min({of_slowest_rank(), of_slowest_rank(), of_slowest_rank()});
}

Measurement time_stream(Batch &batch, void *stream, MPI_Comm comm, const Options &options,
                        const harness::Controls &controls) {
  gpuccl::StreamTools &streams = harness::streams();
  const auto timed = [&](auto put, bool waits) {
    MPI_Barrier(comm);
    const double start = MPI_Wtime();
    put();
    const double enqueued = MPI_Wtime();
    streams.wait(stream);
    return (waits ? MPI_Wtime() : enqueued) - start;
  };
  const double affordable =
      calls_in(options.time_limit / 10, [&] { return timed([&] { batch.enqueue(); }, true); });
  Measurement result{};
  result.iterations = static_cast<int>(std::clamp<double>(
      affordable, 1, options.iterations > 0 ? options.iterations : most_in_a_row));
  const auto enqueue_all = [&] {
    for (int i = 0; i < result.iterations; ++i) {
      batch.enqueue();
    }
  };
  std::unique_ptr<gpuccl::Graph> graph;
  if (options.graph) {
    streams.begin_capture(stream);
    enqueue_all();
    graph = streams.end_capture(stream);
  }
  const auto put = [&] { graph != nullptr ? graph->replay(stream) : enqueue_all(); };
  set_times(result, comm, median_of_five([&] { return timed(put, true); }));
  const auto on_host = [&](auto calls) {
    return median_of_five([&] { return timed(calls, false); }) / result.iterations * 1e6;
  };
  result.enqueueing = on_host(put);
  gpuccl::stream::Program idle{};
  reinterpret_cast<gpuccl::stream::Job *>(idle.jobs)->blocks = 1;
  idle.blocks = 1;
  harness::device().load_kernels();
  result.launching = on_host([&] {
    for (int i = 0; i < result.iterations; ++i) {
      harness::device().streams().launch(stream, idle);
    }
  });
  result.path = options.peer.empty() ? controls.last_path() : options.peer;
  return result;
}

/// Fills in the times, iterations and path.
template <class Run>
Measurement time_calls(Run run, MPI_Comm comm, size_t bytes, const Options &options,
                       const harness::Controls &controls) {
  const auto timed = [&] {
    MPI_Barrier(comm);
    const double start = MPI_Wtime();
    run();
    return MPI_Wtime() - start;
  };
  const bool large = bytes > 8192;
  const int wanted = options.iterations > 0 ? options.iterations : large ? 100 : 1000;
  const double affordable = calls_in(options.time_limit, timed);
  Measurement result{};
  result.iterations = static_cast<int>(std::clamp<double>(affordable, 1, wanted));
  double seconds = 0;
  for (int i = -result.iterations / 10; i < result.iterations; ++i) {
    const double taken = timed();
    seconds += i >= 0 ? taken : 0;
  }
  result.path = options.peer.empty() ? controls.last_path() : options.peer;
  MPI_Barrier(comm);
  set_times(result, comm, seconds);
  return result;
}

} // namespace

harness::Spec spec_for(const Options &options, gpuccl_kind kind, const harness::Element *type) {
  // Whole pages, as OSU's buffers are: the canaries must not change how peers map them.
  const auto allocate = [memory = options.memory](size_t bytes) {
    constexpr size_t page = 2 << 20;
    return harness::Region::allocate(memory, bytes < page ? bytes : gpuccl::round_up(bytes, page))
        .part(0, bytes);
  };
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const harness::Side side{allocate, options.offset * (rank + 1) * type->extent()};
  return {.kind = kind,
          .element = type,
          .op = options.op,
          .form = options.form,
          .in_place = options.in_place,
          .send = side,
          .recv = side};
}

Measurement measure(harness::Spec spec, const harness::Ranks &ranks, const Options &options,
                    const harness::Controls &controls, const Ccl *peer) {
  const size_t bytes = spec.count * spec.element->extent();
  const bool enqueued = spec.form == harness::Form::enqueued;
  const std::shared_ptr<void> stream = enqueued ? harness::streams().make_stream() : nullptr;
  spec.stream = stream.get();
  if (options.alloc_mem) {
    const size_t blocks = spec.kind == gpuccl_allreduce ? 1 : ranks.local.size() + 1;
    spec.send.allocate = spec.recv.allocate = harness::mapped_allocator(
        ranks.comm, 2 * (blocks * bytes + spec.send.misalignment + (1 << 20)) * options.batch);
  }
  Batch batch(spec, ranks, options.batch, peer);
  const bool first_right = batch.run_checked(controls);
  MPI_Barrier(ranks.comm);
  Measurement result = enqueued
                           ? time_stream(batch, spec.stream, ranks.comm, options, controls)
                           : time_calls([&] { batch.run(); }, ranks.comm, bytes, options, controls);
  batch.refill();
  result.correct = on_all_ranks(batch.run_checked(controls) && first_right);

  const double per_nanosecond = 1e-3 / result.average;
  const auto touched = static_cast<double>(batch.elements_touched() * spec.element->extent());
  result.memory_traffic = over_ranks(touched, MPI_DOUBLE, MPI_SUM) * per_nanosecond;
  result.bus_bandwidth = bus_blocks(spec.kind, static_cast<double>(ranks.local.size())) *
                         static_cast<double>(bytes) * options.batch * per_nanosecond;
  return result;
}

Measurement measure_transpose(const Options &options, const harness::Controls &controls) {
  const auto ranks = static_cast<double>(harness::Ranks(MPI_COMM_WORLD).local.size());
  const double bytes = 16.0 * options.transpose * options.transpose * options.transpose;
  harness::Transpose transpose(options.transpose, MPI_COMM_WORLD,
                               harness::allocator(options.memory));
  transpose.run();
  Measurement result =
      time_calls([&] { transpose.run(); }, MPI_COMM_WORLD, SIZE_MAX, options, controls);
  result.correct = on_all_ranks(transpose.right());
  result.memory_traffic = 2 * bytes / result.average / 1e3;
  result.bus_bandwidth = bytes * (ranks - 1) / ranks / ranks / result.average / 1e3;
  return result;
}

double measure_copy_rate() {
  gpuccl::Device &device = harness::device();
  const size_t bytes = std::min(size_t{2} << 30, device.facts().memory_bytes / 8);
  const auto both = harness::Region::allocate(harness::Memory::device, 2 * bytes);
  const char *from = both.start.get();
  double best = 0;
  for (int i = 0; i < 30; ++i) {
    const double start = MPI_Wtime();
    device.runtime().copy(device.runtime().locate(from), {from, both.start.get() + bytes, bytes});
    best = std::max(best, 2 * static_cast<double>(bytes) / (MPI_Wtime() - start) / 1e9);
  }
  return best;
}

} // namespace bench
