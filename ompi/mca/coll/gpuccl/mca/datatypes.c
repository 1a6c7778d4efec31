/* What the engine asks about Open MPI's datatypes and operations. */
#include "mca/glue.h"

#include "opal/datatype/opal_convertor.h"

#include <sys/uio.h>

void gpuccl_describe_type(void *type, struct gpuccl_type *description) {
  const opal_datatype_t *layout = &((ompi_datatype_t *)type)->super;
  description->size = layout->size;
  description->extent = layout->ub - layout->lb;
  description->lowest = layout->true_lb;
  description->solid = (layout->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0;
}

void gpuccl_visit_pieces(void *type, size_t count, void (*visit)(void *, ptrdiff_t, size_t),
                         void *context) {
  opal_convertor_t convertor;
  OBJ_CONSTRUCT(&convertor, opal_convertor_t);
  /* With no buffer, the addresses that come back are offsets. */
  opal_convertor_copy_and_prepare_for_send(
      ompi_mpi_local_convertor, &((ompi_datatype_t *)type)->super, count, NULL, 0, &convertor);
  for (int finished = 0; finished == 0;) {
    struct iovec pieces[64];
    uint32_t found = sizeof pieces / sizeof pieces[0];
    size_t bytes = 0;
    finished = opal_convertor_raw(&convertor, pieces, &found, &bytes);
    for (uint32_t i = 0; i < found; ++i) {
      if (pieces[i].iov_len > 0) {
        visit(context, (ptrdiff_t)pieces[i].iov_base, pieces[i].iov_len);
      }
    }
  }
  OBJ_DESTRUCT(&convertor);
}

static enum gpuccl_element integer_of(size_t size, bool is_signed) {
  switch (size) {
  case 1: return is_signed ? GPUCCL_ELEMENT_I8 : GPUCCL_ELEMENT_U8;
  case 2: return is_signed ? GPUCCL_ELEMENT_I16 : GPUCCL_ELEMENT_U16;
  case 4: return is_signed ? GPUCCL_ELEMENT_I32 : GPUCCL_ELEMENT_U32;
  case 8: return is_signed ? GPUCCL_ELEMENT_I64 : GPUCCL_ELEMENT_U64;
  default: return GPUCCL_ELEMENT_NONE;
  }
}

enum gpuccl_element gpuccl_element_of(void *type) {
  const ompi_datatype_t *datatype = type;
  const size_t size = datatype->super.size;
  if (!ompi_datatype_is_predefined(datatype)) {
    return GPUCCL_ELEMENT_NONE;
  }
  switch (ompi_op_ddt_map[datatype->id]) {
  case OMPI_OP_BASE_TYPE_INT8_T:
  case OMPI_OP_BASE_TYPE_INT16_T:
  case OMPI_OP_BASE_TYPE_INT32_T:
  case OMPI_OP_BASE_TYPE_INT64_T:
  case OMPI_OP_BASE_TYPE_INTEGER:
  case OMPI_OP_BASE_TYPE_LONG: return integer_of(size, true);
  case OMPI_OP_BASE_TYPE_UINT8_T:
  case OMPI_OP_BASE_TYPE_UINT16_T:
  case OMPI_OP_BASE_TYPE_UINT32_T:
  case OMPI_OP_BASE_TYPE_UINT64_T:
  case OMPI_OP_BASE_TYPE_UNSIGNED_LONG:
    /* Open MPI's table has MPI_OFFSET as unsigned, which it is not. */
    return integer_of(size, datatype == MPI_OFFSET);
  case OMPI_OP_BASE_TYPE_FLOAT:
  case OMPI_OP_BASE_TYPE_DOUBLE:
  case OMPI_OP_BASE_TYPE_REAL:
  case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
    return size == 4 ? GPUCCL_ELEMENT_F32 : size == 8 ? GPUCCL_ELEMENT_F64 : GPUCCL_ELEMENT_NONE;
  default: return GPUCCL_ELEMENT_NONE;
  }
}

enum gpuccl_operator gpuccl_operator_of(void *op) {
  return op == MPI_SUM    ? GPUCCL_OPERATOR_SUM
         : op == MPI_PROD ? GPUCCL_OPERATOR_PRODUCT
         : op == MPI_MIN  ? GPUCCL_OPERATOR_MIN
         : op == MPI_MAX  ? GPUCCL_OPERATOR_MAX
                          : GPUCCL_OPERATOR_NONE;
}
