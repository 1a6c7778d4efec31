#pragma once

#include "device/wiring.hpp"

namespace gpuccl::hip {

/// Counts the GPU's NVLinks through the driver's management library. Without that, it adds nothing.
void count_nvlinks(Wiring &wiring);

} // namespace gpuccl::hip
