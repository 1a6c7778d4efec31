#include "device/faults.hpp"

#include "device/device.hpp"

#include <atomic>

namespace gpuccl {
namespace {

std::atomic<Fault> armed = Fault::none;
std::atomic<int64_t> still_spared = 0;

} // namespace

void arm_fault(Fault fault, int spared) {
  still_spared = spared;
  armed = fault;
}

bool fault_strikes(Fault step) {
  return armed.load(std::memory_order_relaxed) == step && still_spared-- <= 0;
}

void fault_point(Fault step) {
  if (fault_strikes(step)) {
    throw DeviceError("injected fault: " + std::string(fault_names.at(static_cast<size_t>(step))));
  }
}

} // namespace gpuccl
