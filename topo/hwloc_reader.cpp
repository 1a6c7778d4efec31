#include "topo/gpu_models.hpp"
#include "topo/readers.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>

namespace gpuccl::topo {
namespace {

using xml::Element;

std::string_view type_of(const Element &element) {
  return element.name == "object" ? element.text("type") : "";
}

std::optional<std::string_view> info(const Element &object, std::string_view name) {
  for (const Element &child : object.children) {
    if (child.name == "info" && child.find("name") == name) {
      return child.find("value");
    }
  }
  return std::nullopt;
}

/// 0 if unknown.
double link_rate(const Element &object) {
  const std::string_view text = object.find("pci_link_speed").value_or("0");
  double rate = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), rate);
  if (error != std::errc{} || end != text.end() || !(rate == 0 || (rate > 0.01 && rate < 1e4))) {
    object.fail("pci_link_speed=" + xml::quoted(text) + " is not a rate in GB/s");
  }
  return rate;
}

struct PciType {
  unsigned pci_class = 0, vendor = 0, device = 0;

  explicit PciType(const Element &object) {
    const std::string text(object.text("pci_type"));
    if (std::sscanf(text.c_str(), "%4x [%4x:%4x]", &pci_class, &vendor, &device) != 3) {
      object.fail("pci_type=" + xml::quoted(text) + " does not start as \"0302 [10de:1db8]\"");
    }
  }

  /// AMD also makes the VGA chips of management controllers.
  [[nodiscard]] bool computes() const {
    return (vendor == nvidia_vendor && pci_class >> 8 == 0x03) ||
           (vendor == amd_vendor && (pci_class == 0x0380 || pci_class == 0x1200));
  }
};

/// An idle GPU drops to PCIe 1 or 2, whose rates are whole quarters.
bool may_be_idle(double rate) { return std::fmod(rate, 0.25) == 0; }

constexpr double most_of_pcie_1 = 4;
bool shows_pcie_1(double rate) { return rate > 0 && rate <= most_of_pcie_1 && may_be_idle(rate); }

/// Format 3 has a bit for each type, and the older ones a number.
bool is_rdma(const Element &os_device, bool has_type_bits) {
  const int64_t type = os_device.integer_or("osdev_type", 0, INT_MAX, 0);
  return (has_type_bits ? (type & 32) != 0 : type == 3) || info(os_device, "NodeGUID") ||
         os_device.find("subtype") == "Slingshot";
}

/// The number in a name such as cuda2 or rsmi5, or none.
int runtime_ordinal(std::string_view name) {
  int ordinal = none;
  if (name.starts_with("cuda") || name.starts_with("nvml") || name.starts_with("rsmi")) {
    std::from_chars(name.begin() + 4, name.end(), ordinal);
  }
  return ordinal;
}

class Reader {
public:
  Machine read(const Element &root) {
    const std::string_view version = root.find("version").value_or("1.0");
    if (!version.starts_with("1.") && !version.starts_with("2.") && !version.starts_with("3.")) {
      root.fail("hwloc's format " + xml::quoted(version) + " is not 1, 2 or 3");
    }
    if (std::ranges::none_of(root.children, [](auto &one) { return type_of(one) == "Machine"; })) {
      root.fail("<topology> has no Machine object");
    }
    has_type_bits_ = version.starts_with("3.");
    read_host(root, "0");
    std::ranges::stable_sort(found_gpus_, {}, [&](const FoundGpu &found) {
      return std::pair(found.ordinal, machine_.devices[found.gpu.device].id);
    });
    const Ports &ports = !rdma_ports_.nics.empty() ? rdma_ports_ : other_ports_;
    machine_.nics = ports.nics;
    for (const char *note : ports.notes) {
      machine_.note(note);
    }
    for (const FoundGpu &found : found_gpus_) {
      machine_.gpus.push_back(found.gpu);
      if (found.c2c_rate > 0) {
        machine_.bond_to_cpu(static_cast<int>(machine_.gpus.size()) - 1, found.c2c_rate,
                             LinkType::nvlink);
        machine_.note("GPUs that are built with a Grace CPU are taken to reach it by NVLink-C2C.");
      }
    }
    read_hwloc_matrices(root, device_of_, machine_);
    return std::move(machine_);
  }

private:
  struct FoundGpu {
    Gpu gpu;
    int ordinal;
    double c2c_rate;
  };
  struct Ports {
    std::vector<Nic> nics;
    std::vector<const char *> notes;
  };

