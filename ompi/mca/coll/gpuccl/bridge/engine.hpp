// What lies behind core/bridge.h and p2p/bridge.h. No other folder includes this one.
#pragma once

#include "core/backlog.hpp"
#include "core/guarded.hpp"
#include "core/progress_thread.hpp"
#include "p2p/messenger.hpp"
#include "stream/dispatcher.hpp"

namespace gpuccl {

struct Engine {
  Engine(const gpuccl_host &host, const ProcessSettings &settings)
      : process(host, settings), helps_all_calls(settings.progress_thread.value_or(false)) {
    if (settings.progress_thread.value_or(true) && !host.guest) {
      thread.emplace(ProgressThread::Role::plain_calls, [this](ProgressThread &own) {
        place(own);
        return advance_in_background() ? ProgressThread::Load::moving : ProgressThread::Load::none;
      });
    }
  }

  /// These two are for the thread. The second is false once it has nothing more to do.
  void place(ProgressThread &own);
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

/// The communicator may be null.
template <class Body> int guarded(const gpuccl_communicator *communicator, Body body) noexcept {
  return guarded(engine->process.host, &engine->process.report,
                 communicator != nullptr ? communicator->handle : nullptr, body);
}

} // namespace gpuccl
