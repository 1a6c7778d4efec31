#include "test/schedule/support.hpp"

#include "plan/schedule/buffers.hpp"

#include <fstream>
#include <numeric>

namespace gpuccl::planner {

topo::Plan plan_of(Wiring wiring, int gpus) {
  using namespace topo;
  Plan plan;
  plan.gpus = plan.nics = gpus;
  const auto over_new_link = [&](PathClass kind, LinkType type, double capacity) {
    plan.links.push_back({type, capacity});
    return topo::Path{kind, capacity, traits_of(type).latency_us, {int(plan.links.size()) - 1}};
  };
  const topo::Path shared = over_new_link(PathClass::host_bridge, LinkType::pcie, 10);
  plan.paths.assign(gpus, std::vector<topo::Path>(gpus));
  plan.to_nic = plan.from_nic = plan.paths;
  for (int from = 0; from < gpus; ++from) {
    const topo::Path out = over_new_link(PathClass::pcie_switch, LinkType::network, 25);
    const topo::Path in = over_new_link(PathClass::pcie_switch, LinkType::network, 25);
    plan.nics_of_gpu.push_back({from});
    for (int to = 0; to < gpus; ++to) {
      plan.to_nic[to][from] = out;
      plan.from_nic[to][from] = in;
      const bool adjacent = (from + 1) % gpus == to || (to + 1) % gpus == from;
      if (from != to) {
        plan.paths[from][to] = wiring == Wiring::mesh || adjacent
                                   ? over_new_link(PathClass::linked, LinkType::xgmi, 50)
                                   : shared;
      }
    }
  }
  plan.unrelayed_paths = plan.paths;
  for (int stride = 1; stride < std::max(gpus, 2); ++stride) {
    if (std::gcd(stride, gpus) == 1 &&
        (wiring == Wiring::mesh || stride == 1 || stride == gpus - 1)) {
      Channel ring{{}, 50, PathClass::linked};
      for (int step = 1; step <= gpus; ++step) {
        ring.gpus.push_back(step * stride % gpus);
      }
      ring.entry_nic = ring.exit_nic = ring.gpus.front();
      plan.rings.push_back(ring);
    }
  }
  plan.trees = plan.rings;
  plan.abilities = {false, true, wiring == Wiring::mesh};
  return plan;
}

Placement scattered(int ranks, int nodes, int gpus, std::mt19937 &random) {
  std::vector<Seat> seats(ranks);
  for (Seat &seat : seats) {
    seat = {static_cast<int>(random() % nodes) * 3 - 7, static_cast<int>(random() % gpus)};
  }
  return Placement(seats);
}

std::vector<Schedule> all_parts(const Method &method, const Task &task) {
  std::vector<Schedule> parts;
  for (int rank = 0; rank < task.placement.ranks(); ++rank) {
    if (std::optional<Schedule> part = generate(method, task, rank)) {
      parts.push_back(std::move(*part));
    }
  }
  return parts;
}

std::string describe(const Method &method, const Task &task) {
  return (testing::Message() << method.name << ' ' << name_of(task.kind)
                             << (task.in_place ? " in place, " : ", ") << task.placement.ranks()
                             << " ranks on " << task.placement.nodes() << " nodes, root "
                             << task.root << ", " << task.channels << " channels")
      .GetString();
}

std::string fixture(const std::string &name) {
  return GPUCCL_SOURCE_DIRECTORY "/test/schedule/fixtures/" + name;
}

std::string own_machine(const std::string &name) {
  return GPUCCL_SOURCE_DIRECTORY "/test/topo/machines/" + name;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TemporaryFolder::TemporaryFolder() : path_(testing::TempDir() + "gpuccl-XXXXXX") {
  EXPECT_NE(mkdtemp(path_.data()), nullptr);
}

std::string TemporaryFolder::write(const std::string &name, std::string_view text) const {
  std::string file = path_ + "/" + name;
  std::ofstream(file) << text;
  return file;
}

} // namespace gpuccl::planner
