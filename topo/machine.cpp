#include "topo/machine.hpp"

#include <algorithm>
#include <cstdio>

namespace gpuccl::topo {
namespace {

double usable_rate(const Machine &machine, const Nic &nic) {
  return std::min(nic.rate, machine.devices[nic.device].uplink_rate);
}

/// Management ports would be the nearest NIC of some GPU, and hold back all its traffic.
void drop_slow_nics(Machine &machine) {
  double fastest = 0;
  for (const Nic &nic : machine.nics) {
    fastest = std::max(fastest, usable_rate(machine, nic));
  }
  if (std::erase_if(machine.nics,
                    [&](const Nic &nic) { return usable_rate(machine, nic) < fastest / 4; }) > 0) {
    machine.note("NICs under a quarter as fast as the best are left out.");
  }
  // Virtual functions can outnumber the limit on a sound machine.
  if (machine.nics.size() > most_nics) {
    machine.nics.resize(most_nics);
    machine.note("Only the first " + std::to_string(most_nics) + " NICs are used.");
  }
}

int top_below_cpu(const Machine &machine, int device) {
  const int parent = machine.devices[device].parent;
  return machine.devices[parent].kind == DeviceKind::cpu ? device : top_below_cpu(machine, parent);
}

void assume_nic(Machine &machine) {
  const int cpu = machine.devices.empty() ? machine.cpu("0") : 0;
  const int adapter = machine.add({DeviceKind::adapter, "", cpu});
  machine.nics.push_back({adapter, "assumed", usual_port_rate, false});
  machine.note("No NIC is known, so plans for several nodes assume one of 10 Gb/s.");
}

/// GPUs, adapters with a port, the CPUs above them, and switches at which their ways part.
std::vector<bool> needed_devices(const Machine &machine) {
  std::vector<bool> needed(machine.devices.size());
  std::vector<bool> on_a_way(machine.devices.size());
  const auto climb = [&](int at) {
    needed[at] = true;
    for (; !on_a_way[at] && machine.devices[at].parent != none; at = machine.devices[at].parent) {
      on_a_way[at] = true;
    }
    needed[at] = true;
  };
  for (const Gpu &gpu : machine.gpus) {
    climb(gpu.device);
  }
  for (const Nic &nic : machine.nics) {
    climb(nic.device);
  }
  return needed;
}

} // namespace

int Machine::add(Device device) {
  devices.push_back(std::move(device));
  return static_cast<int>(devices.size()) - 1;
}

int Machine::cpu(const std::string &id) {
  const auto found = std::ranges::find_if(devices, [&](const Device &device) {
    return device.kind == DeviceKind::cpu && device.id == id;
  });
  return found != devices.end() ? static_cast<int>(found - devices.begin())
                                : add({DeviceKind::cpu, id});
}

int Machine::find(std::string_view bus_id) const {
  const auto found = std::ranges::find(devices, bus_id, &Device::id);
  return found != devices.end() && !bus_id.empty() ? static_cast<int>(found - devices.begin())
                                                   : none;
}

int Machine::gpu_on(int device) const {
  const auto found = std::ranges::find(gpus, device, &Gpu::device);
  return found != gpus.end() ? static_cast<int>(found - gpus.begin()) : none;
}

bool Machine::is_partition(int gpu) const {
  return std::ranges::count(gpus, gpus[gpu].device, &Gpu::device) > 1;
}

void Machine::bond_to_cpu(int gpu, double rate, LinkType type) {
  const int top = top_below_cpu(*this, gpus[gpu].device);
  if (std::ranges::any_of(nics, [&](const Nic &nic) {
        return nic.gpu_direct && top_below_cpu(*this, nic.device) == top;
      })) {
    return;
  }
  Device &device = devices[gpus[gpu].device];
  device.parent = devices[top].parent;
  device.uplink_rate = rate;
  device.uplink_type = type;
}

void Machine::note(const std::string &text) {
  if (std::ranges::count(notes, text) == 0) {
    notes.push_back(text);
  }
}

std::string normal_bus_id(std::string_view text) {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned slot = 0;
  unsigned function = 0;
  char more = 0;
  if (std::sscanf(std::string(text).c_str(), "%8x:%2x:%2x.%1x %c", &domain, &bus, &slot, &function,
                  &more) != 4) {
    return {};
  }
  std::array<char, 40> normal{};
  std::snprintf(normal.data(), normal.size(), "%04x:%02x:%02x.%x", domain, bus, slot, function);
  return normal.data();
}

std::string card_of(std::string bus_id) {
  if (!bus_id.empty()) {
    bus_id.back() = '0';
  }
  return bus_id;
}

void prune(Machine &machine) {
  drop_slow_nics(machine);
  if (machine.nics.empty()) {
    assume_nic(machine);
  }
  const std::vector<bool> needed = needed_devices(machine);
  std::vector<int> new_index(needed.size(), none);
  std::vector<Device> kept;
  for (size_t index = 0; index < needed.size(); ++index) {
    if (!needed[index]) {
      continue;
    }
    new_index[index] = static_cast<int>(kept.size());
    Device &device = kept.emplace_back(machine.devices[index]);
    while (device.parent != none && !needed[device.parent]) {
      const Device &skipped = machine.devices[device.parent];
      device.uplink_rate = std::min(device.uplink_rate, skipped.uplink_rate);
      device.parent = skipped.parent;
    }
  }
  for (Device &device : kept) {
    device.parent = device.parent == none ? none : new_index[device.parent];
  }
  for (Gpu &gpu : machine.gpus) {
    gpu.device = new_index[gpu.device];
  }
  for (Nic &nic : machine.nics) {
    nic.device = new_index[nic.device];
  }
  machine.devices = std::move(kept);
}

} // namespace gpuccl::topo
