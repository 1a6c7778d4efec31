// The two formats of topology file. Both readers keep every PCI device, and throw FileError.
#pragma once

#include "topo/machine.hpp"
#include "topo/xml.hpp"

#include <map>

namespace gpuccl::topo {

/// In place of a peer or a device: the CPU above the GPU.
constexpr int own_cpu = -3;

/// NCCL's and RCCL's <system>.
Machine read_nccl(const xml::Element &root);

/// hwloc's <topology>, in format 1, 2 or 3. hwloc's own loader names no line, asserts on some bad
/// files, and refuses formats newer than itself.
Machine read_hwloc(const xml::Element &root);
/// Adds the bonds of its xGMI and NVLink matrices. `device_of` takes an object's gp_index,
/// and gives none for one that is on no PCI device.
void read_hwloc_matrices(const xml::Element &root, const std::map<int64_t, int> &device_of,
                         Machine &machine);

/// For a GPU or NIC whose link has no known rate.
constexpr const char *unknown_pcie_note =
    "Where a device's PCIe link is not given, it is taken to be PCIe 3 x16.";
constexpr const char *unknown_port_note =
    "Where a NIC's speed is not given, it is taken to be that of its PCIe link.";
constexpr const char *slow_port_note =
    "Where nothing shows a NIC's speed, it is taken to be 10 Gb/s.";

/// The attribute as a normal bus id.
std::string bus_id_in(const xml::Element &element, std::string_view attribute);
/// Fails at the element that would be one too many.
void check_room(const xml::Element &element, size_t count, int most, std::string_view things);

} // namespace gpuccl::topo
