/* What the component tells libgpuccl about MPI's own sends and receives. */
#ifndef GPUCCL_MCA_PML_H
#define GPUCCL_MCA_PML_H

#include <mpi.h>
#include <stdbool.h>

#pragma GCC visibility push(default)

/* For "cuda" or "hip". */
bool mca_coll_gpuccl_serves_sends(const char *backend);
/* False too where gpuccl would not serve a send of it. */
bool mca_coll_gpuccl_is_on_device(const void *data, size_t count, MPI_Datatype type);

#pragma GCC visibility pop

#endif
