// The types of link, and the classes of path that they form. Bandwidths are in GB/s, one way.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gpuccl::topo {

enum class LinkType : uint8_t { xgmi, nvlink, pcie, socket, network };

struct LinkTraits {
  std::string_view name;
  /// The share of the signalling rate that large transfers get.
  double efficiency;
  /// For a store to become visible, over a path whose slowest type this is.
  double latency_us;
};

constexpr LinkTraits traits_of(LinkType type) {
  constexpr std::array<LinkTraits, 5> traits{{{"xGMI", 0.72, 0.8},
                                              {"NVLink", 0.82, 0.6},
                                              {"PCIe", 0.77, 1.0},
                                              {"socket", 0.60, 1.5},
                                              {"network", 0.96, 2.7}}};
  return traits.at(static_cast<size_t>(type));
}

/// From best to worst.
enum class PathClass : uint8_t {
  self,
  /// One bundle of xGMI or NVLink, or NVLink through NVSwitches.
  linked,
  /// xGMI or NVLink through other GPUs.
  forwarded,
  pcie_switch,
  pcie_switches,
  host_bridge,
  sockets,
};

constexpr std::string_view name_of(PathClass kind) {
  constexpr std::array<std::string_view, 7> names{
      "self", "linked", "forwarded", "pcie-switch", "pcie-switches", "host-bridge", "sockets"};
  return names.at(static_cast<size_t>(kind));
}

} // namespace gpuccl::topo
