#include "mca/glue.h"
#include "mca/handles.h"

#include "ompi/mca/coll/base/base.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/argv.h"

#include <stdio.h>
#include <string.h>

static int register_variables(void);
static int open_component(void);
static int close_component(void);
static int start_engine(bool progress_threads, bool mpi_threads);
static mca_coll_base_module_t *query_communicator(ompi_communicator_t *comm, int *priority);

static enum { off, on, guest } state;
/* gpuccl, and not the program, has asked for MPI_THREAD_MULTIPLE. */
static bool added_threads;
/* Set by a library that calls MPI from threads of its own. */
static void (*tell_threaded_library)(void);

__attribute__((visibility("default"))) const mca_coll_base_component_t mca_coll_gpuccl_component = {
    .collm_version =
        {
            GPUCCL_COLL_VERSION,
            .mca_component_name = "gpuccl",
            MCA_BASE_MAKE_VERSION(component, GPUCCL_VERSION_MAJOR, GPUCCL_VERSION_MINOR,
                                  GPUCCL_VERSION_PATCH),
            .mca_open_component = open_component,
            .mca_close_component = close_component,
            .mca_register_component_params = register_variables,
        },
    .collm_init_query = start_engine,
    .collm_comm_query = query_communicator,
};

static int read_last_path(const struct mca_base_pvar_t *variable, void *value, void *object) {
  gpuccl_last_path(value);
  return OMPI_SUCCESS;
}

static int read_last_plan(const struct mca_base_pvar_t *variable, void *value, void *object) {
  gpuccl_last_plan(value);
  return OMPI_SUCCESS;
}

static int read_counter(const struct mca_base_pvar_t *variable, void *value, void *object) {
  *(unsigned long long *)value = gpuccl_count(*(const enum gpuccl_counter *)variable->ctx);
  return OMPI_SUCCESS;
}

static int size_text(struct mca_base_pvar_t *variable, mca_base_pvar_event_t event, void *object,
                     int *count) {
  if (event == MCA_BASE_PVAR_HANDLE_BIND) {
    *count = gpuccl_path_capacity;
  }
  return OMPI_SUCCESS;
}

static void register_reading(const char *name, const char *help, mca_base_var_type_t type,
                             mca_base_get_value_fn_t read, void *context) {
  mca_base_component_pvar_register(
      &mca_coll_gpuccl_component.collm_version, name, help, OPAL_INFO_LVL_5,
      MCA_BASE_PVAR_CLASS_GENERIC, type, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
      MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read, NULL,
      type == MCA_BASE_VAR_TYPE_STRING ? size_text : NULL, context);
}

/* All are strings, because Open MPI would answer a bad number or word by dropping the component. */
static int register_variables(void) {
  const mca_base_component_t *component = &mca_coll_gpuccl_component.collm_version;
  for (struct gpuccl_parameter *parameter = gpuccl_parameters(); parameter->name != NULL;
       ++parameter) {
    parameter->value = (char *)parameter->default_value;
    mca_base_component_var_register(component, parameter->name, parameter->help,
                                    MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_SETTABLE,
                                    OPAL_INFO_LVL_1 + parameter->level - 1,
                                    MCA_BASE_VAR_SCOPE_ALL_EQ, &parameter->value);
  }
  register_reading(
      "last_path",
      "The path that this process's last collective, or send or receive on a GPU, took",
      MCA_BASE_VAR_TYPE_STRING, read_last_path, NULL);
  register_reading("last_plan", "The machine that this process's last plan was made for",
                   MCA_BASE_VAR_TYPE_STRING, read_last_plan, NULL);
  static struct {
    enum gpuccl_counter counter;
    const char *name;
    const char *help;
  } counters[] = {
      {gpuccl_launches, "launches", "Kernels that this process has launched on its GPU"},
      {gpuccl_rounds_in_place, "zero_copy_enqueues",
       "Collectives on streams that worked on peers' buffers, in communicators that still exist"},
      {gpuccl_network_bytes, "network_bytes", "Bytes that this process has sent to other nodes"},
      {gpuccl_network_peers, "network_peers",
       "Ranks on other nodes that this process is connected to"}};
  for (size_t i = 0; i < sizeof counters / sizeof counters[0]; ++i) {
    register_reading(counters[i].name, counters[i].help, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG,
                     read_counter, &counters[i].counter);
  }
  return OMPI_SUCCESS;
}

