// Makes a set-up step fail on purpose, to test what the other ranks then do.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gpuccl {

enum class Fault : uint8_t {
  none,
  segment,
  device,
  allocate,
  export_memory,
  import_memory,
  pin,
  load,
  launch,
  peer_write,
  release,
  register_memory,
};

constexpr std::array<std::string_view, 12> fault_names{
    "none", "segment", "device", "allocate",   "export",  "import",
    "pin",  "load",    "launch", "peer-write", "release", "register"};

/// From now on that step fails in this process, once it has succeeded `spared` times.
void arm_fault(Fault fault, int spared);

bool fault_strikes(Fault step);

/// Throws DeviceError if the fault strikes.
void fault_point(Fault step);

} // namespace gpuccl
