#include "bridge/engine.hpp"
#include "core/blocking.hpp"
#include "core/bridge.h"
#include "core/kept_call.hpp"
#include "device/cpu/cpu_kernels.hpp"
#include "exec/reduce_local.hpp"
#include "plan/schedule/cost_model.hpp"

#include <utility>

struct gpuccl_operation {
  gpuccl_operation(gpuccl::Process &process, gpuccl_communicator &communicator,
                   const gpuccl_call &call)
      : node(gpuccl_node::of(process, communicator)), kept(process.host, communicator, call),
        operation(node.communicator, node.node_queue, kept.call()) {}

  [[nodiscard]] const gpuccl_communicator *communicator() const { return &node.communicator.mpi; }

  gpuccl_node &node;
  gpuccl::KeptCall kept;
  gpuccl::Operation operation;
  void *request = nullptr;
  /// From a step that came before its first poll.
  int early_error = 0;
  bool entered = false;
  /// Orders the thread that completes it before the one that restarts or frees it.
  std::atomic<bool> idle = true;
};

namespace gpuccl {
namespace {

void enter(gpuccl_operation &operation) {
  operation.entered = true;
  if (operation.early_error == 0) {
    operation.early_error = guarded(operation.communicator(), [&] {
      operation.operation.enter();
      return 0;
    });
  }
}

/// Its result, once it has one.
std::optional<int> advance(gpuccl_operation &operation, Pass &pass) {
  if (operation.early_error != 0) {
    return operation.early_error;
  }
  std::optional<int> result;
  const int error = guarded(operation.communicator(), [&] {
    result = operation.operation.advance(pass);
    if (!result) {
      operation.operation.keep_watch();
    }
    return 0;
  });
  return error != 0 ? error : result;
}

std::optional<int> poll_until_launched(gpuccl_operation &operation) {
  std::optional<int> result;
  for (const auto start = std::chrono::steady_clock::now();
       !result && operation.operation.awaits_launch(std::chrono::steady_clock::now() - start);) {
    Pass pass;
    result = advance(operation, pass);
  }
  return result;
}

/// False if some thread is doing so already. That may be this one, should the stock component call
/// progress from in here.
bool poll_backlogs(const std::function<bool(gpuccl_operation &)> &poll) {
  if (engine->progressing.test_and_set(std::memory_order_acquire)) {
    return false;
  }
  {
    const std::lock_guard lock(engine->started_mutex);
    for (gpuccl_operation *operation : engine->started) {
      engine->backlogs[&operation->node].add(operation->kept.call().key, operation,
                                             operation->entered);
    }
    engine->started.clear();
  }
  for (auto next = engine->backlogs.begin(); next != engine->backlogs.end();) {
    next->second.advance(enter, poll);
    next = next->second.empty() ? engine->backlogs.erase(next) : std::next(next);
  }
  engine->progressing.clear(std::memory_order_release);
  return true;
}

void complete(gpuccl_operation &operation, int result) {
  void *request = operation.request;
  --operation.node.communicator.pending;
  operation.idle.store(true, std::memory_order_release);
  engine->process.host.complete(request, result);
}

} // namespace
} // namespace gpuccl

using namespace gpuccl;

int gpuccl_open(const gpuccl_host *host) {
  return guarded(*host, nullptr, nullptr, [&] {
    Settings::read(); // A bad parameter stops the job now, and not at its first call.
    engine = new Engine(*host, ProcessSettings::read());
    return 0;
  });
}

void gpuccl_exchange_reports() {
  guarded(nullptr, [] {
    engine->process.job_report.exchange();
    return 0;
  });
}

void gpuccl_hang_up() {
  if (engine != nullptr) {
    engine->streams.close();
    engine->thread.reset();
    engine->process.job_report.hang_up();
    engine->process.network.close();
  }
}

void gpuccl_close() {
  if (engine != nullptr) {
    engine->process.sum_up();
    delete std::exchange(engine, nullptr);
  }
}

void gpuccl_last_path(char text[gpuccl_path_capacity]) {
  const std::string path = engine != nullptr ? engine->process.report.last_path() : "";
  text[path.copy(text, gpuccl_path_capacity - 1)] = '\0';
}

void gpuccl_last_plan(char text[gpuccl_path_capacity]) {
  const std::string plan = engine != nullptr ? engine->process.report.last_plan() : "";
  text[plan.copy(text, gpuccl_path_capacity - 1)] = '\0';
}

const char *gpuccl_error_text() {
  thread_local std::string text;
  text = engine != nullptr ? engine->process.report.last_error() : "";
  return text.c_str();
}

unsigned long long gpuccl_count(gpuccl_counter counter) {
  if (engine == nullptr) {
    return 0;
  }
  switch (counter) {
  case gpuccl_launches: return engine->process.local.launches() + engine->streams.launches();
  case gpuccl_network_bytes: return engine->process.network.bytes_sent();
  case gpuccl_network_peers: return engine->process.network.connections();
  default: return engine->streams.rounds_in_place();
  }
}

