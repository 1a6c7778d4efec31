// The node as its ranks make it out, whichever GPUs each can see.
#include "plan/wiring_facts.hpp"
#include "test/topo/support.hpp"

#include <functional>

namespace {

/// What the driver writes for a link between two GPUs: its weight, and how many links there are.
using Weighing = std::function<std::pair<int, int>(int from, int to)>;

/// The PCI tree of the file with no link in it, which is all that hwloc gives.
Machine pci_tree(const std::string &name) {
  Machine machine = fixture(name);
  machine.bonds.clear();
  machine.bonds_counted = false;
  return machine;
}

std::string bus_id_of(const Machine &machine, int gpu) {
  return machine.devices[machine.gpus[gpu].device].id;
}

Wiring lone_gpu(const std::string &bus_id, const std::string &architecture) {
  Wiring wiring;
  bus_id.copy(wiring.bus_id.data(), wiring.bus_id.size() - 1);
  architecture.copy(wiring.architecture.data(), wiring.architecture.size() - 1);
  return wiring;
}

Plan plan_of(const Machine &tree, const std::vector<Wiring> &wirings, Backend backend) {
  const LocalMachine local = complete_machine(tree, facts_of(wirings, backend));
  Plan plan = plan_node(local.machine, local.gpus, false);
  expect_sound(plan, false);
  return plan;
}

class Kfd : public testing::Test {
protected:
  /// Node 0 is the CPU. In a cgroup, only `readable` can be read of the others.
  void write_nodes(const Scratch &folder, const Weighing &weigh, int readable) const {
    const auto write = [&](const std::string &name, const std::string &text) {
      static_cast<void>(folder.write(name + "/properties", text));
    };
    const auto line = [](const std::string &name, int64_t value) {
      return name + " " + std::to_string(value) + "\n";
    };
    write("0", line("cpu_cores_count", 96) + line("simd_count", 0));
    for (int gpu = 0; gpu < 8 * parts_; ++gpu) {
      const std::string node = std::to_string(gpu + 1);
      if (readable != none && gpu != readable) {
        write(node, "");
        continue;
      }
      const int bus = std::stoi(bus_id_of(tree_, gpu / parts_).substr(5), nullptr, 16);
      write(node, line("cpu_cores_count", 0) + line("simd_count", 1216) +
                      line("location_id", bus << 8 | gpu % parts_) + line("domain", 0) +
                      "hive_id 15128641893422784935\n");
      write(node + "/io_links/0", line("type", 11) + line("node_to", 0) + line("weight", 15));
      for (int peer = 0, index = 1; peer < 8 * parts_; ++peer) {
        if (const auto [weight, links] = weigh(gpu, peer); peer != gpu) {
          write(node + "/io_links/" + std::to_string(index++),
                line("type", weight == 40 ? 2 : 11) + line("node_to", peer + 1) +
                    line("weight", weight) + line("min_bandwidth", links > 0 ? 50000 : 0) +
                    line("max_bandwidth", 50000 * links));
        }
      }
    }
  }

  /// Of ranks that each see one GPU. It must not matter whether they can read the others' nodes.
  Plan plan_for(const std::vector<int> &gpus, const std::string &architecture,
                const Weighing &weigh) const {
    const Scratch open;
    write_nodes(open, weigh, none);
    std::vector<Wiring> by_variable;
    std::vector<Wiring> by_cgroup;
    for (const int gpu : gpus) {
      std::string id = bus_id_of(tree_, gpu / parts_);
      id.back() = static_cast<char>('0' + gpu % parts_);
      const Scratch closed;
      write_nodes(closed, weigh, gpu);
      by_variable.push_back(with_kfd_links(lone_gpu(id, architecture), open.path));
      by_cgroup.push_back(with_kfd_links(lone_gpu(id, architecture), closed.path));
    }
    Plan plan = plan_of(tree_, by_cgroup, Backend::hip);
    EXPECT_TRUE(plan == plan_of(tree_, by_variable, Backend::hip));
    return plan;
  }

