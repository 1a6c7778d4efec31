#pragma once

#include "contrib/bench/ccl.hpp"
#include "contrib/bench/options.hpp"
#include "contrib/harness/controls.hpp"
#include "contrib/harness/trial.hpp"

namespace bench {

struct Measurement {
  /// Of each rank's mean time, in microseconds.
  double average;
  double least;
  double most;
  int iterations;
  /// GB/s, by nccl-tests' definition: what a link of a perfect network would carry.
  double bus_bandwidth;
  /// GB/s that all ranks together must read and write.
  double memory_traffic;
  /// Of an enqueued call: the microseconds that it takes the host, and that a bare launch does.
  double enqueueing;
  double launching;
  bool correct;
  std::string path;
};

harness::Spec spec_for(const Options &options, gpuccl_kind kind, const harness::Element *type);

/// OSU's method: a barrier, then one timed call. Enqueued calls go back to back, as in nccl-tests.
/// The first call and one after the last are checked.
Measurement measure(harness::Spec spec, const harness::Ranks &ranks, const Options &options,
                    const harness::Controls &controls, const Ccl *peer);

Measurement measure_transpose(const Options &options, const harness::Controls &controls);

/// GB/s, counting bytes read and bytes written.
double measure_copy_rate();

} // namespace bench
