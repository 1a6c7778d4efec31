#include "api/nccl/startup.hpp"

#include "api/nccl/errors.hpp"
#include "mca/handles.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <mutex>
#include <thread>
#include <unistd.h>
#include <utility>

namespace gpuccl::nccl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The process that has started MPI as this rank. Its children inherit all that makes it a rank.
constexpr const char *owner_variable = "GPUCCL_NCCL_PROCESS";

enum class Start { none, by_program, begun, opened, done };
std::atomic<Start> start = Start::none;
std::atomic<bool> ended = false;
std::atomic<bool> program_ends_mpi = false;

const char *launchers_rank() {
  const char *const owner = std::getenv(owner_variable);
  if ((owner != nullptr && std::atoi(owner) != getpid()) ||
      std::getenv("TORCHELASTIC_RUN_ID") != nullptr) {
    return nullptr;
  }
  for (const char *name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const char *value = std::getenv(name)) {
      return value;
    }
  }
  return nullptr;
}

bool is_initialized() {
  int flag = 0;
  PMPI_Initialized(&flag);
  return flag != 0;
}

bool program_links(std::string_view library) {
  const link_map &program = *_r_debug.r_map;
  ElfW(Addr) strings = 0;
  for (const ElfW(Dyn) *entry = program.l_ld; entry->d_tag != DT_NULL; ++entry) {
    strings = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : strings;
  }
  // The loader leaves the address as it is in the file where that section is read-only.
  strings += strings < program.l_addr ? program.l_addr : 0;
  for (const ElfW(Dyn) *entry = program.l_ld; entry->d_tag != DT_NULL; ++entry) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto *name = reinterpret_cast<const char *>(strings + entry->d_un.d_val);
    if (entry->d_tag == DT_NEEDED && std::string_view(name).starts_with(library)) {
      return true;
    }
  }
  return false;
}

bool takes_programs_init() {
  Dl_info first{};
  Dl_info own{};
  void *const function = dlsym(dlopen(nullptr, RTLD_LAZY), "MPI_Init");
  return dladdr(function, &first) != 0 && dladdr(&start, &own) != 0 &&
         first.dli_fbase == own.dli_fbase;
}

void ask_for_report() {
  const char *const level = std::getenv("NCCL_DEBUG");
  if (level != nullptr && (strcasecmp(level, "INFO") == 0 || strcasecmp(level, "TRACE") == 0)) {
    setenv("OMPI_MCA_coll_gpuccl_report", "1", 0);
  }
}

/// A rank that fails must not wait for the others. The launcher then ends them.
void end_mpi(int status, void * /*argument*/) {
  if (status == 0 && start >= Start::begun && !program_ends_mpi && launchers_rank() != nullptr) {
    await("MPI_Init, which needs an NCCL call on every rank", [] { return start == Start::done; });
    // A job that outlives a rank may leave MPI_Finalize waiting for it, and does not need that
    // call.
    const bool may_lack_a_rank =
        has_met_remote_error() && std::getenv("OMPI_MCA_orte_enable_recovery") != nullptr;
    if (!mpi_has_ended() && !may_lack_a_rank) {
      PMPI_Finalize();
    }
  }
}

/// True if this library has started MPI, which is then running. Otherwise it never will.
bool join_start() {
  program_ends_mpi = true;
  Start seen = Start::none;
  if (start.compare_exchange_strong(seen, Start::by_program) || seen == Start::by_program) {
    ask_for_report();
    return false;
  }
  await("the other ranks in MPI_Init", [] { return start == Start::done; });
  return true;
}

