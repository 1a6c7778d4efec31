// The file of measured choices that overrides the cost model. docs/tuning.md has its format.
#pragma once

#include "plan/algorithms/choice.hpp"

#include <string>

namespace gpuccl::planner {

struct Tuned {
  /// From machine_fingerprint().
  std::string machine;
  gpuccl_kind kind = gpuccl_allreduce;
  int ranks = 1;
  /// Of one block. Both count.
  size_t least_bytes = 0;
  size_t most_bytes = SIZE_MAX;
  Choice choice;

  bool operator==(const Tuned &) const = default;
};

/// Equal where measurements carry over: the same model of GPU, links, and spread of the ranks.
std::string machine_fingerprint(const topo::Plan &plan, const Placement &placement,
                                std::string_view gpu_model);

/// The entries that were measured on such a machine with as many ranks, in their order of
/// precedence.
std::vector<Tuned> entries_for(std::span<const Tuned> entries, topo::Plan plan,
                               const Placement &placement, std::string_view gpu_model);

/// Throws a FileError.
std::vector<Tuned> read_tuning(const std::string &path);

/// Adds to the file, or makes it. Of what it held, only the sizes measured anew are replaced. The
/// file changes in one step, and writers take turns. Throws a FileError and leaves the file as it
/// was if it cannot be understood.
void write_tuning(const std::string &path, std::span<const Tuned> entries);

} // namespace gpuccl::planner
