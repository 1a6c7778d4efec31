#include "topo/gpu_models.hpp"
#include "topo/readers.hpp"

#include <algorithm>
#include <charconv>
#include <climits>

namespace gpuccl::topo {
namespace {

using xml::Element;

constexpr int most_links = 64;

/// The top 16 bits: class and subclass.
int pci_class(const Element &element, std::string_view attribute) {
  return static_cast<int>(element.integer_or(attribute, 0, 0xffffff, 0) >> 8);
}

bool is_gpu_class(int pci_class) { return pci_class >> 8 == 0x03 || pci_class == 0x1200; }

/// Virtual machines leave the speed empty or "Unknown", and the width 0.
bool has_speed(const Element &pci) {
  return pci.find("link_speed").value_or("").find_first_of("0123456789") == 0;
}

double pcie_rate(const Element &pci) {
  const std::string_view speed = pci.find("link_speed").value_or("");
  double transfers = 8;
  std::from_chars(speed.begin(), speed.end(), transfers);
  if (!(transfers >= 1 && transfers <= 1024)) {
    pci.fail("<pci> has link_speed=" + xml::quoted(speed) + ", which is not from 1 to 1024 GT/s");
  }
  const int64_t lanes = pci.integer_or("link_width", 0, 255, 0);
  const double coding = transfers < 8 ? 8.0 / 10 : 128.0 / 130;
  return transfers * coding * static_cast<double>(lanes == 0 || lanes == 255 ? 16 : lanes) / 8;
}

/// A skeleton's <pci> stands for its own <gpu>.
std::string architecture_in(const Element &gpu, const Element &pci) {
  const std::string gcn(gpu.find("gcn").value_or(""));
  if (!gcn.empty()) {
    return gcn == "910" ? "gfx90a" : gcn.starts_with("gfx") ? gcn : "gfx" + gcn;
  }
  const int64_t sm = gpu.integer_or("sm", 0, 9999, 0);
  return sm != 0 ? "sm_" + std::to_string(sm)
                 : std::string(architecture_of(pci.integer_or("vendor", 0, 0xffff, 0),
                                               pci.integer_or("device", 0, 0xffff, 0)));
}

/// Equal for the partitions of one GPU. AMD gives each a PCI function of its own.
std::string key_of(const std::string &bus_id, const std::string &architecture) {
  return architecture.starts_with("gfx94") || architecture.starts_with("gfx95") ? card_of(bus_id)
                                                                                : bus_id;
}

int gpus_within(const Element &element) {
  int gpus = element.name == "gpu" ? 1 : 0;
  for (const Element &child : element.children) {
    gpus += gpus_within(child);
  }
  return gpus;
}

/// Where NVLink joins hosts, NCCL dumps them all. This takes the first of those with the most GPUs.
std::vector<const Element *> cpus_of_one_host(const Element &root, Machine &machine) {
  std::vector<const Element *> cpus;
  std::map<std::string_view, int> gpus_of;
  for (const Element &cpu : root.children) {
    if (cpu.name == "pci" || cpu.name == "gpu" || cpu.name == "nic") {
      cpu.fail("<" + cpu.name + "> is outside any <cpu>");
    } else if (cpu.name == "cpu") {
      cpus.push_back(&cpu);
    }
    if (const auto host = cpu.find("host_hash")) {
      gpus_of[*host] += gpus_within(cpu);
    }
  }
  if (cpus.empty()) {
    root.fail("<system> has no <cpu>");
  }
  if (gpus_of.size() > 1) {
    const Element *chosen = std::ranges::max(cpus, {}, [&](const Element *cpu) {
      return cpu->find("host_hash") ? gpus_of[cpu->text("host_hash")] : -1;
    });
    const std::string_view host = chosen->text("host_hash");
    std::erase_if(
        cpus, [&](const Element *cpu) { return cpu->find("host_hash").value_or(host) != host; });
    machine.note("The file has " + std::to_string(gpus_of.size()) + " hosts. That of line " +
                 std::to_string(chosen->line) +
                 " stands for all, and only NICs are taken to join them.");
  }
  return cpus;
}

class NcclReader {
public:
  Machine read(const Element &root) {
    static_cast<void>(root.integer_or("version", 1, 2, 1));
    size_t cpus = 0;
    for (const Element *cpu : cpus_of_one_host(root, machine_)) {
      check_room(*cpu, cpus++, most_cpus, "CPUs");
      read_children(*cpu, machine_.cpu(std::to_string(cpu->integer_or("numaid", -1, INT_MAX, 0))));
    }
    complete_skeleton();
    add_interface();
    add_gpus();
    return std::move(machine_);
  }

private:
  struct Placed {
    const Element *element;
    /// The <pci> or <cpu> that it is in, or else itself.
    const Element *holder;
    int device;
  };

