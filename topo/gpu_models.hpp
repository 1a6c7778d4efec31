// What a GPU's architecture says of its links. Nothing here describes how a machine is wired.
#pragma once

#include "topo/links.hpp"

namespace gpuccl::topo {

constexpr unsigned amd_vendor = 0x1002;
constexpr unsigned nvidia_vendor = 0x10de;

struct GpuModel {
  /// As the compilers spell it.
  std::string_view architecture;
  /// Of one link.
  double rate;
  /// The most links that one GPU has to others, and the most GPUs that they can lead to.
  int ports;
  int most_peers;
};

/// An architecture that is not known gets middling figures for that type of link.
GpuModel gpu_model(std::string_view architecture, LinkType type);

/// Empty for a PCI device that is not known to have xGMI or NVLink.
std::string_view architecture_of(unsigned vendor, unsigned device);

/// The rate between a GPU and the Grace CPU on its board. 0 for other GPUs.
double c2c_rate_of(unsigned vendor, unsigned device);

} // namespace gpuccl::topo
