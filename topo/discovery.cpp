#include "topo/discovery.hpp"

#include "topo/readers.hpp"

#include <algorithm>
#include <hwloc.h>
#include <memory>

namespace gpuccl::topo {
namespace {

Machine read_either(const xml::Element &root) {
  if (root.name == "system") {
    return read_nccl(root);
  }
  if (root.name == "topology") {
    return read_hwloc(root);
  }
  root.fail(root.name == "graphs"
                ? "<graphs> holds the results of NCCL's search, and is not a topology"
                : "a topology starts with <system> or <topology>, not " + xml::quoted(root.name));
}

/// Through XML, so that one reader serves a machine and its lstopo file.
Machine ask_hwloc() {
  const std::string source = "hwloc";
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) {
    throw FileError(source, 0, "cannot start");
  }
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(
      topology, hwloc_topology_destroy);
  // These would start GPU runtimes or connect to an X server, and see only what this process may.
  for (const char *component : {"cuda", "nvml", "rsmi", "opencl", "levelzero", "gl"}) {
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  // Ranks must see one machine, whatever their cgroups, and no thread may be moved meanwhile.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                         HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  char *buffer = nullptr;
  int bytes = 0;
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_topology_export_xmlbuffer(topology, &buffer, &bytes, 0) != 0) {
    throw FileError(source, 0, "cannot describe this machine");
  }
  const std::string text(buffer);
  hwloc_free_xmlbuffer(topology, buffer);
  return read_hwloc(xml::parse(text, source, topology_limits));
}

/// Puts a real device where the skeleton has it, or else under its nearest ancestor that is there.
int graft(Machine &skeleton, const Machine &real, int index) {
  Device device = real.devices[index];
  if (const int found = skeleton.find(device.id); found != none) {
    skeleton.devices[found].kind = device.kind;
    return found;
  }
  int above = device.parent;
  while (real.devices[above].parent != none && skeleton.find(real.devices[above].id) == none) {
    above = real.devices[above].parent;
  }
  const Device &ancestor = real.devices[above];
  device.parent = ancestor.parent == none ? skeleton.cpu(ancestor.id) : skeleton.find(ancestor.id);
  return skeleton.add(device);
}

void fill_in(Machine &skeleton, const Machine &real) {
  std::vector<int> gpus;
  for (Gpu gpu : real.gpus) {
    gpu.device = graft(skeleton, real, gpu.device);
    if (skeleton.gpu_on(gpu.device) == none) {
      skeleton.gpus.push_back(gpu);
    }
    gpus.push_back(skeleton.gpu_on(gpu.device));
    skeleton.gpus[gpus.back()] = gpu.architecture.empty() ? skeleton.gpus[gpus.back()] : gpu;
  }
  for (Bond bond : real.bonds) {
    bond.gpu = gpus[bond.gpu];
    bond.peer = bond.peer == Bond::nvswitch ? bond.peer : gpus[bond.peer];
    skeleton.bonds.push_back(bond);
  }
  skeleton.bonds_counted = real.bonds_counted;
  for (const std::string &note : real.notes) {
    skeleton.note(note);
  }
  if (skeleton.nics.empty()) {
    for (Nic nic : real.nics) {
      nic.device = graft(skeleton, real, nic.device);
      skeleton.nics.push_back(nic);
    }
  }
}

void finish(Machine &machine) {
  prune(machine);
  std::set<int> whole_gpus;
  for (const Gpu &gpu : machine.gpus) {
    if (!whole_gpus.insert(gpu.device).second) {
      machine.note(
          "Partitions count as GPUs, and share the links of the one that they are part of.");
    }
  }
  if (whole_gpus.size() > 1 && machine.bonds.empty()) {
    machine.note("No xGMI or NVLink is listed, so the GPUs are taken to have only PCIe.");
  }
}

} // namespace

Machine parse_machine(std::string_view text, const std::string &file) {
  Machine machine = read_either(xml::parse(text, file, topology_limits));
  finish(machine);
  return machine;
}

Machine read_machine(const std::string &path) {
  return parse_machine(xml::read_text(path, topology_limits), path);
}

Machine find_machine(const std::string &path) {
  if (path.empty()) {
    return ask_hwloc();
  }
  const xml::Element root = xml::read(path, topology_limits);
  Machine machine = read_either(root);
  if (root.name == "system" && !machine.bonds_counted) {
    fill_in(machine, ask_hwloc());
  }
  return machine;
}

LocalMachine switched_machine(int gpus, double nic_rate) {
  LocalMachine local = complete_machine({}, {std::vector<GpuFacts>(gpus, {"", "sm_90", 18})});
  Machine &machine = local.machine;
  for (int gpu = 0; nic_rate > 0 && gpu < gpus; ++gpu) {
    const int parent = machine.devices[machine.gpus[gpu].device].parent;
    machine.nics.resize(gpu);
    machine.nics.push_back({machine.add({DeviceKind::adapter, "", parent}), "", nic_rate});
  }
  return local;
}

LocalMachine complete_machine(Machine found, const RuntimeFacts &facts) {
  LocalMachine local{std::move(found), {}};
  local.gpus = add_runtime_facts(local.machine, facts);
  finish(local.machine);
  return local;
}

} // namespace gpuccl::topo
