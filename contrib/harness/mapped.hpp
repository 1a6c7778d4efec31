#pragma once

#include "contrib/harness/memory.hpp"

#include <mpi.h>

namespace harness {

/// Parts of one allocation of gpuccl_alloc_mem, which it gives out in turn and then again.
/// Collective.
Allocator mapped_allocator(MPI_Comm comm, size_t bytes);

} // namespace harness
