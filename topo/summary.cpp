#include "topo/agreement.hpp"

#include <algorithm>
#include <string>

namespace gpuccl::topo {
namespace {

class Digest {
public:
  explicit Digest(const Plan &plan) {
    add(plan.gpus, plan.nics, plan.ring_bound, plan.abilities);
    for (const Link &link : plan.links) {
      add(link.type, link.capacity);
    }
    for (const auto *channels : {&plan.rings, &plan.trees}) {
      for (const Channel &channel : *channels) {
        add(channel.gpus, channel.bandwidth, channel.kind, channel.entry_nic, channel.exit_nic);
      }
    }
    for (const auto *table : {&plan.paths, &plan.unrelayed_paths, &plan.to_nic, &plan.from_nic}) {
      for (const std::vector<Path> &row : *table) {
        for (const Path &path : row) {
          add(path.kind, path.bandwidth, path.latency_us, path.links, path.relay, path.peer_writes);
        }
      }
    }
    for (const std::vector<int> &nics : plan.nics_of_gpu) {
      add(nics);
    }
  }

  [[nodiscard]] uint64_t value() const { return std::hash<std::string>{}(bytes_); }

private:
  template <class... Values> void add(const Values &...values) { (add_one(values), ...); }
  template <class Value> void add_one(const Value &value) {
    bytes_.append(reinterpret_cast<const char *>(&value), sizeof value);
  }
  void add_one(const std::vector<int> &values) {
    add_one(values.size());
    bytes_.append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(int));
  }

  std::string bytes_;
};

template <size_t Room>
void list_channels(const Plan &plan, const std::vector<Channel> &channels,
                   Summary::Channels<Room> &summary) {
  summary.count = static_cast<uint8_t>(channels.size());
  if (const std::vector<int> &order = channels.front().gpus; order.size() > 1) {
    summary.type = plan.links[plan.unrelayed(order[0], order[1]).links.front()].type;
  }
  for (const Channel &channel : channels) {
    summary.bandwidth += static_cast<float>(channel.bandwidth);
    summary.kind = std::max(summary.kind, channel.kind);
    if ((summary.listed + 1) * channel.gpus.size() <= Room) {
      std::ranges::copy(channel.gpus, &summary.orders.at(summary.listed++ * channel.gpus.size()));
    }
  }
}

void include(const Path &path, Summary::Paths &paths, PathClass &kind) {
  if (path.kind != PathClass::self) {
    const auto bandwidth = static_cast<float>(path.bandwidth);
    paths.bandwidth = paths.bandwidth > 0 ? std::min(paths.bandwidth, bandwidth) : bandwidth;
    paths.latency_us = std::max(paths.latency_us, static_cast<float>(path.latency_us));
    kind = std::max(kind, path.kind);
  }
}

} // namespace

Summary summarise(const Plan &plan) {
  Summary summary;
  summary.digest = Digest(plan).value();
  summary.gpus = static_cast<uint8_t>(plan.gpus);
  summary.nics = static_cast<uint8_t>(plan.nics);
  summary.abilities = plan.abilities;
  list_channels(plan, plan.rings, summary.rings);
  list_channels(plan, plan.trees, summary.trees);
  for (const Channel &ring : plan.rings) {
    if (ring.entry_nic != none) {
      summary.pattern =
          std::max(summary.pattern,
                   ring.entry_nic == ring.exit_nic ? Pattern::same_nic : Pattern::cross_nic);
    }
  }
  for (int gpu = 0; gpu < plan.gpus; ++gpu) {
    for (const Path &path : plan.unrelayed_paths[gpu]) {
      include(path, summary.between_gpus, summary.gpu_path);
    }
    for (const int nic : plan.nics_of_gpu[gpu]) {
      include(plan.to_nic[gpu][nic], summary.to_own_nics, summary.nic_path);
    }
  }
  return summary;
}

} // namespace gpuccl::topo
