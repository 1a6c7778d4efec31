#pragma once

#include "device/hip/vendor.hpp"

namespace gpuccl::hip {

std::unique_ptr<Device> open_device(Runtime &runtime, const vendor::Place &place);

} // namespace gpuccl::hip
