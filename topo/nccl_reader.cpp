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

std::string architecture_in(const Element &gpu) {
  const std::string gcn(gpu.find("gcn").value_or(""));
  if (!gcn.empty()) {
    return gcn == "910" ? "gfx90a" : gcn.starts_with("gfx") ? gcn : "gfx" + gcn;
  }
  const int64_t sm = gpu.integer_or("sm", 0, 9999, 0);
  return sm != 0 ? "sm_" + std::to_string(sm) : "";
}

class NcclReader {
public:
  Machine read(const Element &root) {
    static_cast<void>(root.integer_or("version", 1, 2, 1));
    size_t cpus = 0;
    for (const Element &cpu : root.children) {
      if (cpu.name == "cpu") {
        check_room(cpu, cpus++, most_cpus, "CPUs");
        read_children(cpu, machine_.cpu(std::to_string(cpu.integer_or("numaid", -1, INT_MAX, 0))));
      } else if (cpu.name == "pci" || cpu.name == "gpu" || cpu.name == "nic") {
        cpu.fail("<" + cpu.name + "> is outside any <cpu>");
      }
    }
    if (cpus == 0) {
      root.fail("<system> has no <cpu>");
    }
    if (described_.empty()) {
      complete_skeleton();
    } else {
      add_described_gpus();
    }
    return std::move(machine_);
  }

private:
  struct Placed {
    const Element *element;
    int device;
  };

  void read_children(const Element &element, int device) {
    const bool on_cpu = element.name == "cpu";
    for (const Element &child : element.children) {
      if (child.name == "pci") {
        if (!on_cpu) {
          become(child, device, DeviceKind::pcie_switch);
        }
        const int added =
            machine_.add({DeviceKind::other, bus_id_in(child, "busid"), device, pcie_rate(child)});
        read_children(child, added);
        if (machine_.devices[added].kind == DeviceKind::other) {
          bare_.push_back({&child, added});
        }
      } else if (child.name == "gpu") {
        read_gpu(child, device);
      } else if (child.name == "nic") {
        read_nic(child, on_cpu ? machine_.add({DeviceKind::other, "", device}) : device);
      }
    }
  }

  void become(const Element &cause, int device, DeviceKind kind) {
    DeviceKind &now = machine_.devices[device].kind;
    if (now != DeviceKind::other && (now != kind || kind == DeviceKind::gpu)) {
      cause.fail(now == DeviceKind::cpu
                     ? "<gpu> is outside any <pci>"
                     : "<" + cause.name + "> is in a <pci> that is already another device");
    }
    now = kind;
  }

  void read_gpu(const Element &gpu, int device) {
    check_room(gpu, described_.size(), most_gpus, "GPUs");
    become(gpu, device, DeviceKind::gpu);
    const auto [other, is_new] =
        described_.emplace(gpu.integer("dev", 0, INT_MAX), Placed{&gpu, device});
    if (!is_new) {
      gpu.fail("dev " + std::to_string(other->first) + " is also the GPU of line " +
               std::to_string(other->second.element->line));
    }
  }

  void read_nic(const Element &nic, int device) {
    become(nic, device, DeviceKind::adapter);
    for (const Element &net : nic.children) {
      if (net.name == "net") {
        check_room(net, machine_.nics.size(), most_nics, "NICs");
        // Drivers that do not know the speed give 0 or -1.
        const int64_t megabits = net.integer_or("speed", -1, INT_MAX, 0);
        machine_.nics.push_back(
            {device, std::string(net.find("name").value_or("net")),
             megabits > 0 ? static_cast<double>(megabits) / 8000 : usual_port_rate,
             net.integer_or("gdr", 0, 1, 0) == 1});
      }
    }
  }

  void add_gpu(const Element &element, int device, std::string architecture) {
    const std::string &id = machine_.devices[device].id;
    if (!gpu_at_.emplace(id, machine_.gpus.size()).second) {
      element.fail("two GPUs have the bus id " + id);
    }
    machine_.gpus.push_back({device, std::move(architecture)});
  }

  /// A skeleton has only <pci>, whose class tells a GPU from a NIC.
  void complete_skeleton() {
    std::ranges::stable_sort(bare_, {},
                             [&](const Placed &pci) { return machine_.devices[pci.device].id; });
    for (const auto &[pci, index] : bare_) {
      Device &device = machine_.devices[index];
      if (is_gpu_class(pci_class(*pci, "class"))) {
        check_room(*pci, machine_.gpus.size(), most_gpus, "GPUs");
        device.kind = DeviceKind::gpu;
        add_gpu(*pci, index,
                std::string(architecture_of(pci->integer_or("vendor", 0, 0xffff, 0),
                                            pci->integer_or("device", 0, 0xffff, 0))));
      } else if (pci_class(*pci, "class") >> 8 == 0x02) {
        check_room(*pci, machine_.nics.size(), most_nics, "NICs");
        device.kind = DeviceKind::adapter;
        machine_.nics.push_back(
            {index, "nic" + std::to_string(machine_.nics.size()), device.uplink_rate});
      }
    }
  }

  void add_described_gpus() {
    for (const auto &[dev, gpu] : described_) {
      add_gpu(*gpu.element, gpu.device, architecture_in(*gpu.element));
    }
    for (const auto &[dev, gpu] : described_) {
      for (const Element &link : gpu.element->children) {
        if (link.name == "xgmi" || link.name == "nvlink") {
          read_link(link, machine_.gpu_on(gpu.device));
        }
      }
    }
    for (const auto &[ends, listed] : listed_) {
      add_bond(listed);
    }
    machine_.bonds_counted = true;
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
    if (target_class != 0x0680) {
      const auto found = gpu_at_.find(bus_id_in(link, "target"));
      if (found == gpu_at_.end() || found->second == gpu) {
        machine_.note("Links that lead to no other GPU of the file are left out.");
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
  /// By dev.
  std::map<int64_t, Placed> described_;
  /// Each <pci> that holds nothing.
  std::vector<Placed> bare_;
  std::map<std::string, int> gpu_at_;
  std::map<std::pair<int, int>, Listed> listed_;
};

} // namespace

Machine read_nccl(const Element &root) { return NcclReader().read(root); }

} // namespace gpuccl::topo
