#include "contrib/info/open_mpi.hpp"

#include "contrib/harness/controls.hpp"
#include "contrib/harness/memory.hpp"
#include "plan/wiring_facts.hpp"

#include <iostream>
#include <set>

namespace info {
namespace {

using Words = std::array<char, 256>;

struct RankRecord {
  Words host{}, small_path{}, large_path{}, plan{};
  gpuccl::BusId bus_id{};
  int visible_gpus = 0;
};

struct GpuRecord {
  uint64_t identity;
  gpuccl::Wiring wiring;
};

Words words_of(const std::string &text) {
  Words words{};
  text.copy(words.data(), words.size() - 1);
  return words;
}

/// Empty on all ranks but the first.
template <class Record> std::vector<Record> gathered(const Record &own, MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  std::vector<Record> all(rank == 0 ? size : 0);
  MPI_Gather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, 0, comm);
  return all;
}

bool has_component(const std::string &name) {
  int index = 0;
  return MPI_T_cvar_get_index((name + "_major_version").c_str(), &index) == MPI_SUCCESS;
}

bool is_set(const char *variable) {
  int index = 0;
  int count = 0;
  MPI_T_cvar_handle handle{};
  // Open MPI keeps these as a bool or as an int.
  int value = 0;
  if (MPI_T_cvar_get_index(variable, &index) == MPI_SUCCESS &&
      MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) == MPI_SUCCESS) {
    MPI_T_cvar_read(handle, &value);
    MPI_T_cvar_handle_free(&handle);
  }
  return value != 0;
}

/// Twice, since buffers are mapped from their second call on.
std::string path_of_allreduce(size_t bytes, const harness::Controls &controls) {
  const auto buffer = harness::Region::allocate(harness::Memory::device, bytes);
  buffer.upload(std::vector<char>(bytes).data());
  for (int call = 0; call < 2; ++call) {
    MPI_Allreduce(MPI_IN_PLACE, buffer.start.get(), static_cast<int>(bytes / sizeof(float)),
                  MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  return controls.last_path();
}

/// For the first rank of each node.
topo::RuntimeFacts facts_of_node(const GpuRecord &own, gpuccl::Backend backend) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  std::set<uint64_t> seen;
  std::vector<gpuccl::Wiring> wirings;
  for (const GpuRecord &gpu : gathered(own, node)) {
    if (gpu.wiring.bus_id[0] != 0 && seen.insert(gpu.identity).second) {
      wirings.push_back(gpu.wiring);
    }
  }
  MPI_Comm_free(&node);
  return facts_of(wirings, backend);
}

Job run_job() {
  const harness::Controls controls;
  gpuccl::Device &device = harness::device();
  gpuccl::Runtime &runtime = device.runtime();
  const GpuRecord gpu{device.facts().identity,
                      with_kfd_links(runtime.wiring(device.facts().ordinal))};
  RankRecord own{.bus_id = gpu.wiring.bus_id,
                 .visible_gpus =
                     runtime.backend() == gpuccl::Backend::cpu ? 0 : runtime.device_count()};
  static_assert(sizeof(Words) >= MPI_MAX_PROCESSOR_NAME);
  int length = 0;
  MPI_Get_processor_name(own.host.data(), &length);
  // Without gpuccl, a device buffer could crash Open MPI.
  if (controls.active()) {
    own.small_path = words_of(path_of_allreduce(8, controls));
    own.large_path = words_of(path_of_allreduce(size_t{8} << 20, controls));
    own.plan = words_of(controls.last_plan());
  }

  Job job{ask_open_mpi(),
          {},
          1,
          facts_of_node(gpu, runtime.backend()),
          harness::Controls::get("topology").value_or("")};
  std::set<std::string> hosts;
  for (const RankRecord &rank : gathered(own, MPI_COMM_WORLD)) {
    job.ranks.push_back({rank.host.data(), topo::normal_bus_id(rank.bus_id.data()),
                         rank.visible_gpus, rank.small_path.data(), rank.large_path.data(),
                         rank.plan.data()});
    hosts.insert(rank.host.data());
  }
  job.nodes = static_cast<int>(hosts.size());
  return job;
}

} // namespace

OpenMpi ask_open_mpi() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int number = 0;
  MPI_Get_library_version(text.data(), &number);
  const std::string version(text.data());
  MPI_T_init_thread(MPI_THREAD_SINGLE, &number);
  OpenMpi found{version.substr(0, version.find(',')), has_component("coll_gpuccl"),
                is_set("opal_built_with_cuda_support") || has_component("accelerator_cuda"),
                has_component("accelerator_rocm")};
  MPI_T_finalize();
  return found;
}

bool was_launched() {
  const char *tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ||
         (std::getenv("PMIX_RANK") != nullptr && tasks != nullptr && std::atoi(tasks) > 1);
}

std::optional<Job> try_job() {
  MPI_Init(nullptr, nullptr);
  Job job;
  try {
    job = run_job();
  } catch (const std::exception &error) {
    std::cerr << "gpuccl-info: " << error.what() << "\n";
    MPI_Abort(MPI_COMM_WORLD, 1); // The other ranks may be in a collective.
  }
  MPI_Finalize();
  return job.ranks.empty() ? std::nullopt : std::optional(job);
}

} // namespace info