  void read_children(const Element &element, int device) {
    for (const Element &child : element.children) {
      if (child.name == "pci") {
        if (element.name != "cpu") {
          become(child, device, DeviceKind::pcie_switch);
        }
        const int added =
            machine_.add({DeviceKind::other, bus_id_in(child, "busid"), device, pcie_rate(child)});
        read_children(child, added);
        if (machine_.devices[added].kind == DeviceKind::other) {
          bare_.push_back({&child, &child, added});
        }
      } else if (child.name == "gpu") {
        become(child, device, DeviceKind::gpu);
        gpus_.push_back({&child, &element, device});
      } else if (child.name == "nic") {
        read_nic({&child, &element, device});
      }
    }
  }

  void become(const Element &cause, int device, DeviceKind kind) {
    DeviceKind &now = machine_.devices[device].kind;
    if (now != DeviceKind::other && now != kind) {
      cause.fail(now == DeviceKind::cpu
                     ? "<gpu> is outside any <pci>"
                     : "<" + cause.name + "> is in a <pci> that is already another device");
    }
    now = kind;
  }

  void read_nic(Placed nic) {
    const bool on_cpu = nic.holder->name == "cpu";
    // NCCL hangs ports that it has merged on their common switch.
    if (on_cpu || std::ranges::count(nic.holder->children, "pci", &Element::name) > 0) {
      nic.device = machine_.add({DeviceKind::other, "", nic.device});
      machine_.devices.back().uplink_rate = on_cpu ? usual_pcie_rate : pcie_rate(*nic.holder);
    }
    for (const Element &net : nic.element->children) {
      // A port is listed again for each plug-in, and one without a PCI device under each CPU.
      if (net.name != "net" || net.find("net") == "0" ||
          (net.find("name") && !port_names_.insert(net.text("name")).second)) {
        continue;
      }
      if (on_cpu && net.find("port").value_or("0") == "0" && net.find("gdr") != "1") {
        interfaces_.push_back({&net, nic.holder, nic.device});
      } else {
        add_port({&net, nic.holder, nic.device});
      }
    }
  }

  /// What a file leaves to be detected is taken from the PCI device.
  void add_port(const Placed &port) {
    const auto &[net, holder, device] = port;
    become(*net, device, DeviceKind::adapter);
    const bool on_pci = holder->name == "pci";
    // Drivers that do not know the speed give 0 or -1.
    double rate = static_cast<double>(net->integer_or("speed", -1, INT_MAX, 0)) / 8000;
    if (on_pci && net->find("speed").value_or("").empty()) {
      rate = machine_.devices[device].uplink_rate;
      machine_.note(unknown_port_note);
    } else if (rate <= 0) {
      rate = usual_port_rate;
      machine_.note(slow_port_note);
    }
    if (!has_speed(*holder) && rate >= usual_pcie_rate) {
      machine_.note(unknown_pcie_note);
    }
    if (on_pci && !net->find("gdr")) {
      machine_.note("Where the file does not say, NICs are taken to reach GPU memory.");
    }
    const std::string unnamed =
        net == holder ? "nic" + std::to_string(machine_.nics.size()) : "net";
    machine_.nics.push_back({device, std::string(net->find("name").value_or(unnamed)), rate,
                             net->integer_or("gdr", 0, 1, on_pci ? 1 : 0) == 1});
  }

  /// Socket interfaces with no PCI device are virtual, and add nothing to the real ports.
  void add_interface() {
    const bool needed = machine_.nics.empty() && !interfaces_.empty();
    if (needed) {
      add_port(std::ranges::max(interfaces_, {}, [](const Placed &port) {
        return port.element->integer_or("speed", -1, INT_MAX, 0);
      }));
    }
    if (interfaces_.size() > (needed ? 1 : 0)) {
      machine_.note("Network interfaces with no PCI device are taken to be virtual, and count as "
                    "one at most.");
    }
  }

  /// Where a file describes no GPU, or no NIC, the class of each <pci> tells which it is.
  void complete_skeleton() {
    std::ranges::stable_sort(bare_, {},
                             [&](const Placed &pci) { return machine_.devices[pci.device].id; });
    const bool lacks_gpus = gpus_.empty();
    const bool lacks_nics = machine_.nics.empty();
    for (const Placed &pci : bare_) {
      const int its_class = pci_class(*pci.element, "class");
      if (is_gpu_class(its_class) && lacks_gpus) {
        machine_.devices[pci.device].kind = DeviceKind::gpu;
        gpus_.push_back(pci);
      } else if (is_gpu_class(its_class)) {
        machine_.note("GPUs that have no <gpu> are left out, since others have one.");
      } else if (its_class >> 8 == 0x02 && lacks_nics) {
        add_port(pci);
      }
    }
  }

