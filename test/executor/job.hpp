// A whole job in one process, on the best device there is. Ranks keep their memory from test to
// test, as processes do from call to call.
#pragma once

#include "exec/schedule_run.hpp"
#include "test/executor/problem.hpp"
#include "test/executor/schedules.hpp"
#include "test/scale.hpp"

#include <gtest/gtest.h>

namespace gpuccl::test {

constexpr int most_ranks = 9;

Gpu &gpu_of(int rank);
/// Its connections to all ranks, in both media.
ExecutorEnds &ends_of(int rank);
/// Its slots, as kernels reach them.
char *slots_of(int rank, Medium medium);
/// Above every generation so far.
uint64_t latest_epoch();
/// On all ranks. It must not be below the latest.
void set_epoch(uint64_t epoch);

/// Between the host and any memory that the device reaches.
void copy(const void *from, void *to, size_t bytes);

struct NamedCarriage {
  const char *name;
  SlotOptions slot_options;

  friend void PrintTo(const NamedCarriage &named, std::ostream *out) { *out << named.name; }
};

/// Every protocol on every transport that has it.
std::vector<NamedCarriage> carriages();

class Job : public testing::Test {
protected:
  /// Starts the ranks, and polls them, in a random order. Throws if they do not end.
  virtual void drive(const Parts &parts, const std::vector<ScheduleCall> &calls);
  testing::AssertionResult solves(const Parts &parts, const Problem &problem);
  testing::AssertionResult solves(const Parts &parts, Sizes sizes);
  /// Slices so short, and slots so few, that small calls need many slices and every credit.
  void cramp();

  std::mt19937_64 random{7};
  SlotOptions slot_options;
  uint32_t spin_limit = 2;
  /// It looks for its messages before any other rank starts.
  std::optional<int> first_rank;
  /// Each rank is polled by a thread of its own.
  bool concurrent = false;
  /// Launches beyond each rank's first, in all calls.
  unsigned resumptions = 0;
};

class CarriedJob : public Job, public testing::WithParamInterface<NamedCarriage> {
protected:
  CarriedJob() { slot_options = GetParam().slot_options; }
};

} // namespace gpuccl::test
