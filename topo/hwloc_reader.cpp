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
    if (!version.starts_with("2.") && !version.starts_with("3.")) {
      root.fail("hwloc's format " + xml::quoted(version) +
                " is not 2 or 3. Convert it: lstopo --input OLD.xml NEW.xml");
    }
    if (std::ranges::none_of(root.children, [](auto &one) { return type_of(one) == "Machine"; })) {
      root.fail("<topology> has no Machine object");
    }
    read_host(root, "0");
    std::ranges::stable_sort(found_gpus_, {}, [&](const FoundGpu &found) {
      return std::pair(found.ordinal, machine_.devices[found.gpu.device].id);
    });
    for (const FoundGpu &found : found_gpus_) {
      machine_.gpus.push_back(found.gpu);
    }
    machine_.nics = !rdma_ports_.empty() ? rdma_ports_ : other_ports_;
    read_hwloc_matrices(root, device_of_, machine_);
    return std::move(machine_);
  }

private:
  struct FoundGpu {
    Gpu gpu;
    int ordinal;
  };

  /// hwloc hangs a host bridge on the object whose cores are near it. `numa` is the last domain
  /// that was seen above that.
  void read_host(const Element &object, std::string numa) {
    const auto memory = std::ranges::find(object.children, "NUMANode", type_of);
    if (memory != object.children.end()) {
      numa = std::to_string(memory->integer_or("os_index", 0, INT_MAX, 0));
    } else if (type_of(object) == "Package") {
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
            read_ports(child, add(child, DeviceKind::pcie_switch, parent, link_rate(port)));
          }
        }
      }
    }
  }

  /// A link runs at the rate of its slower end.
  int add(const Element &object, DeviceKind kind, int parent, double port_rate) {
    const double own_rate = link_rate(object);
    const double rate = own_rate > 0 && port_rate > 0 ? std::min(own_rate, port_rate)
                                                      : std::max(own_rate, port_rate);
    return machine_.add(
        {kind, bus_id_in(object, "pci_busid"), parent, rate > 0 ? rate : usual_pcie_rate});
  }

  void read_device(const Element &object, int parent, double port_rate) {
    const PciType type(object);
    // An idle GPU's port drops to PCIe 1, whose rates are whole quarters. Its own rate is its best.
    const bool asleep = type.computes() && link_rate(object) > 0 && std::fmod(port_rate, 0.25) == 0;
    const int device = add(object, DeviceKind::other, parent, asleep ? 0 : port_rate);
    device_of_[object.integer_or("gp_index", 0, INT64_MAX, none)] = device;
    FoundGpu found{{device, std::string(architecture_of(type.vendor, type.device))}, INT_MAX};
    for (const Element &child : object.children) {
      if (type_of(child) != "OSDev") {
        continue;
      }
      device_of_[child.integer_or("gp_index", 0, INT64_MAX, none)] = device;
      if (const int ordinal = runtime_ordinal(child.find("name").value_or("")); ordinal >= 0) {
        found.ordinal = found.ordinal == INT_MAX ? ordinal : found.ordinal;
        found.gpu.package = info(child, "AMDSerial").value_or("");
      }
    }
    if (type.computes() || found.ordinal != INT_MAX) {
      check_room(object, found_gpus_.size(), most_gpus, "GPUs");
      if (!gpu_ids_.insert(machine_.devices[device].id).second) {
        object.fail("two GPUs have the bus id " + machine_.devices[device].id);
      }
      machine_.devices[device].kind = DeviceKind::gpu;
      found_gpus_.push_back(found);
    } else if (type.pci_class >> 8 == 0x02 || type.pci_class == 0x0c06) {
      read_port(object, device);
    }
  }

  /// hwloc does not give a port's speed, so that of its PCIe link stands in.
  void read_port(const Element &object, int device) {
    Nic nic{device, machine_.devices[device].id, machine_.devices[device].uplink_rate, false};
    bool down = false;
    for (const Element &child : object.children) {
      if (type_of(child) == "OSDev" && !nic.gpu_direct) {
        nic.name = child.find("name").value_or("");
        nic.gpu_direct = info(child, "NodeGUID").has_value();
        down = info(child, "Port1State").value_or(active_port) != active_port &&
               info(child, "Port2State") != active_port;
      }
    }
    if (!nic.gpu_direct && link_rate(object) == 0) {
      nic.rate = usual_port_rate;
    }
    std::vector<Nic> &ports = nic.gpu_direct ? rdma_ports_ : other_ports_;
    // Virtual functions can outnumber the limit on a sound machine, so the rest are passed over.
    if (down || ports.size() == most_nics) {
      return;
    }
    // The functions of one card share its link.
    const auto card = [&](int index) {
      return machine_.devices[index].id.substr(0, machine_.devices[index].id.find('.'));
    };
    if (!ports.empty() && card(ports.back().device) == card(device)) {
      nic.device = ports.back().device;
    }
    machine_.devices[nic.device].kind = DeviceKind::adapter;
    ports.push_back(nic);
  }

  static constexpr std::string_view active_port = "4";

  Machine machine_;
  std::map<std::string, int> cpus_;
  std::map<int64_t, int> device_of_;
  std::vector<FoundGpu> found_gpus_;
  std::set<std::string> gpu_ids_;
  std::vector<Nic> rdma_ports_;
  std::vector<Nic> other_ports_;
};

} // namespace

Machine read_hwloc(const Element &root) { return Reader().read(root); }

} // namespace gpuccl::topo
