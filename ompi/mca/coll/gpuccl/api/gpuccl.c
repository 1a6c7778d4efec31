/* libgpuccl. It links the component, so that both see one engine whether or not Open MPI loads it.
 */
#include "api/gpuccl.h"

#include "mca/handles.h"

MPI_Datatype gpuccl_float16(void) { return mca_coll_gpuccl_type(GPUCCL_ELEMENT_F16); }
MPI_Datatype gpuccl_bfloat16(void) { return mca_coll_gpuccl_type(GPUCCL_ELEMENT_BF16); }
MPI_Datatype gpuccl_float8_e4m3(void) { return mca_coll_gpuccl_type(GPUCCL_ELEMENT_F8_E4M3); }
MPI_Datatype gpuccl_float8_e5m2(void) { return mca_coll_gpuccl_type(GPUCCL_ELEMENT_F8_E5M2); }

int gpuccl_err_remote(void) { return mca_coll_gpuccl_remote_error(); }
const char *gpuccl_last_error(void) { return mca_coll_gpuccl_last_error(); }

MPI_Op gpuccl_sum(void) { return mca_coll_gpuccl_op(GPUCCL_OPERATOR_SUM); }
MPI_Op gpuccl_prod(void) { return mca_coll_gpuccl_op(GPUCCL_OPERATOR_PRODUCT); }
MPI_Op gpuccl_min(void) { return mca_coll_gpuccl_op(GPUCCL_OPERATOR_MIN); }
MPI_Op gpuccl_max(void) { return mca_coll_gpuccl_op(GPUCCL_OPERATOR_MAX); }
MPI_Op gpuccl_avg(void) { return mca_coll_gpuccl_op(GPUCCL_OPERATOR_AVERAGE); }
