/* Preloaded, this makes Open MPI look like another build: RIG_CHANGE is "version" or "struct". */
#include "ompi_config.h"

#include "ompi/mca/coll/coll.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool changes(const char *what) {
  const char *change = getenv("RIG_CHANGE");
  return change != NULL && strcmp(change, what) == 0;
}

__attribute__((constructor)) static void grow_module(void) {
  if (changes("struct")) {
    OBJ_CLASS(mca_coll_base_module_t)->cls_sizeof += 8;
  }
}

int PMPI_Get_library_version(char *version, int *length) {
  *length = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "Open MPI v%s, package: rig",
                     changes("version") ? "4.10.2" : "4.1.0");
  return MPI_SUCCESS;
}