__attribute__((constructor)) void on_load() {
  mca_coll_gpuccl_expect_threads([] {
    Start begun = Start::begun;
    start.compare_exchange_strong(begun, Start::opened);
  });
  ask_for_report();
  // What torchrun would have set.
  for (const auto &[theirs, own] : {std::pair{"RANK", "OMPI_COMM_WORLD_RANK"},
                                    {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"},
                                    {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"},
                                    {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"}}) {
    if (const char *value = std::getenv(own)) {
      setenv(theirs, value, 0);
    }
  }
  if (program_links("libnccl.so") || program_links("librccl.so")) {
    guarded("MPI_Init", start_mpi_early);
    // A handler from before main() runs only after the libraries' destructors, UCX's among them.
    // This thread's destructors run first of all, and can add one that is in time.
    struct EndsInTime {
      ~EndsInTime() { on_exit(end_mpi, nullptr); }
    };
    thread_local const EndsInTime ends_in_time;
  }
}

} // namespace

int world_rank() {
  require(!mpi_has_ended(), "MPI has been finalized", ncclInvalidUsage);
  int rank = 0;
  if (mpi_is_running()) {
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
  }
  const char *const text = launchers_rank();
  require(text != nullptr,
          "this process is not a rank of an MPI job. Start one process for each GPU, and not "
          "through torchrun: mpirun -np N --mca coll gpuccl -x LD_PRELOAD=.../libnccl.so.2 "
          "PROGRAM, or srun --mpi=pmix",
          ncclInvalidUsage);
  return std::atoi(text);
}

uint64_t job_id() {
  const char *const name = std::getenv("PMIX_NAMESPACE");
  return std::hash<std::string_view>{}(name != nullptr ? name : "");
}

void start_mpi_early() {
  if (start == Start::none && launchers_rank() != nullptr && !program_links("libmpi") &&
      takes_programs_init()) {
    start_mpi();
  }
}

void start_mpi() {
  Start none = Start::none;
  if (is_initialized() || !start.compare_exchange_strong(none, Start::begun)) {
    return;
  }
  ask_for_report();
  setenv(owner_variable, std::to_string(getpid()).c_str(), 1);
  on_exit(end_mpi, nullptr);
  std::thread([] {
    int provided = 0;
    PMPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    start = Start::done;
  }).detach();
  // Until then it changes the environment and patches the C library, which no other thread may be
  // using. Without the component, nothing tells of that moment.
  for (const auto end = Clock::now() + 5s; start == Start::begun && Clock::now() < end;) {
    std::this_thread::sleep_for(200us);
  }
}

bool mpi_is_running() {
  if (const Start now = start;
      now == Start::begun || now == Start::opened || !is_initialized() || mpi_has_ended()) {
    return false;
  }
  static std::once_flag once;
  std::call_once(once, [] {
    const auto notice = [](MPI_Comm, int, void *, void *) {
      ended = true;
      at_mpi_end();
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, notice, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  });
  return true;
}

bool mpi_has_ended() {
  int flag = 0;
  return ended || (PMPI_Finalized(&flag), flag != 0);
}

void await(const char *what, const std::function<bool()> &done) {
  const Clock::time_point begin = Clock::now();
  for (bool said = false; !done();) {
    const Clock::duration waited = Clock::now() - begin;
    if (waited > 60s && !std::exchange(said, true)) {
      say("warning", std::string("this rank has waited 60 s for ") + what);
    }
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 2ms));
  }
}

} // namespace gpuccl::nccl

using namespace gpuccl::nccl;

// A program may turn to MPI after its first NCCL call, as Python does when it imports mpi4py.
int MPI_Init(int *count, char ***arguments) {
  return join_start()
             ? MPI_SUCCESS
             : reinterpret_cast<decltype(&MPI_Init)>(dlsym(RTLD_NEXT, __func__))(count, arguments);
}

int MPI_Init_thread(int *count, char ***arguments, int required, int *provided) {
  return join_start() ? PMPI_Query_thread(provided)
                      : reinterpret_cast<decltype(&MPI_Init_thread)>(dlsym(RTLD_NEXT, __func__))(
                            count, arguments, required, provided);
}

ncclResult_t ncclGetVersion(int *version) {
  return guarded(__func__, [&] {
    require(version != nullptr, "the pointer is null");
    *version = 23200;
    // PyTorch asks on all ranks as it makes its first process group.
    start_mpi_early();
  });
}