  Machine tree_ = pci_tree("8xmi300x");
  int parts_ = 1;
  const std::vector<int> all_{0, 1, 2, 3, 4, 5, 6, 7};
};

TEST_F(Kfd, GivesRanksThatSeeOneGpuThePlanOfThoseThatSeeAll) {
  std::vector<Wiring> seeing_all;
  for (const int gpu : all_) {
    Wiring &wiring = seeing_all.emplace_back(lone_gpu(bus_id_of(tree_, gpu), "gfx942"));
    for (const int peer : all_) {
      const BusId id = lone_gpu(bus_id_of(tree_, peer), "").bus_id;
      *wiring.neighbour(id) = {id, true, true, 1, 0};
    }
  }
  // A virtual machine's driver counts no links, and weighs them as between partitions.
  for (const auto &link : {std::pair{15, 1}, {41, 0}}) {
    const Plan plan = plan_for(all_, "gfx942", [&](int, int) { return link; });
    EXPECT_TRUE(plan == plan_of(tree_, seeing_all, Backend::hip));
    EXPECT_NEAR(total(plan.rings), total(plan_node(fixture("8xmi300x"), false).rings), 1e-6);
  }
}

TEST_F(Kfd, CountsLinksAndHops) {
  // A circle, in which the dies of a package have four links.
  const auto circle = [](int from, int to) {
    const int hops = std::min((from - to + 8) % 8, (to - from + 8) % 8);
    return std::pair(15 * hops, hops > 1 ? 0 : from / 2 == to / 2 ? 4 : 1);
  };
  const Plan plan = plan_for(all_, "gfx90a", circle);
  EXPECT_DOUBLE_EQ(plan.path(0, 1).bandwidth, 4 * plan.path(1, 2).bandwidth);
  EXPECT_EQ(plan.path(0, 3).links.size(), 3);
  // The GPUs between these are another job's.
  EXPECT_EQ(plan_for({0, 3}, "gfx90a", circle).path(0, 1).kind, PathClass::forwarded);
}

TEST_F(Kfd, TakesNoOtherLinkForXgmi) {
  const Plan plan = plan_for({0, 1}, "gfx90a", [](int, int) { return std::pair(40, 0); });
  EXPECT_GT(plan.path(0, 1).kind, PathClass::forwarded);
  EXPECT_FALSE(read_kfd_node("0000:11:00.0", "/none"));
}

TEST_F(Kfd, LetsPartitionsShareTheirGpusLinks) {
  parts_ = 8;
  std::vector<int> gpus;
  for (int gpu = 0; gpu < 64; gpu += gpu % 8 == 0 ? 3 : 5) {
    gpus.push_back(gpu);
  }
  const Plan plan = plan_for(gpus, "gfx942", [](int from, int to) {
    return from / 8 == to / 8 ? std::pair(13, 1) : std::pair(41, 0);
  });
  EXPECT_TRUE(plan.abilities.full_mesh);
  EXPECT_NEAR(total(plan.rings), total(plan_node(fixture("8xmi300x"), false).rings), 1e-6);
}

TEST(Nvml, GivesRanksThatSeeOneGpuThePlanOfTheMachinesFile) {
  for (const std::string name : {"dgx1", "8xh100"}) {
    const Machine whole = fixture(name);
    std::vector<Wiring> wirings(8);
    for (int gpu = 0; gpu < 8; ++gpu) {
      wirings[gpu] = lone_gpu(bus_id_of(whole, gpu), whole.gpus[gpu].architecture);
    }
    // NVML names the far end of each link, even where that is hidden.
    const auto count = [&](int gpu, int peer, int links) {
      Wiring::Neighbour &neighbour = *wirings[gpu].neighbour(wirings[peer].bus_id);
      neighbour.linked = true;
      neighbour.links = static_cast<uint8_t>(links);
    };
    for (const Bond &bond : whole.bonds) {
      if (bond.peer == Bond::nvswitch) {
        wirings[bond.gpu].switch_links = bond.count;
      } else {
        count(bond.gpu, bond.peer, bond.count);
        count(bond.peer, bond.gpu, bond.count);
      }
    }
    EXPECT_TRUE(plan_of(pci_tree(name), wirings, Backend::cuda) == plan_node(whole, false)) << name;
  }
}

} // namespace