/* How many components --mca coll names, if gpuccl is one of them. */
static int names_with_gpuccl(void) {
  const char *selection = ompi_coll_base_framework.framework_selection;
  if (selection == NULL || selection[0] == '^') {
    return 0;
  }
  char **names = opal_argv_split(selection, ',');
  const int count = opal_argv_count(names);
  bool named = false;
  for (int i = 0; i < count; ++i) {
    named |= strcmp(names[i], "gpuccl") == 0;
  }
  opal_argv_free(names);
  return named ? count : 0;
}

/* "--mca coll gpuccl" leaves out the components that gpuccl stands on. This opens them in a scratch
 * framework and moves them to the real one, which then selects and closes them as usual. */
static int bring_back_stock_components(void) {
  mca_base_framework_t *real = &ompi_coll_base_framework;
  mca_base_framework_t scratch = *real;
  char all_others[] = "^gpuccl";
  scratch.framework_selection = all_others;
  OBJ_CONSTRUCT(&scratch.framework_components, opal_list_t);
  OBJ_CONSTRUCT(&scratch.framework_failed_components, opal_list_t);

  int result = mca_base_framework_components_register(&scratch, MCA_BASE_REGISTER_DEFAULT);
  if (result == OMPI_SUCCESS) {
    result = mca_base_framework_components_open(&scratch, MCA_BASE_OPEN_DEFAULT);
  }
  /* Ahead of gpuccl, where the loop that is opening it has already been. */
  opal_list_join(&real->framework_components, opal_list_get_first(&real->framework_components),
                 &scratch.framework_components);
  opal_list_join(&real->framework_failed_components,
                 opal_list_get_end(&real->framework_failed_components),
                 &scratch.framework_failed_components);
  OBJ_DESTRUCT(&scratch.framework_components);
  OBJ_DESTRUCT(&scratch.framework_failed_components);
  return result;
}

/* These stop the job. An error would only drop the component, and the program would then crash on a
 * GPU buffer. */
static void require_fitting_open_mpi(void) {
  char reason[256];
  if (!gpuccl_fits_open_mpi(reason, sizeof reason)) {
    char text[2 * sizeof reason];
    snprintf(text, sizeof text,
             "gpuccl was built for another Open MPI. %s Build it again against this one, with "
             "configure --with-ompi=DIR",
             reason);
    gpuccl_say("error", text);
    gpuccl_stop_job();
  }
}

static void open_engine(void) {
  const struct gpuccl_host host = gpuccl_make_host(state == guest);
  if (gpuccl_open(&host) != OMPI_SUCCESS) {
    gpuccl_stop_job();
  }
  opal_progress_register(gpuccl_progress);
}

void mca_coll_gpuccl_expect_threads(void (*opened)(void)) { tell_threaded_library = opened; }

bool mca_coll_gpuccl_has_threads(void) { return ompi_mpi_thread_multiple; }

static int open_component(void) {
  if (tell_threaded_library != NULL) {
    tell_threaded_library();
  }
  const int named = names_with_gpuccl();
  if (named == 0 && !gpuccl_parameter_is_on("enable")) {
    return OMPI_ERR_NOT_AVAILABLE;
  }
  require_fitting_open_mpi();
  gpuccl_announce();
  gpuccl_announce_mailbox();
  /* The point-to-point is chosen after this. */
  if (!ompi_mpi_thread_multiple && (tell_threaded_library != NULL ||
                                    gpuccl_needs_threads((int)ompi_process_info.num_procs,
                                                         ompi_process_info.num_local_peers + 1))) {
    added_threads = true;
    ompi_mpi_thread_multiple = true;
    opal_set_using_threads(true);
  }
  return named == 1 ? bring_back_stock_components() : OMPI_SUCCESS;
}

static int start_engine(bool progress_threads, bool mpi_threads) {
  state = on;
  if (added_threads) {
    gpuccl_keep_one_sided();
  }
  open_engine();
  char reason[128];
  if (!gpuccl_check_job(reason, sizeof reason)) {
    gpuccl_say("error", reason);
    gpuccl_release_other_ranks();
    gpuccl_stop_job();
  }
  gpuccl_stand_before_pml();
  return OMPI_SUCCESS;
}

void gpuccl_start_if_off(void) {
  if (state == off) {
    state = guest;
    require_fitting_open_mpi();
    open_engine();
    gpuccl_join_as_guest();
  }
}

static mca_coll_base_module_t *query_communicator(ompi_communicator_t *comm, int *priority) {
  return (state == guest ? gpuccl_query_as_guest : gpuccl_query_communicator)(comm, priority);
}

static int close_component(void) {
  gpuccl_leave_pml();
  opal_progress_unregister(gpuccl_progress);
  gpuccl_close();
  gpuccl_forget_note_key();
  return OMPI_SUCCESS;
}
