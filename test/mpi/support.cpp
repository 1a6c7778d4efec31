#include "test/mpi/support.hpp"

#include "device/cpu/cpu_runtime.hpp"
#include "device/cpu/cpu_stream.hpp"
#include "device/runtimes.hpp"

#include <dlfcn.h>
#include <fstream>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

std::atomic<uint64_t> yield_count = 0;
std::atomic<uint64_t> query_count = 0;

class CpuProgram final : public rig::Program {
public:
  bool has_context() override { return false; }
  void use_gpu_of(const void * /*address*/) override {}
  std::shared_ptr<void> make_stream() override { return streams().make_stream(); }
  void slow_copy(const char *from, char *to, size_t bytes, int milliseconds,
                 void *stream) override {
    const std::chrono::milliseconds delay(milliseconds);
    if (stream == nullptr) {
      return gpuccl::cpu::copy_on_default_stream({from, to, bytes}, delay);
    }
    gpuccl::cpu::WorkStream::of(stream).add([=] {
      std::this_thread::sleep_for(delay);
      gpuccl::cpu::read_unordered(from, to, bytes);
    });
  }
  void stay(rig::Stay * /*flags*/, void * /*stream*/) override {}
  void add(const unsigned long long *term, unsigned long long *total, void *stream) override {
    const auto real = [](const void *word) {
      return reinterpret_cast<unsigned long long *>(
          gpuccl::cpu::unguard(static_cast<const char *>(word)));
    };
    gpuccl::cpu::WorkStream::of(stream).add(
        [from = real(term), to = real(total)] { *to += *from; });
  }
  void read_unordered(const char *from, char *to, size_t bytes) override {
    gpuccl::cpu::read_unordered(from, to, bytes);
  }
  bool has_only_kernels(void * /*graph*/) override { return true; }
  int take_last_error() override { return 0; }
  int current_device() override { return 0; }
  void reset_device() override {}
  char *map_chunks(size_t /*bytes*/) override { return nullptr; }
  void remap_chunk(char * /*range*/) override {}
  void unmap_chunks(char * /*range*/, size_t /*bytes*/) override {}
};

gpuccl::Backend backend() {
  static const auto found =
      Controls::get("device") == "cpu" ? gpuccl::Backend::cpu : gpuccl::best_runtime().backend();
  return found;
}

MPI_Comm duplicate_world() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  return comm;
}

} // namespace

// These two stand in front of the real functions, to count the calls.
extern "C" int sched_yield() noexcept {
  ++yield_count;
  return static_cast<int>(syscall(SYS_sched_yield));
}

extern "C" int cuPointerGetAttributes(unsigned count, void *names, void **values,
                                      uint64_t address) {
  static const auto real = reinterpret_cast<decltype(&cuPointerGetAttributes)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuPointerGetAttributes"));
  query_count += gettid() == getpid() ? 1 : 0;
  return real(count, names, values, address);
}

uint64_t yields() { return yield_count; }
uint64_t cuda_pointer_queries() { return query_count; }

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

std::optional<Controls> &controls() {
  static auto *const instance = new std::optional<Controls>;
  return *instance;
}

bool has_threads() {
  int level = 0;
  MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

std::string last_path() { return controls()->last_path(); }

Region &early_region() {
  static auto *const region = new Region;
  return *region;
}

bool on_gpu() { return backend() != gpuccl::Backend::cpu; }

rig::Program &program() {
  static rig::Program *const instance = []() -> rig::Program * {
    if (!on_gpu()) {
      return new CpuProgram;
    }
    const std::string file =
        gpuccl::library_directory() + "/rig_" + std::string(name_of(backend())) + ".so";
    void *library = dlopen(file.c_str(), RTLD_NOW);
    if (library == nullptr) {
      throw std::runtime_error(dlerror());
    }
    return reinterpret_cast<rig::Program *(*)()>(dlsym(library, "rig_program"))();
  }();
  return *instance;
}

std::string path(const std::string &algorithm, const std::string &transports) {
  return algorithm + " device=" + std::string(name_of(backend())) + " transports=" + transports;
}

int64_t device_bytes_in_use() {
  if (on_gpu()) {
    return static_cast<int64_t>(device().facts().memory_bytes) - device().free_bytes();
  }
  int64_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("gpuccl-device") != std::string::npos) {
      bytes +=
          std::stoll(line.substr(line.find('-') + 1), nullptr, 16) - std::stoll(line, nullptr, 16);
    }
  }
  return bytes;
}

Group::Group(const Parameters &parameters) : Group(duplicate_world(), parameters) {}

Group::Group(MPI_Comm comm, const Parameters &parameters) : ranks(comm) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (const auto &[name, value] : parameters) {
    before_[name] = Controls::get(name).value_or("");
    Controls::set(name, value);
  }
}

Group::~Group() {
  for (const auto &[name, value] : before_) {
    EXPECT_NO_THROW(Controls::set(name, value));
  }
  if (ranks.comm != MPI_COMM_NULL) {
    MPI_Comm_free(&ranks.comm);
  }
}

void Group::expect(const Spec &spec, const std::string &expected_path) const {
  Trial trial(spec, ranks);
  SCOPED_TRACE(describe(spec));
  expect(trial, expected_path);
}

void Group::expect(Trial &trial, const std::string &expected_path) {
  EXPECT_EQ(trial.run(), MPI_SUCCESS);
  if (!expected_path.empty()) {
    EXPECT_EQ(last_path(), expected_path);
  }
  EXPECT_EQ(trial.check(), "");
}

Region delay_input(Trial &trial, void *stream) {
  const Region &send = trial.send().region();
  Region input = Region::allocate(Memory::device, send.bytes);
  std::vector<char> bytes(send.bytes);
  send.download(bytes.data());
  input.upload(bytes.data());
  send.upload(std::vector<char>(send.bytes).data());
  program().use_gpu_of(input.start.get());
  program().slow_copy(input.start.get(), send.start.get(), send.bytes, 20, stream);
  return input;
}

Parameters hand_fused(Parameters parameters) {
  parameters["allreduce_algorithm"] = parameters["alltoall_algorithm"] = "fused+direct";
  return parameters;
}

std::vector<Way> ways() {
  const int size = world_size();
  std::vector<Way> all;
  for (const int gpus : {1, 2, 4, 64}) {
    if (gpus == 1 || (gpus == 64 ? size > 1 : size > gpus)) {
      const std::string layout = "1x" + std::to_string(gpus);
      const char *algorithm = gpus == 1 ? "fused" : gpus == 64 ? "direct" : "fused+direct";
      all.push_back({layout, {{"layout", layout}}, path(algorithm, "zero-copy")});
      if (size > 1) {
        all.push_back({layout + " through the arena",
                       hand_fused({{"layout", layout}, {"zero_copy", "0"}}),
                       path(algorithm, "arena")});
      }
    }
  }
  return all;
}
