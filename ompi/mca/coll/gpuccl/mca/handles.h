/* What the component exports for libgpuccl. */
#ifndef GPUCCL_MCA_HANDLES_H
#define GPUCCL_MCA_HANDLES_H

#include "kernels/reduction_ids.h"

#include <mpi.h>

__attribute__((visibility("default"))) MPI_Datatype
mca_coll_gpuccl_type(enum gpuccl_element element);
__attribute__((visibility("default"))) MPI_Op mca_coll_gpuccl_op(enum gpuccl_operator which);
__attribute__((visibility("default"))) int mca_coll_gpuccl_remote_error(void);
__attribute__((visibility("default"))) const char *mca_coll_gpuccl_last_error(void);

#endif