bool gpuccl_combine(gpuccl_element element, gpuccl_operator op, const void *left, void *right,
                    size_t bytes) {
  // An average of two is not a step towards an average of more.
  const bool possible = op != GPUCCL_OPERATOR_AVERAGE && facts_of({element, op}).exists;
  if (possible) {
    const auto *result = static_cast<const char *>(right);
    cpu::run({element, op}, Shape::fan, std::array{static_cast<const char *>(left), result, result},
             2, bytes);
  }
  return possible;
}

void gpuccl_forget(gpuccl_communicator *communicator) {
  delete std::exchange(communicator->node, nullptr);
}

int gpuccl_run(gpuccl_communicator *communicator, const gpuccl_call *call) {
  return guarded(call->kind != gpuccl_reduce_local ? communicator : nullptr, [&] {
    if (call->kind == gpuccl_reduce_local) {
      return reduce_locally({engine->process, *communicator, *call});
    }
    gpuccl_node &node = gpuccl_node::of(engine->process, *communicator);
    return node.blocking.run(node.communicator, node.node_queue, *call);
  });
}

int gpuccl_prepare(gpuccl_communicator *communicator, gpuccl_call *call,
                   gpuccl_operation **operation) {
  *operation = nullptr;
  return guarded(communicator, [&] {
    const gpuccl_host &host = engine->process.host;
    host.number_call(communicator, call, Outline(host, *communicator, *call).is_empty());
    auto made = std::make_unique<gpuccl_operation>(engine->process, *communicator, *call);
    if (call->form == gpuccl_nonblocking && made->operation.passes_untouched()) {
      made->operation.collective().note({});
    } else {
      *operation = made.release();
    }
    return 0;
  });
}

const gpuccl_call *gpuccl_call_of(const gpuccl_operation *operation) {
  return &operation->kept.call();
}

void gpuccl_set_request(gpuccl_operation *operation, void *request) {
  operation->request = request;
}

void gpuccl_start(gpuccl_operation **operations, size_t count) {
  Starting starting{Locator(engine->process.runtimes)};
  for (gpuccl_operation *operation : std::span(operations, count)) {
    static_cast<void>(operation->idle.load(std::memory_order_acquire));
    operation->early_error = guarded(operation->communicator(), [&] {
      operation->operation.start(starting);
      return 0;
    });
    operation->entered = false;
    if (++operation->node.communicator.pending <= Backlog::window) {
      enter(*operation);
    }
  }
  // Now, so that peers and the GPU can get on while the program computes.
  Pass pass;
  size_t left = 0;
  bool urgent = false;
  bool needs_help = engine->helps_all_calls;
  for (gpuccl_operation *operation : std::span(operations, count)) {
    std::optional<int> result = operation->entered ? advance(*operation, pass) : std::nullopt;
    if (!result && count == 1 && operation->entered) {
      result = poll_until_launched(*operation);
    }
    if (result) {
      complete(*operation, *result);
    } else {
      operations[left++] = operation;
      needs_help |= operation->operation.collective().on_device();
      urgent |= cost::waking_pays(operation->operation.collective().bytes());
    }
  }
  if (left > 0) {
    const std::lock_guard lock(engine->started_mutex);
    engine->started.insert(engine->started.end(), operations, operations + left);
    engine->pending += left;
  }
  if (left > 0 && needs_help && engine->thread) {
    engine->thread->wake(urgent);
  }
}

void gpuccl_discard(gpuccl_operation *operation) {
  static_cast<void>(operation->idle.load(std::memory_order_acquire));
  delete operation;
}

int gpuccl_progress() {
  // The program's calls may wait for the GPU, which may wait for the proxy and for the lock.
  const std::optional<ProgressThread::Role> role = ProgressThread::current();
  if (role == ProgressThread::Role::proxy || Network::Lock::held_by_this_thread()) {
    return 0;
  }
  guarded(nullptr, [] {
    engine->process.job_report.advance();
    engine->process.network.attend();
    Operation::watch_stock_call();
    return 0;
  });
  if (engine->thread && engine->has_work_for_thread() && !role) {
    engine->thread->note_poll();
  }
  size_t completed = engine->messenger ? engine->messenger->advance() : 0;
  if (engine->pending == 0) {
    return static_cast<int>(completed);
  }
  Pass pass;
  const auto poll = [&](gpuccl_operation &operation) {
    const auto result = advance(operation, pass);
    if (result) {
      complete(operation, *result);
      --engine->pending;
      ++completed;
    }
    return result.has_value();
  };
  poll_backlogs(std::ref(poll));
  return static_cast<int>(completed);
}

void Engine::place(ProgressThread &own) {
  if (!thread_is_near_nic) {
    thread_is_near_nic = process.network.listening() && process.local.device() != nullptr;
    own.move_to(thread_is_near_nic ? process.near_nics().numa_node : "");
  }
}

// Unless Open MPI takes its locks, the program's next call is left to complete the requests.
bool Engine::advance_in_background() {
  if (process.host.threads) {
    process.host.progress();
    return has_work_for_thread();
  }
  Pass pass;
  bool more = false;
  const auto poll = [&](gpuccl_operation &operation) {
    if (operation.early_error == 0) {
      operation.early_error = guarded(operation.communicator(), [&] {
        more |= operation.operation.advance_without_mpi(pass);
        return 0;
      });
    }
    return false;
  };
  return !poll_backlogs(std::ref(poll)) || more;
}
