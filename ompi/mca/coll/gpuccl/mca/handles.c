/* The datatypes and operations of <gpuccl.h>. To Open MPI they are derived and user-defined. */
#include "mca/handles.h"
#include "mca/glue.h"

#include <mpi-ext.h>
#include <pthread.h>

/* Each is set once. Other threads may be comparing their own handles with them at that time. */
static _Atomic(ompi_datatype_t *) types[GPUCCL_ELEMENT_COUNT];
static _Atomic(ompi_op_t *) ops[GPUCCL_OPERATOR_COUNT];

static void combine(enum gpuccl_operator which, const void *left, void *right, int count,
                    ompi_datatype_t *type) {
  const size_t bytes = (size_t)count * (type->super.ub - type->super.lb);
  if (!gpuccl_combine(gpuccl_element_of(type), which, left, right, bytes)) {
    gpuccl_say("error", "an operation of <gpuccl.h> was used outside MPI's reductions");
    ompi_rte_abort(1, NULL);
  }
}

#define FOR_EACH_OP(X) X(SUM) X(PRODUCT) X(MIN) X(MAX) X(AVERAGE)
#define DEFINE_FUNCTION(name)                                                                      \
  static void combine_##name(void *left, void *right, int *count, MPI_Datatype *type) {            \
    combine(GPUCCL_OPERATOR_##name, left, right, *count, *type);                                   \
  }
FOR_EACH_OP(DEFINE_FUNCTION) /* NOLINT(readability-non-const-parameter): MPI's signature */

/* The second reference keeps a handle's meaning even if the program frees it. */
static void make_op(enum gpuccl_operator which, MPI_User_function *function) {
  MPI_Op op = MPI_OP_NULL;
  PMPI_Op_create(function, 1, &op);
  OBJ_RETAIN(op);
  ops[which] = op;
}

static void make_type(enum gpuccl_element element, MPI_Datatype bits, const char *name) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  PMPI_Type_contiguous(1, bits, &type);
  PMPI_Type_set_name(type, name);
  PMPI_Type_commit(&type);
  OBJ_RETAIN(type);
  types[element] = type;
}

#define MAKE_OP(name) make_op(GPUCCL_OPERATOR_##name, combine_##name);

static void make_handles(void) {
#ifdef MPIX_C_FLOAT16
  types[GPUCCL_ELEMENT_F16] = MPIX_C_FLOAT16;
#else
  make_type(GPUCCL_ELEMENT_F16, MPI_UINT16_T, "GPUCCL_FLOAT16");
#endif
  make_type(GPUCCL_ELEMENT_BF16, MPI_UINT16_T, "GPUCCL_BFLOAT16");
  make_type(GPUCCL_ELEMENT_F8_E4M3, MPI_UINT8_T, "GPUCCL_FLOAT8_E4M3");
  make_type(GPUCCL_ELEMENT_F8_E5M2, MPI_UINT8_T, "GPUCCL_FLOAT8_E5M2");
  FOR_EACH_OP(MAKE_OP)
  gpuccl_start_if_off();
}

static pthread_once_t made = PTHREAD_ONCE_INIT;

MPI_Datatype mca_coll_gpuccl_type(enum gpuccl_element element) {
  pthread_once(&made, make_handles);
  return types[element];
}

MPI_Op mca_coll_gpuccl_op(enum gpuccl_operator which) {
  pthread_once(&made, make_handles);
  return ops[which];
}

enum gpuccl_element gpuccl_own_element_of(const void *type) {
#ifdef MPIX_C_FLOAT16
  if (type == MPIX_C_FLOAT16) {
    return GPUCCL_ELEMENT_F16;
  }
#endif
  for (int element = GPUCCL_ELEMENT_F16; element <= GPUCCL_ELEMENT_F8_E5M2; ++element) {
    if (types[element] == type) {
      return element;
    }
  }
  return GPUCCL_ELEMENT_NONE;
}

enum gpuccl_operator gpuccl_own_operator_of(const void *op) {
  for (int which = GPUCCL_OPERATOR_SUM; which <= GPUCCL_OPERATOR_AVERAGE; ++which) {
    if (ops[which] == op) {
      return which;
    }
  }
  return GPUCCL_OPERATOR_NONE;
}
