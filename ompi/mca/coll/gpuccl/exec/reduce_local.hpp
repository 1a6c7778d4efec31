#pragma once

#include "core/collective.hpp"

namespace gpuccl {

/// MPI_Reduce_local, which has no ranks to agree with, and which any thread may call at any time.
int reduce_locally(Collective collective);

} // namespace gpuccl