  /// False if its links are those of an earlier one: a partition, or the same GPU.
  bool add_gpu(const Placed &gpu) {
    const std::string &id = machine_.devices[gpu.device].id;
    const std::string architecture = architecture_in(*gpu.element, *gpu.holder);
    const auto [first, is_new] = gpu_at_.emplace(key_of(id, architecture), machine_.gpus.size());
    const int device = is_new ? gpu.device : machine_.gpus[first->second].device;
    if (holder_at_.emplace(id, gpu.device).first->second != gpu.device) {
      gpu.element->fail("two GPUs have the bus id " + id);
    }
    if (!parts_.emplace(id, gpu.element->find("dev"), gpu.element->find("mlopart")).second) {
      machine_.note("A GPU that is listed for several ranks counts once.");
      return false;
    }
    check_room(*gpu.element, machine_.gpus.size(), most_gpus, "GPUs");
    if (!has_speed(*gpu.holder)) {
      machine_.note(unknown_pcie_note);
    }
    machine_.gpus.push_back({device, architecture});
    return is_new;
  }

  void add_gpus() {
    // Where each rank saw one GPU, all have dev 0.
    std::ranges::stable_sort(gpus_, {}, [](const Placed &gpu) {
      return std::pair(gpu.element->integer_or("dev", 0, INT_MAX, INT_MAX),
                       gpu.element->integer_or("rank", -1, INT_MAX, 0));
    });
    std::vector<Placed> whole;
    for (const Placed &gpu : gpus_) {
      if (add_gpu(gpu)) {
        whole.push_back(gpu);
      }
    }
    for (const Placed &placed : whole) {
      const int gpu = machine_.gpu_on(placed.device);
      for (const Element &link : placed.element->children) {
        if (link.name == "xgmi" || link.name == "nvlink") {
          read_link(link, gpu);
          // NCCL detects the links where a file lists none.
          machine_.bonds_counted = true;
        } else if (link.name == "c2c") {
          const int64_t megabytes =
              link.integer("bw", 1, INT_MAX) * link.integer("count", 1, most_links);
          machine_.bond_to_cpu(gpu, static_cast<double>(megabytes) / 1000, LinkType::nvlink);
        }
      }
    }
    for (const auto &[ends, listed] : listed_) {
      add_bond(listed);
    }
  }

  struct Listed {
    Bond bond;
    const Element *element;
  };

  void read_link(const Element &link, int gpu) {
    const LinkType type = link.name == "xgmi" ? LinkType::xgmi : LinkType::nvlink;
    const int target_class = pci_class(link, "tclass");
    const int count = static_cast<int>(link.integer("count", 1, most_links));
    // NCCL gives a link to the CPU the class 0x068001, and may give a switch no valid bus id.
    int peer = link.find("tclass") == "0x068001" ? own_cpu : Bond::nvswitch;
    if (target_class != 0x0680 && !link.text("target").starts_with("fffffff")) {
      const std::string target = bus_id_in(link, "target");
      const auto found = gpu_at_.find(key_of(target, machine_.gpus[gpu].architecture));
      if (found == gpu_at_.end() || (found->second == gpu && !machine_.is_partition(gpu))) {
        machine_.note("Links that lead to no other GPU of the file are left out.");
        return;
      }
      // The links to a GPU's first partition stand for all.
      if (found->second == gpu ||
          machine_.devices[machine_.gpus[found->second].device].id != target) {
        return;
      }
      peer = found->second;
    }
    const double rate = gpu_model(machine_.gpus[gpu].architecture, type).rate;
    Bond &bond = listed_.try_emplace({gpu, peer}, Listed{{gpu, peer, type, 0, rate}, &link})
                     .first->second.bond;
    bond.count += count;
    if (bond.count > most_links) {
      link.fail("more than " + std::to_string(most_links) + " links lead to one target");
    }
  }

  void add_bond(const Listed &listed) {
    const Bond &bond = listed.bond;
    if (bond.peer == own_cpu) {
      machine_.bond_to_cpu(bond.gpu, bond.count * bond.rate, bond.type);
      return;
    }
    if (bond.peer != Bond::nvswitch) {
      const auto back = listed_.find({bond.peer, bond.gpu});
      const int count_back = back != listed_.end() && back->second.bond.type == bond.type
                                 ? back->second.bond.count
                                 : 0;
      if (count_back != bond.count) {
        listed.element->fail("this GPU has " + std::to_string(bond.count) + " " +
                             listed.element->name + " to " +
                             machine_.devices[machine_.gpus[bond.peer].device].id + ", which has " +
                             std::to_string(count_back) + " back");
      }
    }
    if (bond.peer == Bond::nvswitch || bond.gpu < bond.peer) {
      machine_.bonds.push_back(bond);
    }
  }

  Machine machine_;
  std::vector<Placed> gpus_;
  /// Each <pci> that holds nothing.
  std::vector<Placed> bare_;
  std::vector<Placed> interfaces_;
  std::set<std::string_view> port_names_;
  std::map<std::string, int> holder_at_;
  /// By bus id, dev and mlopart.
  std::set<
      std::tuple<std::string, std::optional<std::string_view>, std::optional<std::string_view>>>
      parts_;
  /// By key_of.
  std::map<std::string, int> gpu_at_;
  std::map<std::pair<int, int>, Listed> listed_;
};

} // namespace

Machine read_nccl(const Element &root) { return NcclReader().read(root); }

} // namespace gpuccl::topo
