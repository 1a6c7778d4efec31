// What lies behind bridge.h, and how its functions keep exceptions from C.
#pragma once

#include "core/backlog.hpp"
#include "core/progress_thread.hpp"
#include "p2p/messenger.hpp"
#include "stream/dispatcher.hpp"

namespace gpuccl {

struct Engine {
  Engine(const gpuccl_host &host, const ProcessSettings &settings)
      : process(host, settings), helps_all_calls(settings.progress_thread.value_or(false)) {
    if (settings.progress_thread.value_or(true) && !host.guest) {
      thread.emplace(ProgressThread::Role::plain_calls, [this] {
        place_thread();
        return advance_in_background() ? ProgressThread::Load::moving : ProgressThread::Load::none;
      });
    }
  }

  /// These two are for the thread. The second is false once it has nothing more to do.
  void place_thread();
  bool advance_in_background();
  [[nodiscard]] bool has_work_for_thread() const {
    return pending > 0 || (messenger && messenger->queued_sends > 0);
  }

  Process process;
  /// Those on host buffers too.
  const bool helps_all_calls;
  std::atomic<size_t> pending = 0;
  std::mutex started_mutex;
  std::vector<gpuccl_operation *> started;
  /// Guards `backlogs`.
  std::atomic_flag progressing;
  std::unordered_map<const gpuccl_node *, Backlog> backlogs;
  bool thread_is_near_nic = false;
  std::optional<ProgressThread> thread;
  stream::Dispatcher streams{process};
  /// A guest has none.
  std::optional<p2p::Messenger> messenger;
};

// Not a smart pointer: a program may finalize in an exit handler, after static destructors.
inline Engine *engine = nullptr;

inline int report_error(const gpuccl_host &host, gpuccl_error kind, const char *text) {
  host.say("error", text);
  if (engine != nullptr) {
    engine->process.report.note_error(text);
  }
  return host.error_code(kind);
}

/// Turns an exception into a message and an error code.
template <class Body> int guarded(const gpuccl_host &host, Body body) noexcept {
  try {
    return body();
  } catch (const Error &error) {
    return report_error(host, error.kind(), error.what());
  } catch (const std::bad_alloc &) {
    return report_error(host, gpuccl_no_memory, "out of host memory");
  } catch (const std::exception &error) {
    return report_error(host, gpuccl_failure, error.what());
  }
}

} // namespace gpuccl
