/* What the engine asks about Open MPI's datatypes and operations. */
#include "mca/glue.h"

#include "opal/datatype/opal_convertor.h"

#include <float.h>
#include <string.h>
#include <sys/uio.h>

static bool has_long_doubles(const opal_datatype_t *layout) {
  return (layout->bdt_used &
          (MPI_LONG_DOUBLE->super.bdt_used | MPI_C_LONG_DOUBLE_COMPLEX->super.bdt_used)) != 0;
}

void gpuccl_describe_type(void *type, struct gpuccl_type *description) {
  const opal_datatype_t *layout = &((ompi_datatype_t *)type)->super;
  description->size = layout->size;
  description->extent = layout->ub - layout->lb;
  description->lowest = layout->true_lb;
  description->span = layout->true_ub - layout->true_lb;
  description->predefined = ompi_datatype_is_predefined((ompi_datatype_t *)type) ||
                            gpuccl_own_element_of(type) != GPUCCL_ELEMENT_NONE;
  description->solid = (layout->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0;
  description->packs_wrongly = has_long_doubles(layout);
}

/* It ends soon after `most_bytes`. */
static void visit_first_pieces(void *type, size_t count, size_t most_bytes,
                               void (*visit)(void *, ptrdiff_t, size_t), void *context) {
  opal_convertor_t convertor;
  OBJ_CONSTRUCT(&convertor, opal_convertor_t);
  /* With no buffer, the addresses that come back are offsets. */
  opal_convertor_copy_and_prepare_for_send(
      ompi_mpi_local_convertor, &((ompi_datatype_t *)type)->super, count, NULL, 0, &convertor);
  for (int finished = 0; finished == 0 && convertor.bConverted < most_bytes;) {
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

void gpuccl_visit_pieces(void *type, size_t count, void (*visit)(void *, ptrdiff_t, size_t),
                         void *context) {
  visit_first_pieces(type, count, SIZE_MAX, visit, context);
}

void gpuccl_copy_elements(const void *from, void *to, size_t count, void *type) {
  ompi_datatype_copy_content_same_ddt(type, count, to, (char *)from);
}

struct piecewise {
  bool packs;
  uintptr_t elements;
  struct iovec rest;
};

static void copy_piece(void *context, ptrdiff_t offset, size_t length) {
  struct piecewise *copy = context;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr): the elements may start at MPI_BOTTOM. */
  void *piece = (void *)(copy->elements + offset);
  void *packed = copy->rest.iov_base;
  const size_t bytes = length < copy->rest.iov_len ? length : copy->rest.iov_len;
  memcpy(copy->packs ? packed : piece, copy->packs ? piece : packed, bytes);
  copy->rest = (struct iovec){(char *)packed + bytes, copy->rest.iov_len - bytes};
}

static void convert(bool packs, const void *elements, size_t count, void *type, struct iovec row) {
  const opal_datatype_t *layout = &((ompi_datatype_t *)type)->super;
  struct piecewise copy = {packs, (uintptr_t)elements, row};
  if (opal_datatype_is_contiguous_memory_layout(layout, count > 1 ? 2 : 1)) {
    copy_piece(&copy, layout->true_lb, row.iov_len);
    return;
  }
  /* Open MPI does not pack part of a number. */
  if (has_long_doubles(layout) || row.iov_len % layout->size != 0) {
    visit_first_pieces(type, count, row.iov_len, copy_piece, &copy);
    return;
  }
  opal_convertor_t convertor;
  uint32_t rows = 1;
  size_t bytes = row.iov_len;
  OBJ_CONSTRUCT(&convertor, opal_convertor_t);
  if (packs) {
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, layout, count, elements, 0,
                                             &convertor);
    opal_convertor_pack(&convertor, &row, &rows, &bytes);
  } else {
    opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, layout, count, elements, 0,
                                             &convertor);
    opal_convertor_unpack(&convertor, &row, &rows, &bytes);
  }
  OBJ_DESTRUCT(&convertor);
}

