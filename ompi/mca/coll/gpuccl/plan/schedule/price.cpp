#include "plan/schedule/price.hpp"

#include "plan/schedule/schedule_layout.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace gpuccl::planner {
namespace {

constexpr double bytes_per_us_in_gbps = 1000;

// Measured on one H200: a blocking call's floor, and what each rank of the node adds to it.
constexpr double direct_start_us = 9.7;
constexpr double executor_start_us = 13;
constexpr double us_per_local_rank = 0.3;
/// Read plus written.
constexpr double memory_gbps = 4000;
/// The arena adds a copy in and a copy out.
constexpr double arena_passes = 3;
/// A long call through the all-pairs kernel's slots, over one in the executor.
constexpr double all_pairs_slowdown = 1.25;
/// Without MPS, each further process with a kernel on a GPU costs a switch.
constexpr double context_switch_us = 140;

/// More lanes than this take turns.
constexpr double resident_lanes = 128;
/// So that of two equal ways, the one that leaves more of the GPU free wins.
constexpr double us_per_lane = 0.02;
constexpr double us_per_step = 0.3;
/// To send one and to receive one. Between what an RDMA NIC and what TCP takes.
constexpr double us_per_network_message = 3;
/// From a kernel to its proxy, and from the far proxy to its kernel.
constexpr double proxy_hop_us = 10;
constexpr double slice_bytes = 128 * 1024;

struct ProtocolTraits {
  /// Beyond the path's own latency.
  double hop_us;
  /// The share of the bytes on a link that are data.
  double payload;
  double lane_gbps;
};

/// Fitted to a ring Allreduce of 2 to 8 ranks on one H200, under MPS.
constexpr ProtocolTraits traits_of(Protocol protocol) {
  constexpr std::array<ProtocolTraits, 3> traits{
      {{1.4, 1, 18}, {0.3, 0.5, 7.5}, {1.1, 120.0 / 128, 13}}};
  return traits.at(static_cast<size_t>(protocol));
}

} // namespace

void Load::include(const topo::Plan &plan, const Traffic &traffic) {
  std::vector<double> blocks_on(plan.links.size());
  const auto cross = [&](const topo::Path &path, double blocks, double &latency_us) {
    latency_us = std::max(latency_us, path.latency_us);
    for (const int link : path.links) {
      blocks_on[link] += blocks;
    }
  };
  for (const Flow &flow : traffic.flows()) {
    if (flow.from != Flow::network && flow.to != Flow::network) {
      cross(plan.unrelayed(flow.from, flow.to), flow.blocks, local_latency_us);
      continue;
    }
    const bool leaves = flow.to == Flow::network;
    const int gpu = leaves ? flow.from : flow.to;
    const std::span<const int> nics = plan.nics_of_gpu[gpu];
    for (const int nic : nics) {
      cross((leaves ? plan.to_nic : plan.from_nic)[gpu][nic], flow.blocks / nics.size(),
            network_latency_us);
    }
  }
  for (size_t link = 0; link < blocks_on.size(); ++link) {
    us_per_byte =
        std::max(us_per_byte, blocks_on[link] / plan.links[link].capacity / bytes_per_us_in_gbps);
  }
}

size_t longest_message(const Effort &effort, const Placement &placement) {
  const uint32_t room = placement.most_on_a_node() > 1 ? most_network_room : UINT32_MAX;
  return effort.count * ScheduleLayout::longest_slice(effort.bounds(), network_slots(room));
}

Price price_of_schedule(const Effort &effort, const Load &load, const Placement &placement,
                        Protocol protocol) {
  const ProtocolTraits traits = traits_of(protocol);
  const int sharers = placement.most_on_a_gpu();
  const double turns = std::max(1.0, 1.0 * effort.lanes * sharers / resident_lanes);
  const double lane_blocks = effort.steps * effort.step_blocks;
  const double network_hop_us = load.network_latency_us + proxy_hop_us;
  const double message_bytes =
      placement.nodes() > 1 ? static_cast<double>(longest_message(effort, placement)) : slice_bytes;
  // A rank's own messages follow one another, and so do those of a chain of hops.
  const int messages_in_a_row = std::max(effort.network_messages, effort.network_hops);
  Price price;
  price.start_us =
      executor_start_us + us_per_local_rank * placement.most_on_a_node() +
      us_per_lane * effort.lanes + us_per_step * effort.steps * turns +
      traits.hop_us * effort.hops + load.local_latency_us * (effort.hops - effort.network_hops) +
      network_hop_us * effort.network_hops + us_per_network_message * messages_in_a_row;
  // A message of many blocks has short slices, and each takes a lane at least a step's time.
  const double slice = placement.nodes() > 1 ? message_bytes / effort.count : slice_bytes;
  const double lane_gbps = std::min(traits.lane_gbps, slice / us_per_step / bytes_per_us_in_gbps);
  const double lane_us_per_byte = turns * lane_blocks / lane_gbps / bytes_per_us_in_gbps;
  price.us_per_byte = std::max(load.us_per_byte / traits.payload, lane_us_per_byte);
  if (placement.nodes() > 1) {
    const double slices_per_byte = effort.step_blocks / message_bytes;
    const double host_us_per_byte =
        us_per_network_message * effort.network_messages * slices_per_byte;
    const double wait_us_per_byte =
        load.us_per_byte / std::max(effort.network_messages, 1) + network_hop_us * slices_per_byte;
    // Lanes that are only just quick enough leave the link idle now and then.
    price.us_per_byte = std::hypot(std::max(load.us_per_byte, host_us_per_byte),
                                   lane_us_per_byte + effort.waits * wait_us_per_byte);
  }
  if (sharers > 1) {
    // A kernel gives up the GPU at each hop, and whenever its slots are full.
    price.start_us += context_switch_us * (sharers - 1 + effort.hops);
    price.us_per_byte +=
        context_switch_us * sharers * lane_blocks / (messages_in_flight * slice_bytes);
  }
  // Hops beyond a lane's own steps are spent waiting for the first slice. Those that carry one
  // piece of a message take only its share.
  const int pieces = effort.linked_count > 0 ? effort.count / effort.linked_count : 1;
  const int depth = std::max(effort.hops / pieces, effort.network_hops);
  price.fill_us_per_byte = std::max(0, depth + 1 - effort.steps) * price.us_per_byte / effort.steps;
  price.fill_bytes = message_bytes / effort.step_blocks;
  return price;
}

Price price_of_servers(const Effort &effort, const Load &load, const Placement &placement,
                       bool mapped) {
  const double memory_us_per_byte = effort.served_blocks / memory_gbps / bytes_per_us_in_gbps;
  Price price;
  price.start_us = us_per_local_rank * placement.ranks() + load.local_latency_us * effort.hops;
  price.us_per_byte = std::max(load.us_per_byte, memory_us_per_byte * (mapped ? 1 : arena_passes));
  if (mapped) {
    price.start_us += direct_start_us;
  } else if (placement.most_on_a_gpu() == 1) {
    price.start_us += direct_start_us;
    price.us_per_byte *= all_pairs_slowdown;
  } else {
    price.start_us += 2 * arena_round_us;
    price.us_per_byte += arena_round_us / arena_round_bytes * effort.step_blocks;
  }
  return price;
}

} // namespace gpuccl::planner