  /// hwloc hangs a host bridge on the object whose cores are near it. `numa` is the last domain
  /// that was seen above that.
  void read_host(const Element &object, std::string numa) {
    const auto memory = std::ranges::find(object.children, "NUMANode", type_of);
    // In format 1 a domain holds its cores and bridges. Later it stands beside them.
    if (memory != object.children.end() || type_of(object) == "NUMANode" ||
        type_of(object) == "Package") {
      numa = first_numa_within(object).value_or(numa);
    }
    for (const Element &child : object.children) {
      const std::string_view type = type_of(child);
      if (type == "Bridge" || type == "PCIDev") {
        if (!cpus_.contains(numa)) {
          check_room(child, cpus_.size(), most_cpus, "CPUs");
          cpus_[numa] = machine_.cpu(numa);
        }
        type == "Bridge" ? read_ports(child, cpus_[numa]) : read_device(child, cpus_[numa], 0);
      } else if (type == "OSDev") {
        device_of_[child.integer_or("gp_index", 0, INT64_MAX, none)] = none;
      } else if (!type.empty()) {
        read_host(child, numa);
      }
    }
    if (type_of(object) == "Package") {
      device_of_[object.integer_or("gp_index", 0, INT64_MAX, none)] = own_cpu;
    }
  }

  static std::optional<std::string> first_numa_within(const Element &object) {
    if (type_of(object) == "NUMANode") {
      return std::to_string(object.integer_or("os_index", 0, INT_MAX, 0));
    }
    for (const Element &child : object.children) {
      if (auto numa = first_numa_within(child)) {
        return numa;
      }
    }
    return std::nullopt;
  }

  /// Below a host bridge or a switch's upstream port, each bridge is a port with one link.
  void read_ports(const Element &bridge, int parent) {
    for (const Element &port : bridge.children) {
      if (type_of(port) == "PCIDev") {
        read_device(port, parent, 0);
      } else if (type_of(port) == "Bridge") {
        for (const Element &child : port.children) {
          if (type_of(child) == "PCIDev") {
            read_device(child, parent, link_rate(port));
          } else if (type_of(child) == "Bridge") {
            read_ports(child, add(child, DeviceKind::pcie_switch, parent,
                                  switch_rate(child, link_rate(port))));
          }
        }
      }
    }
  }

  /// A link runs at the rate of its slower end. 0 if neither is known.
  static double slower(double own_rate, double port_rate) {
    return own_rate > 0 && port_rate > 0 ? std::min(own_rate, port_rate)
                                         : std::max(own_rate, port_rate);
  }

  /// The rate once the GPU is at work. Either end may show what it is while it is idle.
  double gpu_rate(double own_rate, double port_rate) {
    const double awake_port = may_be_idle(port_rate) ? 0 : port_rate;
    if (!shows_pcie_1(own_rate)) {
      return own_rate > 0 ? slower(own_rate, awake_port) : port_rate;
    }
    machine_.note("GPUs whose PCIe link is very slow are taken to be idle, and to run at their "
                  "port's rate or "
                  "else at PCIe 3.");
    return awake_port > 0 ? awake_port : own_rate / most_of_pcie_1 * usual_pcie_rate;
  }

  /// An AMD GPU is behind a switch of its own, whose link also narrows while it is idle.
  double switch_rate(const Element &bridge, double port_rate) {
    const double own_rate = link_rate(bridge);
    if (bridge.find("pci_type") && PciType(bridge).vendor == amd_vendor && own_rate > 0 &&
        own_rate <= most_of_pcie_1) {
      return gpu_rate(most_of_pcie_1, 0);
    }
    return slower(own_rate, port_rate);
  }

  int add(const Element &object, DeviceKind kind, int parent, double rate) {
    return machine_.add(
        {kind, bus_id_in(object, "pci_busid"), parent, rate > 0 ? rate : usual_pcie_rate});
  }

