#include "topo/kfd.hpp"

#include "topo/machine.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

namespace gpuccl::topo {
namespace {

using Properties = std::map<std::string, uint64_t>;

/// Those of each numbered folder within. One that cannot be read has none.
std::map<int, Properties> properties_within(const std::filesystem::path &folder) {
  std::map<int, Properties> all;
  std::error_code error;
  for (const auto &entry : std::filesystem::directory_iterator(folder, error)) {
    Properties &properties = all[std::atoi(entry.path().filename().c_str())];
    std::ifstream file(entry.path() / "properties");
    for (std::string name; file >> name;) {
      file >> properties[name];
    }
  }
  return all;
}

/// A partition's number is in the bits of the PCI function, or above the sixteen of the address.
std::string card_in(Properties &node) {
  std::ostringstream id;
  id << std::hex << node["domain"] << ':' << (node["location_id"] >> 8 & 0xff) << ':'
     << (node["location_id"] >> 3 & 0x1f) << ".0";
  return normal_bus_id(id.str());
}

int hops_of(uint64_t weight) {
  constexpr uint64_t of_a_hop = 15;
  // A partition adds 13 at each end, for the way within its package.
  constexpr uint64_t between_partitions = of_a_hop + 13 + 13;
  return weight == between_partitions
             ? 1
             : static_cast<int>(std::clamp<uint64_t>(weight / of_a_hop, 1, 64));
}

std::vector<KfdLink> xgmi_in(const std::filesystem::path &folder,
                             std::map<int, Properties> &nodes) {
  constexpr uint64_t xgmi = 11;
  std::vector<KfdLink> found;
  for (auto &[index, link] : properties_within(folder / "io_links")) {
    const auto node = static_cast<int>(link["node_to"]);
    // The least bandwidth is that of one link, and the most that of all.
    const uint64_t links =
        link["min_bandwidth"] > 0 ? link["max_bandwidth"] / link["min_bandwidth"] : 0;
    if (link["type"] == xgmi && nodes[node]["cpu_cores_count"] == 0) {
      found.push_back(
          {node, hops_of(link["weight"]), static_cast<int>(std::min<uint64_t>(links, 64))});
    }
  }
  return found;
}

} // namespace

std::optional<KfdNode> read_kfd_node(std::string_view bus_id, const std::filesystem::path &nodes) {
  const std::string card = card_of(normal_bus_id(bus_id));
  std::map<int, Properties> all = properties_within(nodes);
  for (auto &[number, node] : all) {
    if (node["simd_count"] > 0 && card_in(node) == card) {
      return KfdNode{number, xgmi_in(nodes / std::to_string(number), all)};
    }
  }
  return std::nullopt;
}

} // namespace gpuccl::topo
