#pragma once

#include "device/hip/own_stream.hpp"
#include "device/hip/program_kernels.hpp"

namespace gpuccl::hip {

/// Gives a handle back to the runtime, unless a reset has taken it.
template <class Handle, hipError_t (*Destroy)(Handle)> struct GiveBack {
  const Device *device;
  vendor::Place place;

  void operator()(Handle handle) const {
    if (!device->runtime().ending && device->alive()) {
      const vendor::Scope scope(place);
      static_cast<void>(Destroy(handle));
    }
  }
};

template <class Handle, hipError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, GiveBack<Handle, Destroy>>;

/// The arguments must outlive all that comes of them.
std::unique_ptr<Streams> make_streams(Device &device, const vendor::Place &place,
                                      const ProgramKernels &kernels,
                                      std::array<OwnStream *, 2> own);

} // namespace gpuccl::hip
