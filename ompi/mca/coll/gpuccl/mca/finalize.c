/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the oldest last. So one from
 * MPI_Init sees the end of all the program's calls, while messages still work. */
#include "mca/glue.h"

#include "ompi/attribute/attribute.h"

static int exchange_reports(MPI_Comm comm, int key, void *value, void *context) {
  gpuccl_exchange_reports();
  return MPI_SUCCESS;
}

/* MPI's own functions for this refuse to run within MPI_Init. */
void gpuccl_report_at_finalize(void) {
  ompi_attribute_fn_ptr_union_t on_copy;
  ompi_attribute_fn_ptr_union_t on_delete;
  on_copy.attr_communicator_copy_fn =
      (__typeof__(on_copy.attr_communicator_copy_fn))(void (*)(void))MPI_COMM_NULL_COPY_FN;
  on_delete.attr_communicator_delete_fn = exchange_reports;
  ompi_communicator_t *self = MPI_COMM_SELF;
  int key = MPI_KEYVAL_INVALID;
  if (ompi_attr_create_keyval(COMM_ATTR, on_copy, on_delete, &key, NULL, 0, NULL) == OMPI_SUCCESS) {
    ompi_attr_set_c(COMM_ATTR, self, &self->c_keyhash, key, NULL, false);
    ompi_attr_free_keyval(COMM_ATTR, &key, false);
  }
}
