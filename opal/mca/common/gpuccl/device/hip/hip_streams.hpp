#pragma once

#include "device/hip/program_kernels.hpp"

namespace gpuccl::hip {

/// The device and the kernels must outlive all that comes of them.
std::unique_ptr<Streams> make_streams(Device &device, const vendor::Place &place,
                                      const ProgramKernels &kernels);

} // namespace gpuccl::hip
