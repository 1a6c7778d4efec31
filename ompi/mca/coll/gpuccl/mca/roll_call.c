/* Finds ranks that lack gpuccl, which the others would wait for without end. */
#include "mca/glue.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static char key[] = "coll.gpuccl";

/* As bits. */
enum presence { absent = 0, present = 1, reproducible = 2, reporting = 4 };

static int own_presence(void) {
  return present | (gpuccl_parameter_is_on("reproducible") ? reproducible : 0) |
         (gpuccl_parameter_is_on("report") ? reporting : 0);
}

static int presence_of(opal_process_name_t *name) {
  if (name->jobid == OMPI_PROC_MY_NAME->jobid && name->vpid == OMPI_PROC_MY_NAME->vpid) {
    return own_presence();
  }
  int presence = absent;
  int *value = &presence;
  int result = OPAL_SUCCESS;
  OPAL_MODEX_RECV_VALUE(result, key, name, &value, GPUCCL_PMIX_INT);
  return result == OPAL_SUCCESS ? presence : absent;
}

void gpuccl_announce(void) {
  int presence = own_presence();
  int result = OPAL_SUCCESS;
  OPAL_MODEX_SEND_VALUE(result, GPUCCL_PMIX_GLOBAL, key, &presence, GPUCCL_PMIX_INT);
  (void)result; /* The others then take this rank to lack gpuccl, and say so. */
}

/* If any rank differs, so does the next of some rank that has gpuccl. */
bool gpuccl_check_job(char *reason, size_t capacity) {
  opal_process_name_t next = *OMPI_PROC_MY_NAME;
  next.vpid = (next.vpid + 1) % ompi_process_info.num_procs;
  const int theirs = presence_of(&next);
  snprintf(reason, capacity,
           theirs == absent ? "gpuccl is on here, but is off or not installed on rank %u"
                            : "coll_gpuccl_reproducible differs between this rank and rank %u",
           (unsigned)next.vpid);
  return (theirs | reporting) == (own_presence() | reporting);
}

bool gpuccl_job_reports(void) {
  opal_process_name_t first = *OMPI_PROC_MY_NAME;
  first.vpid = 0;
  return (presence_of(&first) & reporting) != 0;
}

static void note_arrival(int status, void *arrived) { atomic_store((atomic_bool *)arrived, true); }

void gpuccl_release_other_ranks(void) {
  static atomic_bool arrived;
  gpuccl_start_fence(note_arrival, &arrived);
  for (int milliseconds = 0; milliseconds < 5000 && !arrived; ++milliseconds) {
    usleep(1000);
  }
}

bool gpuccl_is_one_job(ompi_group_t *group) {
  for (int rank = 0; rank < ompi_group_size(group); ++rank) {
    if (ompi_group_get_proc_name(group, rank).jobid != OMPI_PROC_MY_NAME->jobid) {
      return false;
    }
  }
  return true;
}

bool gpuccl_runs_in_all(ompi_group_t *group) {
  for (int rank = 0; rank < ompi_group_size(group); ++rank) {
    opal_process_name_t name = ompi_group_get_proc_name(group, rank);
    if (name.jobid != OMPI_PROC_MY_NAME->jobid && presence_of(&name) == absent) {
      return false;
    }
  }
  return true;
}
