// How a GPU is joined to the others, as far as this process can tell. Plain data, for sending.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace gpuccl {

using BusId = std::array<char, 24>;

struct Wiring {
  struct Neighbour {
    BusId bus_id;
    /// Not known if the process cannot see it.
    std::optional<bool> peer_access;
    /// By xGMI or NVLink.
    bool linked;
    uint8_t hops;
    /// Zero if they cannot be counted.
    uint8_t links;
  };

  /// As AMD's driver lists it. Unused ones have no hops.
  struct Xgmi {
    int16_t kfd_node;
    uint8_t hops;
    uint8_t links;
  };

  BusId bus_id{};
  /// Such as gfx942 or sm_90.
  std::array<char, 24> architecture{};
  /// NVLinks that lead to a switch, and to the CPU.
  int switch_links = 0;
  int cpu_links = 0;
  unsigned neighbour_count = 0;
  std::array<Neighbour, 64> neighbours{};
  /// Its number with AMD's driver, by which processes that cannot see it know it.
  int kfd_node = -1;
  std::array<Xgmi, 64> xgmi{};

  /// Adds it if it is new. Null if there is no room.
  Neighbour *neighbour(const BusId &id) {
    unsigned place = 0;
    while (place < neighbour_count && neighbours[place].bus_id != id) {
      ++place;
    }
    if (place == neighbours.size()) {
      return nullptr;
    }
    if (place == neighbour_count) {
      neighbours[neighbour_count++] = {id, std::nullopt, false, 1, 0};
    }
    return &neighbours[place];
  }
};

} // namespace gpuccl
