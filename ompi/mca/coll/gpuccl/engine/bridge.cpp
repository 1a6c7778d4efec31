#include "engine/bridge.h"

#include "engine/blocking.hpp"
#include "engine/operation.hpp"

#include <list>
#include <utility>

struct gpuccl_operation {
  explicit gpuccl_operation(const gpuccl::Collective &collective) : operation(collective) {}

  gpuccl::Operation operation;
  void *request = nullptr;
};

namespace gpuccl {
namespace {

struct Engine {
  explicit Engine(const gpuccl_host &host) : process(host, ProcessSettings::read()) {}

  Process process;
  std::mutex mutex;
  std::list<gpuccl_operation *> active;
  std::atomic<bool> any_active = false;
};

// Not a smart pointer: a program may finalize in an exit handler, after static destructors.
Engine *engine = nullptr;

/// Turns an exception into a message and an error code.
template <class Body> int guarded(const gpuccl_host &host, Body body) noexcept {
  try {
    return body();
  } catch (const Error &error) {
    host.say("error", error.what());
    return host.error_codes[error.kind()];
  } catch (const std::bad_alloc &) {
    host.say("error", "out of host memory");
    return host.error_codes[gpuccl_no_memory];
  } catch (const std::exception &error) {
    host.say("error", error.what());
    return host.error_codes[gpuccl_failure];
  }
}

/// Takes out one operation that has finished, with its result.
std::pair<gpuccl_operation *, int> take_finished() {
  const std::unique_lock lock(engine->mutex, std::try_to_lock);
  if (!lock) {
    return {};
  }
  for (auto next = engine->active.begin(); next != engine->active.end(); ++next) {
    gpuccl_operation *operation = *next;
    bool finished = true;
    const int result = guarded(engine->process.host, [&] {
      const auto outcome = operation->operation.advance();
      finished = outcome.has_value();
      return outcome.value_or(0);
    });
    if (finished) {
      engine->active.erase(next);
      engine->any_active = !engine->active.empty();
      return {operation, result};
    }
  }
  return {};
}

} // namespace
} // namespace gpuccl

using namespace gpuccl;

const char *gpuccl_help_directory() {
  static const auto *const directory = new std::string(library_directory());
  return directory->c_str();
}

int gpuccl_open(const gpuccl_host *host) {
  return guarded(*host, [&] {
    Settings::read(); // A bad value should stop the job now.
    engine = new Engine(*host);
    return 0;
  });
}

void gpuccl_close() {
  if (engine != nullptr) {
    engine->process.report.print(stderr);
    delete std::exchange(engine, nullptr);
  }
}

void gpuccl_last_path(char text[gpuccl_path_capacity]) {
  const std::string path = engine != nullptr ? engine->process.report.last_path() : "";
  text[path.copy(text, gpuccl_path_capacity - 1)] = '\0';
}

void gpuccl_forget(gpuccl_communicator *communicator) {
  delete std::exchange(communicator->node, nullptr);
}

int gpuccl_run(gpuccl_communicator *communicator, const gpuccl_call *call) {
  return guarded(engine->process.host, [&] {
    return run_blocking({engine->process, *communicator, *call});
  });
}

int gpuccl_prepare(gpuccl_communicator *communicator, const gpuccl_call *call,
                   gpuccl_operation **operation) {
  *operation = nullptr;
  return guarded(engine->process.host, [&] {
    const Collective collective(engine->process, *communicator, *call);
    if (!Staging::needed(collective)) {
      collective.note({});
      return 0;
    }
    auto made = std::make_unique<gpuccl_operation>(collective);
    const int result = made->operation.submit(collective);
    *operation = result == 0 ? made.release() : nullptr;
    return result;
  });
}

int gpuccl_start(gpuccl_operation *operation, void *request) {
  return guarded(engine->process.host, [&] {
    const int result = operation->operation.start();
    if (result == 0) {
      operation->request = request;
      const std::lock_guard lock(engine->mutex);
      engine->active.push_back(operation);
      engine->any_active = true;
    }
    return result;
  });
}

void gpuccl_discard(gpuccl_operation *operation) { delete operation; }

int gpuccl_progress() {
  int completed = 0;
  while (engine->any_active) {
    const auto [operation, result] = take_finished();
    if (operation == nullptr) {
      break;
    }
    engine->process.host.complete(operation->request, result);
    ++completed;
  }
  return completed;
}
