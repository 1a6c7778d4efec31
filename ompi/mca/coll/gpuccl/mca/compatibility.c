/* Open MPI changes its structs between releases and build options, and loads a component anyway. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/osc/base/base.h"

#include <stdio.h>
#include <string.h>

#define CLASS(type)                                                                                \
  { #type, sizeof(type), OBJ_CLASS(type) }

static ompi_osc_base_component_init_fn_t start_pt2pt;

static int start_pt2pt_without_threads(bool progress_threads, bool mpi_threads) {
  return start_pt2pt(progress_threads, false);
}

/* On TCP, osc/pt2pt is all that Open MPI 4.1 has. It takes its locks, but would refuse a program
 * with several threads. It is started after the collectives. */
void gpuccl_keep_one_sided(void) {
  mca_base_component_list_item_t *item = NULL;
  OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                    mca_base_component_list_item_t) {
    if (strcmp(item->cli_component->mca_component_name, "pt2pt") == 0) {
      ompi_osc_base_component_t *component = (ompi_osc_base_component_t *)item->cli_component;
      start_pt2pt = component->osc_init;
      component->osc_init = start_pt2pt_without_threads;
    }
  }
}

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
