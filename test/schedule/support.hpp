// Machines, placements and files for the tests of schedules.
#pragma once

#include "plan/algorithms/method.hpp"
#include "test/public_data.hpp"

#include <filesystem>
#include <gmock/gmock.h>
#include <random>

namespace gpuccl::planner {

inline constexpr std::array scheduled_kinds{
    gpuccl_allgather, gpuccl_allreduce, gpuccl_alltoall,
    gpuccl_bcast,     gpuccl_exscan,    gpuccl_gather,
    gpuccl_reduce,    gpuccl_scan,      gpuccl_reduce_scatter_block,
    gpuccl_scatter};

constexpr size_t mib = size_t{1} << 20;

enum class Wiring {
  /// 50 GB/s between any two GPUs.
  mesh,
  /// 50 GB/s between neighbours. All other pairs share one link of 10.
  circle,
};

/// Made by hand, so that no search can change what a test expects. GPU g has NIC g, of 25 GB/s.
topo::Plan plan_of(Wiring wiring, int gpus);

/// Ranks in any order on up to `nodes` nodes, which get unequal numbers of them. GPUs are shared.
Placement scattered(int ranks, int nodes, int gpus, std::mt19937 &random);

/// Empty if the method declines.
std::vector<Schedule> all_parts(const Method &method, const Task &task);
std::string describe(const Method &method, const Task &task);

/// In test/schedule/fixtures.
std::string fixture(const std::string &name);
/// In test/topo/machines.
std::string own_machine(const std::string &name);
constexpr const char *no_real_data = "needs test/data, or a folder in GPUCCL_TEST_DATA";

/// With the first `from` replaced, which must be there.
std::string replaced(std::string text, std::string_view from, std::string_view to);

class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::string &path() const { return path_; }
  /// Returns the file's path.
  std::string write(const std::string &name, std::string_view text) const;

private:
  std::string path_;
};

/// What `action` throws, or "no error".
template <class Error, class Action> std::string error_of(Action action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

} // namespace gpuccl::planner
