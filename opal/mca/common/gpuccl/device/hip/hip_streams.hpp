#pragma once

#include "device/hip/vendor.hpp"

namespace gpuccl::hip {

/// The device must outlive all that comes of them.
std::unique_ptr<Streams> make_streams(Device &device, const vendor::Place &place);

} // namespace gpuccl::hip
