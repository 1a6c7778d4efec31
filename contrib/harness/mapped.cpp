#include "contrib/harness/mapped.hpp"

#include "api/gpuccl.h"

namespace harness {

Allocator mapped_allocator(MPI_Comm comm, size_t bytes) {
  char *memory = nullptr;
  device();
  if (gpuccl_alloc_mem(static_cast<MPI_Aint>(bytes), comm, &memory) != MPI_SUCCESS) {
    throw std::runtime_error(gpuccl_last_error());
  }
  return [whole = Region{{memory, gpuccl_free_mem}, bytes, true},
          used = std::make_shared<size_t>()](size_t length) {
    const size_t start = *used + length <= whole.bytes ? *used : 0;
    *used = gpuccl::round_up<size_t>(start + length, 512);
    return whole.part(start, length);
  };
}

} // namespace harness
