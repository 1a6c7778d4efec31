// How ranks come to one plan. Each plans for its own node, and all gather each other's summaries.
#pragma once

#include "topo/plan.hpp"

#include <span>
#include <type_traits>

namespace gpuccl::topo {

/// How rings meet the network, from the least to the most that they ask of it.
enum class Pattern : uint8_t { one_node, same_nic, cross_nic };

/// Has no padding, so it can be sent and compared as bytes.
struct Summary {
  template <size_t Room> struct Channels {
    /// Of all together.
    float bandwidth = 0;
    uint8_t count = 0;
    /// How many of the first channels fit in `orders`.
    uint8_t listed = 0;
    PathClass kind = PathClass::self;
    /// Of the first link that they cross between GPUs.
    LinkType type = LinkType::pcie;
    std::array<uint8_t, Room> orders{};
  };
  /// The worst in each respect.
  struct Paths {
    float bandwidth = 0;
    float latency_us = 0;
  };

  /// Of the whole plan.
  uint64_t digest = 0;
  Channels<128> rings;
  Channels<64> trees;
  Paths between_gpus;
  Paths to_own_nics;
  uint8_t gpus = 0;
  uint8_t nics = 0;
  Pattern pattern = Pattern::one_node;
  PathClass gpu_path = PathClass::self;
  PathClass nic_path = PathClass::self;
  Abilities abilities;
};
static_assert(std::is_trivially_copyable_v<Summary> && sizeof(Summary) == 240);

Summary summarise(const Plan &plan);

/// The plan that stands for every node, equal on all ranks. `all` includes the summary of `own`.
/// Where all are alike, that is `own`. Otherwise it has the GPUs and orders of the largest node,
/// the slowest of them if there are several, and the worst links and abilities of any node.
Plan settle(const Plan &own, std::span<const Summary> all);

} // namespace gpuccl::topo