  void read_device(const Element &object, int parent, double port_rate) {
    const PciType type(object);
    // Each library lists a GPU once, or once for each of its partitions.
    std::map<std::string_view, std::vector<int>> ordinals_in;
    std::vector<int> ordinals;
    bool computes = type.computes();
    Gpu gpu{static_cast<int>(machine_.devices.size()),
            std::string(architecture_of(type.vendor, type.device))};
    device_of_[object.integer_or("gp_index", 0, INT64_MAX, none)] = gpu.device;
    for (const Element &child : object.children) {
      if (type_of(child) != "OSDev") {
        continue;
      }
      device_of_[child.integer_or("gp_index", 0, INT64_MAX, none)] = gpu.device;
      const std::string_view name = child.find("name").value_or("");
      computes |= type.vendor == amd_vendor && name.starts_with("opencl");
      if (const int ordinal = runtime_ordinal(name); ordinal >= 0) {
        std::vector<int> &listed = ordinals_in[name.substr(0, 4)];
        listed.push_back(ordinal);
        ordinals = listed.size() > ordinals.size() ? listed : ordinals;
        gpu.package = info(child, "AMDSerial").value_or("");
      }
    }
    if (computes && ordinals.empty()) {
      ordinals.push_back(INT_MAX);
    }
    const double rate = ordinals.empty() ? slower(link_rate(object), port_rate)
                                         : gpu_rate(link_rate(object), port_rate);
    add(object, ordinals.empty() ? DeviceKind::other : DeviceKind::gpu, parent, rate);
    if (ordinals.empty()) {
      if (type.pci_class >> 8 == 0x02 || type.pci_class == 0x0c06) {
        read_port(object, gpu.device, rate > 0);
      }
      return;
    }
    if (!gpu_ids_.insert(machine_.devices[gpu.device].id).second) {
      object.fail("two GPUs have the bus id " + machine_.devices[gpu.device].id);
    }
    if (rate == 0) {
      machine_.note(unknown_pcie_note);
    }
    for (const int ordinal : ordinals) {
      check_room(object, found_gpus_.size(), most_gpus, "GPUs");
      found_gpus_.push_back({gpu, ordinal, c2c_rate_of(type.vendor, type.device)});
    }
  }

  /// hwloc does not give a port's speed, so that of its PCIe link stands in.
  void read_port(const Element &object, int device, bool link_is_known) {
    Nic nic{device, machine_.devices[device].id, machine_.devices[device].uplink_rate, false};
    bool down = false;
    for (const Element &child : object.children) {
      if (type_of(child) == "OSDev" && !nic.gpu_direct) {
        nic.name = child.find("name").value_or("");
        nic.gpu_direct = is_rdma(child, has_type_bits_);
        down = info(child, "Port1State").value_or(active_port) != active_port &&
               info(child, "Port2State") != active_port;
      }
    }
    if (down) {
      machine_.note("RDMA ports that are down are left out.");
      return;
    }
    auto &[nics, notes] = nic.gpu_direct ? rdma_ports_ : other_ports_;
    if (!nic.gpu_direct && link_rate(object) == 0) {
      nic.rate = usual_port_rate;
      notes.push_back(slow_port_note);
    } else {
      notes.push_back(unknown_port_note);
    }
    if (nic.gpu_direct && !link_is_known) {
      notes.push_back(unknown_pcie_note);
    }
    // The functions of one card share its link.
    if (!nics.empty() &&
        card_of(machine_.devices[nics.back().device].id) == card_of(machine_.devices[device].id)) {
      nic.device = nics.back().device;
    }
    machine_.devices[nic.device].kind = DeviceKind::adapter;
    nics.push_back(nic);
  }

  static constexpr std::string_view active_port = "4";

  Machine machine_;
  std::map<std::string, int> cpus_;
  std::map<int64_t, int> device_of_;
  std::vector<FoundGpu> found_gpus_;
  std::set<std::string> gpu_ids_;
  Ports rdma_ports_;
  Ports other_ports_;
  bool has_type_bits_ = false;
};

} // namespace

Machine read_hwloc(const Element &root) { return Reader().read(root); }

} // namespace gpuccl::topo
