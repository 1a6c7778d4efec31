/* All that differs between Open MPI 4.1, 5.0 and 6.0. */
#ifndef GPUCCL_MCA_VERSIONS_H
#define GPUCCL_MCA_VERSIONS_H

#include "ompi_config.h"

#include "core/bridge.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/base.h"
#include "ompi/mca/coll/coll.h"

#include <stdio.h>

#if OMPI_MAJOR_VERSION < 5

#include "opal/mca/pmix/pmix.h"

#define GPUCCL_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define GPUCCL_PMIX_INT OPAL_INT
#define GPUCCL_PMIX_GLOBAL OPAL_PMIX_GLOBAL
#define GPUCCL_PMIX_LOCAL OPAL_PMIX_LOCAL
#define gpuccl_start_fence(done, context) opal_pmix.fence_nb(NULL, 0, done, context)

static inline unsigned gpuccl_number_of(ompi_communicator_t *comm) {
  return ompi_comm_get_cid(comm);
}
static inline bool gpuccl_has_one_number(ompi_communicator_t *comm) { return true; }

/* MPI_Comm_set_info keeps a key that Open MPI does not know under another name. */
static inline bool gpuccl_read_info(opal_info_t *info, const char *key, char *value,
                                    size_t capacity) {
  char saved[OPAL_MAX_INFO_KEY + 1];
  int found = 0;
  snprintf(saved, sizeof saved, "%s%s", OPAL_INFO_SAVE_PREFIX, key);
  for (int i = 0; i < 2 && found == 0; ++i) {
    opal_info_get(info, i == 0 ? saved : key, (int)capacity - 1, value, &found);
  }
  return found != 0;
}

static inline void gpuccl_keep_info(ompi_communicator_t *comm, const char *key) {}

#else

#include "ompi/runtime/ompi_rte.h"
#include "opal/mca/pmix/pmix-internal.h"

#if OMPI_MAJOR_VERSION == 5
#define GPUCCL_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#else
#define GPUCCL_COLL_VERSION MCA_COLL_BASE_VERSION_3_0_0
#endif
#define GPUCCL_PMIX_INT PMIX_INT
#define GPUCCL_PMIX_GLOBAL PMIX_GLOBAL
#define GPUCCL_PMIX_LOCAL PMIX_LOCAL
#define gpuccl_start_fence(done, context) PMIx_Fence_nb(NULL, 0, NULL, 0, done, context)

static inline unsigned gpuccl_number_of(ompi_communicator_t *comm) {
  return ompi_comm_get_local_cid(comm);
}
/* On all its ranks. */
static inline bool gpuccl_has_one_number(ompi_communicator_t *comm) {
  return OMPI_COMM_IS_GLOBAL_INDEX(comm) != 0;
}

static inline bool gpuccl_read_info(opal_info_t *info, const char *key, char *value,
                                    size_t capacity) {
  opal_cstring_t *text = NULL;
  int found = 0;
  opal_info_get(info, key, &text, &found);
  if (found != 0) {
    snprintf(value, capacity, "%s", text->string);
    OBJ_RELEASE(text);
  }
  return found != 0 && value[0] != '\0';
}

static inline const char *gpuccl_accept_info(opal_infosubscriber_t *comm, const char *key,
                                             const char *value) {
  return value;
}

/* Open MPI drops the keys that no one has asked for. */
static inline void gpuccl_keep_info(ompi_communicator_t *comm, const char *key) {
  opal_infosubscribe_subscribe(&comm->super, key, "", gpuccl_accept_info);
}

#endif

/* The coll table's counts and arrays, and how they become the engine's and come back. The last kind
 * of array is Neighbor_alltoallw's displacements. */
#if OMPI_MAJOR_VERSION < 6

typedef int Count;
typedef const int *Counts;
typedef const int *Places;
typedef const MPI_Aint *Offsets;

#define GPUCCL_FROM_COUNTS(array) ((struct gpuccl_numbers){array, false})
#define GPUCCL_FROM_PLACES GPUCCL_FROM_COUNTS
#define GPUCCL_FROM_OFFSETS(array) ((struct gpuccl_numbers){array, true})
#define GPUCCL_TO_COUNTS(numbers) (numbers).values
#define GPUCCL_TO_PLACES(numbers) (numbers).values

/* The framework copies a module's functions into the table. */
#define GPUCCL_INSTALL(comm, slot, function, module)

#else

typedef size_t Count;
typedef ompi_count_array_t Counts;
typedef ompi_disp_array_t Places;
typedef ompi_disp_array_t Offsets;

#define GPUCCL_FROM_COUNTS(array)                                                                  \
  ((struct gpuccl_numbers){ompi_count_array_ptr(array), ompi_count_array_is_64bit(array)})
#define GPUCCL_FROM_PLACES(array)                                                                  \
  ((struct gpuccl_numbers){ompi_disp_array_ptr(array), ompi_disp_array_is_64bit(array)})
#define GPUCCL_FROM_OFFSETS GPUCCL_FROM_PLACES
#define GPUCCL_TO_COUNTS(numbers)                                                                  \
  ((numbers).wide ? ompi_count_array_create_c((numbers).values)                                    \
                  : ompi_count_array_create((numbers).values))
#define GPUCCL_TO_PLACES(numbers)                                                                  \
  ((numbers).wide ? ompi_disp_array_create_c((numbers).values)                                     \
                  : ompi_disp_array_create((numbers).values))

#define GPUCCL_INSTALL(comm, slot, function, module)                                               \
  MCA_COLL_INSTALL_API(comm, slot, function, module, "gpuccl")

#endif
#endif
