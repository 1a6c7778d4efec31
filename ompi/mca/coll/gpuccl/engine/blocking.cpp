#include "engine/blocking.hpp"

#include "engine/node_call.hpp"
#include "engine/staging.hpp"

#include <sched.h>

namespace gpuccl {
namespace {

/// Leaves the core to its other hardware thread, which may be the launcher's.
void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Job> void wait_for(Job &job, const gpuccl_host &host) {
  constexpr uint64_t polls_per_progress = 16;
  // Open MPI's progress yields if it knows that ranks outnumber cores. This is for when it does
  // not.
  constexpr uint64_t polls_before_yielding = 1024;
  for (uint64_t polls = 1; !job.advance(); ++polls) {
    relax();
    if (polls % polls_per_progress == 0) {
      host.progress();
      if (polls >= polls_before_yielding) {
        sched_yield();
      }
    }
  }
}

/// Looks only at what MPI makes equal on all ranks.
std::optional<Reduction> kernel_for(const Collective &collective) {
  const gpuccl_call &call = collective.call;
  const gpuccl_host &host = collective.process.host;
  if (call.kind != gpuccl_alltoall && call.kind != gpuccl_allreduce) {
    return {};
  }
  if (collective.communicator.remote_size > 0 || collective.recv.bytes() == 0) {
    return {};
  }
  if (call.kind == gpuccl_alltoall) {
    return Reduction{};
  }
  const Reduction reduction{host.element_of(call.recv.type), host.operator_of(call.op)};
  const bool known =
      reduction.element != GPUCCL_ELEMENT_NONE && reduction.op != GPUCCL_OPERATOR_NONE;
  return known ? std::optional(reduction) : std::nullopt;
}

Node *node_of(Process &process, gpuccl_communicator &communicator) {
  if (communicator.node == nullptr) {
    communicator.node = new gpuccl_node{{process, communicator.rank}};
    if (communicator.size <= max_node_ranks && process.host.on_one_node(&communicator)) {
      Bootstrap bootstrap(communicator.node->node, communicator);
      wait_for(bootstrap, process.host);
      communicator.node->error = bootstrap.error();
    }
  }
  if (communicator.node->error) {
    throw Error(*communicator.node->error);
  }
  return communicator.node->node.board ? &communicator.node->node : nullptr;
}

std::optional<Path> run_in_engine(const Collective &collective) {
  const auto reduction = kernel_for(collective);
  Node *node = reduction ? node_of(collective.process, collective.communicator) : nullptr;
  if (node == nullptr || node->settings.algorithms[collective.call.kind] == Algorithm::stock) {
    return {};
  }
  NodeCall call(*node, collective, *reduction);
  wait_for(call, collective.process.host);
  return call.path();
}

} // namespace

int run_blocking(const Collective &collective) {
  if (const auto path = run_in_engine(collective)) {
    collective.note(*path);
    return 0;
  }
  return run_in_stock(collective);
}

} // namespace gpuccl
