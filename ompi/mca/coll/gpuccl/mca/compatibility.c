/* Open MPI changes its structs between releases and build options, and loads a component anyway. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#include <stdio.h>
#include <string.h>

#define CLASS(type)                                                                                \
  { #type, sizeof(type), OBJ_CLASS(type) }

bool gpuccl_fits_open_mpi(char *reason, size_t capacity) {
  char built[32];
  char running[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  snprintf(built, sizeof built, "Open MPI v%d.%d.", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
  PMPI_Get_library_version(running, &length);
  if (strncmp(running, built, strlen(built)) != 0) {
    snprintf(reason, capacity, "It was built for %s%d, and this is %.*s.", built,
             OMPI_RELEASE_VERSION, (int)strcspn(running, ","), running);
    return false;
  }

  const struct {
    const char *name;
    size_t built_size;
    const opal_class_t *running;
  } classes[] = {CLASS(opal_list_t),
                 CLASS(mca_coll_base_module_t),
                 CLASS(ompi_communicator_t),
                 CLASS(ompi_coll_base_nbc_request_t),
                 CLASS(ompi_datatype_t),
                 CLASS(opal_convertor_t),
                 CLASS(ompi_op_t)};
  for (size_t i = 0; i < sizeof classes / sizeof classes[0]; ++i) {
    if (classes[i].built_size != classes[i].running->cls_sizeof) {
      snprintf(reason, capacity, "%s has %zu bytes here, and had %zu there.", classes[i].name,
               classes[i].running->cls_sizeof, classes[i].built_size);
      return false;
    }
  }
  return true;
}
