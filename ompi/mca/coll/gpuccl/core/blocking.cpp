#include "core/blocking.hpp"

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

int start_and_wait(Operation &operation, const gpuccl_host &host) {
  constexpr uint64_t polls_per_progress = 16;
  // Open MPI's progress yields if it knows that ranks outnumber cores. This is for when it does
  // not.
  constexpr uint64_t polls_before_yielding = 1024;
  Starting starting{Locator(operation.collective().process.runtimes)};
  operation.start(starting);
  for (uint64_t polls = 1;; ++polls) {
    Pass pass;
    if (const auto result = operation.advance(pass)) {
      return *result;
    }
    relax();
    if (operation.needs_progress() || polls % polls_per_progress == 0) {
      host.progress();
    }
    if (polls % polls_per_progress == 0) {
      operation.keep_watch();
      if (polls >= polls_before_yielding) {
        sched_yield();
      }
    }
  }
}

bool same(const gpuccl_arguments &a, const gpuccl_arguments &b) {
  return a.base == b.base && a.count == b.count && a.type == b.type;
}

bool same(const gpuccl_call &a, const gpuccl_call &b) {
  return a.kind == b.kind && a.root == b.root && a.op == b.op && a.unreported == b.unreported &&
         same(a.send, b.send) && same(a.recv, b.recv);
}

} // namespace

int BlockingCalls::run(Communicator &communicator, NodeQueue &node_queue, const gpuccl_call &call) {
  if (!operation_ || !same(call, call_) || !operation_->collective().lasts()) {
    operation_.reset();
    call_ = call;
    operation_.emplace(communicator, node_queue, call_);
  }
  try {
    return start_and_wait(*operation_, communicator.process.host);
  } catch (...) {
    operation_.reset();
    throw;
  }
}

} // namespace gpuccl

gpuccl_node &gpuccl_node::of(gpuccl::Process &process, gpuccl_communicator &communicator) {
  // MPI_Comm_idup may make its own calls from another thread.
  const std::atomic_ref node(communicator.node);
  gpuccl_node *known = node.load(std::memory_order_acquire);
  if (known != nullptr) {
    return *known;
  }
  std::unique_ptr<gpuccl_node> made(new gpuccl_node{{process, communicator}});
  return node.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}
