// What the tests under mpirun share. Every rank runs every test. They use EXPECT and not ASSERT, as
// a rank that left a test early would leave the others waiting.
#pragma once

#include "contrib/harness/controls.hpp"
#include "contrib/harness/trial.hpp"
#include "test/rigs/program.hpp"
#include "test/scale.hpp"

#include <gtest/gtest.h>
#include <map>

using namespace harness;

using Parameters = std::map<std::string, std::string>;

constexpr size_t kib = 1024;
constexpr size_t mib = kib * kib;

int world_rank();
int world_size();
std::string last_path();
/// For main().
std::optional<Controls> &controls();

/// Device memory that main() allocates before MPI_Init, if given --allocate-first.
Region &early_region();

bool on_gpu();
rig::Program &program();
/// As last_path() gives it, for this machine's back end.
std::string path(const std::string &algorithm, const std::string &transports);

/// Bytes in use on the GPU. On the CPU back end, the device memory that this process has mapped.
int64_t device_bytes_in_use();

/// Calls that this process has made.
uint64_t yields();
inline uint64_t launches() { return controls()->count("launches"); }
uint64_t cuda_pointer_queries();

/// A communicator whose first use, while this lives, sees these parameters.
class Group {
public:
  explicit Group(const Parameters &parameters = {});
  /// Takes over `comm`.
  explicit Group(MPI_Comm comm, const Parameters &parameters = {});
  Group(const Group &) = delete;
  Group &operator=(const Group &) = delete;
  ~Group();

  /// Runs and checks the call, and checks its path if one is given.
  void expect(const Spec &spec, const std::string &expected_path = "") const;
  static void expect(Trial &trial, const std::string &expected_path = "");

  Ranks ranks;

private:
  Parameters before_;
};

/// Leaves the input to a slow kernel on the stream, which copies it from the result.
Region delay_input(Trial &trial, void *stream = nullptr);

bool has_threads();

/// Peers can map HIP's pools.
inline Memory unmappable() {
  return device().runtime().backend() == gpuccl::Backend::hip ? Memory::managed : Memory::pool;
}

inline Spec spec_of(gpuccl_kind kind, size_t count, Memory memory = Memory::device) {
  static thread_local uint64_t seed = 0;
  return {.kind = kind,
          .count = count,
          .seed = ++seed,
          .send = {allocator(memory)},
          .recv = {allocator(memory)}};
}

/// Adds what keeps the cost model from making schedules of Allreduce and Alltoall.
Parameters hand_fused(Parameters parameters);

/// The ways through the engine, and the parameters that lead device buffers there.
struct Way {
  std::string name;
  Parameters parameters;
  std::string path;
};
std::vector<Way> ways();

inline constexpr std::array<gpuccl_kind, 2> main_kinds{gpuccl_allreduce, gpuccl_alltoall};

#define NEEDS_FULL_SCALE()                                                                         \
  NEEDS(test_scale() >= 1, "its size is its point, and TEST_SCALE is below 1")

#define NEEDS(condition, why)                                                                      \
  if (!(condition)) {                                                                              \
    GTEST_SKIP() << (why);                                                                         \
  }
