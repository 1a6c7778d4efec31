// One node's hardware: a PCI tree under each CPU, and the xGMI or NVLink bonds beside the trees.
// Rates are in GB/s one way, as signalled, before any efficiency.
#pragma once

#include "topo/plan.hpp"

#include <set>
#include <string>

namespace gpuccl::topo {

constexpr int most_gpus = 64;
constexpr int most_nics = 64;
constexpr int most_cpus = 64;

/// PCIe 3 with 16 lanes.
constexpr double usual_pcie_rate = 15.75;
/// 10 Gb/s, for a NIC of which nothing is known.
constexpr double usual_port_rate = 1.25;

/// A `cpu` is a NUMA domain. An `adapter` has the ports of one network card.
enum class DeviceKind : uint8_t { cpu, pcie_switch, gpu, adapter, other };

struct Device {
  DeviceKind kind = DeviceKind::other;
  /// The PCI bus id, or a CPU's NUMA number.
  std::string id;
  /// None for a CPU.
  int parent = none;
  double uplink_rate = usual_pcie_rate;
  LinkType uplink_type = LinkType::pcie;
};

/// Partitions share a device, and the bonds of the first of them.
struct Gpu {
  int device = none;
  /// Such as gfx942 or sm_90. Empty if unknown.
  std::string architecture{};
  /// Equal for the dies of one package. Empty if unknown.
  std::string package{};
};

/// One port.
struct Nic {
  int device = none;
  std::string name;
  double rate = 0;
  /// It reaches GPU memory without a copy through the host.
  bool gpu_direct = true;
};

/// Parallel links between two GPUs, or from a GPU to the NVSwitches, which count as one switch.
struct Bond {
  static constexpr int nvswitch = -2;

  int gpu = none;
  int peer = none;
  LinkType type = LinkType::xgmi;
  int count = 1;
  /// Of one link.
  double rate = 0;
  /// The pair's share of links whose wiring is not known. Its traffic may cross other GPUs.
  bool doubtful = false;
};

struct Machine {
  std::vector<Device> devices;
  std::vector<Gpu> gpus;
  std::vector<Nic> nics;
  std::vector<Bond> bonds;
  /// The source counted the links of every bond, so the GPU runtime has nothing to add.
  bool bonds_counted = false;
  /// From and to, for the pairs that the GPU runtime was asked about.
  std::set<std::pair<int, int>> peer_access, no_peer_access;
  /// What was assumed or left out, for the user.
  std::vector<std::string> notes;

  /// Returns its index.
  int add(Device device);
  /// The CPU with that NUMA number, added if it is new.
  int cpu(const std::string &id);
  /// Among the PCI devices. None if it is not there.
  [[nodiscard]] int find(std::string_view bus_id) const;
  /// The first, if it has partitions.
  [[nodiscard]] int gpu_on(int device) const;
  [[nodiscard]] bool is_partition(int gpu) const;
  /// Makes NVLink or xGMI the GPU's way to its CPU, in place of PCIe, unless PCIe is its way to a
  /// NIC on its switch.
  void bond_to_cpu(int gpu, double rate, LinkType type);
  void note(const std::string &text);
};

/// In the form 0000:c1:00.0, from any case and any width of domain. Empty if it is no bus id.
std::string normal_bus_id(std::string_view text);

/// The bus id of its function 0.
std::string card_of(std::string bus_id);

/// Keeps the fast NICs, or assumes one, and removes the devices that no path needs.
void prune(Machine &machine);

} // namespace gpuccl::topo