void gpuccl_pack(const void *elements, size_t count, void *type, void *packed, size_t bytes) {
  convert(true, elements, count, type, (struct iovec){packed, bytes});
}

void gpuccl_unpack(void *elements, size_t count, void *type, const void *packed, size_t bytes) {
  convert(false, elements, count, type, (struct iovec){(void *)packed, bytes});
}

bool gpuccl_is_number(void *type) {
  const ompi_datatype_t *datatype = type;
  if (!ompi_datatype_is_predefined(datatype)) {
    return true;
  }
  const int sort = ompi_op_ddt_map[datatype->id];
  return sort != OMPI_OP_BASE_TYPE_BOOL && sort != OMPI_OP_BASE_TYPE_LOGICAL && type != MPI_BYTE &&
         type != MPI_PACKED && type != MPI_CHAR && type != MPI_WCHAR && type != MPI_CHARACTER &&
         type != MPI_C_BOOL && type != MPI_CXX_BOOL;
}

/* The engine lets one thread at a time use this. */
static int note_key = MPI_KEYVAL_INVALID;

static int free_note(MPI_Datatype type, int key, void *note, void *extra) {
  gpuccl_free_type_note(note);
  return MPI_SUCCESS;
}

void *gpuccl_type_note(void *type) {
  void *note = NULL;
  int found = 0;
  if (note_key == MPI_KEYVAL_INVALID) {
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, free_note, &note_key, NULL);
  }
  PMPI_Type_get_attr(type, note_key, &note, &found);
  return found != 0 ? note : NULL;
}

void gpuccl_forget_note_key(void) { note_key = MPI_KEYVAL_INVALID; }

void gpuccl_set_type_note(void *type, void *note) { PMPI_Type_set_attr(type, note_key, note); }

static enum gpuccl_element integer_of(size_t size, bool is_signed) {
  switch (size) {
  case 1: return is_signed ? GPUCCL_ELEMENT_I8 : GPUCCL_ELEMENT_U8;
  case 2: return is_signed ? GPUCCL_ELEMENT_I16 : GPUCCL_ELEMENT_U16;
  case 4: return is_signed ? GPUCCL_ELEMENT_I32 : GPUCCL_ELEMENT_U32;
  case 8: return is_signed ? GPUCCL_ELEMENT_I64 : GPUCCL_ELEMENT_U64;
  default: return GPUCCL_ELEMENT_NONE;
  }
}

static enum gpuccl_element long_double_as(enum gpuccl_element x87, enum gpuccl_element quadruple) {
  return sizeof(long double) != 16 ? GPUCCL_ELEMENT_NONE
         : LDBL_MANT_DIG == 64     ? x87
         : LDBL_MANT_DIG == 113    ? quadruple
                                   : GPUCCL_ELEMENT_NONE;
}

