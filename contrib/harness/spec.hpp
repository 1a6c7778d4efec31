// Describes one collective call, for a Trial to make and check.
#pragma once

#include "contrib/harness/elements.hpp"
#include "contrib/harness/memory.hpp"
#include "plan/schedule/kinds.h"

namespace harness {

#define HARNESS_KIND_NAME(name) #name,
constexpr std::array<std::string_view, gpuccl_kinds> kind_names{
    GPUCCL_FOR_EACH_KIND(HARNESS_KIND_NAME) "reduce_local"};

enum class Form : uint8_t { blocking, nonblocking, persistent, enqueued };
constexpr std::array<std::string_view, 4> form_names{"blocking", "nonblocking", "persistent",
                                                     "enqueued"};

/// The datatype that lays the elements out. All but `dense` hold `group_elements` each.
enum class Layout : uint8_t { dense, contiguous, vector, subarray, shuffled };
constexpr size_t group_elements = 12;

/// One rank's choices for one buffer.
struct Side {
  Allocator allocate = allocator(Memory::device);
  /// From an aligned address, in bytes.
  size_t misalignment = 0;
  /// Reductions ignore it.
  Layout layout = Layout::dense;
};

/// All but the sides must be the same on every rank.
struct Spec {
  gpuccl_kind kind = gpuccl_allreduce;
  /// Elements in a block. With layouts, a multiple of `group_elements`.
  size_t count = 1;
  const Element *element = &element_named("float");
  Op op = Op::sum;
  Form form = Form::blocking;
  /// On an intercommunicator, a rank of the group that has the lowest world rank.
  int root = 0;
  /// Where the collective allows it.
  bool in_place = false;
  /// Where the collective allows it: blocks of 0 to 3 times the count, out of order, with gaps.
  bool uneven = false;
  bool extreme = false;
  uint64_t seed = 1;
  /// For an enqueued call, and this rank's own.
  void *stream = nullptr;
  Side send{};
  Side recv{};
};

constexpr bool reduces(gpuccl_kind kind) {
  return kind == gpuccl_allreduce || kind == gpuccl_reduce || kind == gpuccl_scan ||
         kind == gpuccl_exscan || kind == gpuccl_reduce_scatter ||
         kind == gpuccl_reduce_scatter_block || kind == gpuccl_reduce_local;
}

constexpr bool needs_topology(gpuccl_kind kind) {
  return kind_names.at(kind).starts_with("neighbor");
}
constexpr bool mixes_types(gpuccl_kind kind) { return kind_names.at(kind).ends_with('w'); }
constexpr bool has_displacements(gpuccl_kind kind) {
  return kind_names.at(kind).ends_with('v') || mixes_types(kind);
}

constexpr uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t value = (a + 0x9e3779b97f4a7c15U) * 0xd6e8feb86659fd93U + b;
  value = (value ^ value >> 32) * 0xd6e8feb86659fd93U;
  return value ^ value >> 29;
}

std::string describe(const Spec &spec);

} // namespace harness
