#include "contrib/bench/ccl.hpp"

#include <algorithm>
#include <dlfcn.h>

namespace bench {
namespace {

using harness::Op;

// In the order of the library's enumerations.
constexpr std::array<std::string_view, 10> types{"int8",   "uint8",   "int32",   "uint32",
                                                 "int64",  "uint64",  "float16", "float",
                                                 "double", "bfloat16"};
constexpr std::array ops{Op::sum, Op::prod, Op::max, Op::min, Op::avg};

template <class List, class Value> int place_in(const List &list, const Value &value) {
  return static_cast<int>(std::ranges::find(list, value) - list.begin());
}

void *open_library(const std::string &file) {
  void *library = dlopen(file.c_str(), RTLD_NOW);
  if (library == nullptr) {
    throw std::runtime_error(dlerror());
  }
  return library;
}

} // namespace

void *Ccl::find(const char *name) const {
  void *function = dlsym(library_, name);
  if (function == nullptr) {
    throw std::runtime_error(dlerror());
  }
  return function;
}

template <class... Arguments> void Ccl::call(void *function, Arguments... arguments) const {
  if (const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) {
    const auto describe = reinterpret_cast<const char *(*)(int)>(find("ncclGetErrorString"));
    throw std::runtime_error(std::string("the peer library says: ") + describe(result));
  }
}

Ccl::Ccl(const std::string &file) : library_(open_library(file)) {
  const harness::Ranks world(MPI_COMM_WORLD);
  // The library works on the thread's current GPU, which is the first that the process sees.
  if (harness::device().runtime().device_count() > 1) {
    throw std::runtime_error(
        "--peer needs each rank to see one GPU only, as with CUDA_VISIBLE_DEVICES");
  }
  std::array<char, 128> id{};
  if (world.rank == 0) {
    call(find("ncclGetUniqueId"), id.data());
  }
  MPI_Bcast(id.data(), id.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
  call(find("ncclCommInitRank"), &comm_, static_cast<int>(world.local.size()), id, world.rank);
}

Ccl::~Ccl() { reinterpret_cast<int (*)(void *)>(dlsym(library_, "ncclCommDestroy"))(comm_); }

bool Ccl::has(const harness::Spec &spec) {
  return spec.kind != gpuccl_scan && spec.kind != gpuccl_exscan &&
         spec.kind != gpuccl_reduce_local && std::ranges::count(types, spec.element->name) > 0 &&
         std::ranges::count(ops, spec.op) > 0;
}

void Ccl::enqueue(harness::Trial &trial, const harness::Spec &spec,
                  const harness::Ranks &ranks) const {
  char *from = trial.send().base;
  char *to = trial.recv().base;
  const int type = place_in(types, spec.element->name);
  const int op = place_in(ops, spec.op);
  switch (spec.kind) {
  case gpuccl_allreduce:
    call(all_reduce_, from, to, spec.count, type, op, comm_, spec.stream);
    break;
  case gpuccl_reduce:
    call(reduce_, from, to, spec.count, type, op, spec.root, comm_, spec.stream);
    break;
  case gpuccl_reduce_scatter:
  case gpuccl_reduce_scatter_block:
    call(reduce_scatter_, from, to, spec.count, type, op, comm_, spec.stream);
    break;
  case gpuccl_bcast:
    to = ranks.rank == spec.root ? from : to;
    call(broadcast_, to, to, spec.count, type, spec.root, comm_, spec.stream);
    break;
  case gpuccl_allgather:
  case gpuccl_allgatherv: call(all_gather_, from, to, spec.count, type, comm_, spec.stream); break;
  default: exchange(trial, spec, ranks);
  }
}

void Ccl::exchange(harness::Trial &trial, const harness::Spec &spec,
                   const harness::Ranks &ranks) const {
  const harness::Reference &blocks = trial.reference();
  const size_t bytes = spec.count * spec.element->extent();
  const bool to_neighbors = harness::needs_topology(spec.kind);
  const bool to_root = harness::kind_names.at(spec.kind).starts_with("gather");
  call(group_start_);
  for (size_t i = 0; i < (to_neighbors ? ranks.targets.size() : blocks.send.size()); ++i) {
    const int peer = to_neighbors ? ranks.targets[i].id : to_root ? spec.root : static_cast<int>(i);
    if (peer >= 0) {
      call(send_, trial.send().base + i % blocks.send.size() * bytes, bytes, 0, peer, comm_,
           spec.stream);
    }
  }
  for (size_t i = 0; i < blocks.recv.size(); ++i) {
    for (const int peer : blocks.recv[i].ids) {
      call(receive_, trial.recv().base + i * bytes, bytes, 0, peer, comm_, spec.stream);
    }
  }
  call(group_end_);
}

} // namespace bench