/* Not by mpi.h, since the internal headers may be from a tree that was configured without them. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern __attribute__((weak)) ompi_predefined_datatype_t ompi_mpi_real16, ompi_mpi_complex32;

enum gpuccl_element gpuccl_element_of(void *type) {
  const ompi_datatype_t *datatype = type;
  const size_t size = datatype->super.size;
  if (!ompi_datatype_is_predefined(datatype)) {
    return gpuccl_own_element_of(type);
  }
  /* Open MPI takes these for long doubles, which on x86 they are not. */
  if (type == &ompi_mpi_real16 || type == &ompi_mpi_complex32) {
    return type == &ompi_mpi_real16 ? GPUCCL_ELEMENT_F128 : GPUCCL_ELEMENT_COMPLEX_F128;
  }
  switch (ompi_op_ddt_map[datatype->id]) {
  case OMPI_OP_BASE_TYPE_INT8_T:
  case OMPI_OP_BASE_TYPE_INT16_T:
  case OMPI_OP_BASE_TYPE_INT32_T:
  case OMPI_OP_BASE_TYPE_INT64_T:
  case OMPI_OP_BASE_TYPE_INTEGER:
  case OMPI_OP_BASE_TYPE_LONG: return integer_of(size, true);
  case OMPI_OP_BASE_TYPE_BOOL:
  case OMPI_OP_BASE_TYPE_LOGICAL:
  case OMPI_OP_BASE_TYPE_BYTE:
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
  case OMPI_OP_BASE_TYPE_C_FLOAT_COMPLEX: return GPUCCL_ELEMENT_COMPLEX_F32;
  case OMPI_OP_BASE_TYPE_C_DOUBLE_COMPLEX: return GPUCCL_ELEMENT_COMPLEX_F64;
  case OMPI_OP_BASE_TYPE_LONG_DOUBLE:
    return long_double_as(GPUCCL_ELEMENT_F80, GPUCCL_ELEMENT_F128);
  case OMPI_OP_BASE_TYPE_C_LONG_DOUBLE_COMPLEX:
    return long_double_as(GPUCCL_ELEMENT_COMPLEX_F80, GPUCCL_ELEMENT_COMPLEX_F128);
  case OMPI_OP_BASE_TYPE_LONG_DOUBLE_INT:
    return long_double_as(GPUCCL_ELEMENT_F80_I32, GPUCCL_ELEMENT_F128_I32);
  case OMPI_OP_BASE_TYPE_SHORT_INT: return GPUCCL_ELEMENT_I16_I32;
  case OMPI_OP_BASE_TYPE_FLOAT_INT: return GPUCCL_ELEMENT_F32_I32;
  case OMPI_OP_BASE_TYPE_DOUBLE_INT: return GPUCCL_ELEMENT_F64_I32;
  case OMPI_OP_BASE_TYPE_LONG_INT: return size == 12 ? GPUCCL_ELEMENT_I64_I32 : GPUCCL_ELEMENT_NONE;
  case OMPI_OP_BASE_TYPE_2INT:
  case OMPI_OP_BASE_TYPE_2INTEGER: return size == 8 ? GPUCCL_ELEMENT_I32_I32 : GPUCCL_ELEMENT_NONE;
  case OMPI_OP_BASE_TYPE_2REAL:
  case OMPI_OP_BASE_TYPE_2DOUBLE_PRECISION:
    return size == 8    ? GPUCCL_ELEMENT_F32_F32
           : size == 16 ? GPUCCL_ELEMENT_F64_F64
                        : GPUCCL_ELEMENT_NONE;
  default: return gpuccl_own_element_of(type);
  }
}

enum gpuccl_operator gpuccl_operator_of(void *op) {
  static const MPI_Op handles[GPUCCL_OPERATOR_COUNT] = {
      [GPUCCL_OPERATOR_SUM] = MPI_SUM,          [GPUCCL_OPERATOR_PRODUCT] = MPI_PROD,
      [GPUCCL_OPERATOR_MIN] = MPI_MIN,          [GPUCCL_OPERATOR_MAX] = MPI_MAX,
      [GPUCCL_OPERATOR_AND] = MPI_LAND,         [GPUCCL_OPERATOR_OR] = MPI_LOR,
      [GPUCCL_OPERATOR_XOR] = MPI_LXOR,         [GPUCCL_OPERATOR_BIT_AND] = MPI_BAND,
      [GPUCCL_OPERATOR_BIT_OR] = MPI_BOR,       [GPUCCL_OPERATOR_BIT_XOR] = MPI_BXOR,
      [GPUCCL_OPERATOR_MIN_INDEX] = MPI_MINLOC, [GPUCCL_OPERATOR_MAX_INDEX] = MPI_MAXLOC};
  for (int i = 0; i < GPUCCL_OPERATOR_COUNT; ++i) {
    if (handles[i] == op) {
      return i;
    }
  }
  return gpuccl_own_operator_of(op);
}
