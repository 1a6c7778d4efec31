// A thread that polls for work which nothing announces. It starts when it is first woken, and polls
// ever less often while nothing moves.
//
// A process has up to two. That of plain calls launches kernels, and while the program frees device
// memory, a launch waits for all running kernels. Those on streams may in turn wait for the proxy,
// which therefore cannot share its thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace gpuccl {

class ProgressThread {
public:
  enum class Role : uint8_t { plain_calls, proxy };
  enum class Load : uint8_t { none, expected, moving };
  using Advance = std::function<Load(ProgressThread &)>;

  /// The proxy polls at least so often.
  static constexpr std::chrono::milliseconds proxy_period{20};

  ProgressThread(Role role, Advance advance) : role_(role), advance_(std::move(advance)) {}

  /// That of the calling thread. Nothing for one of the program's.
  static std::optional<Role> current();

  /// After work has started. Only for work that is `urgent` does it cut a nap short.
  void wake(bool urgent);
  /// It keeps out of the way while the program does its work.
  void note_poll() { polled_.store(true, std::memory_order_relaxed); }
  /// For the thread itself. It starts out bound as the program is, often to the one core on which
  /// that computes. This gives it the cores of that NUMA node, or with none, all that the job may
  /// use.
  void move_to(const std::string &numa_node);

private:
  using Clock = std::chrono::steady_clock;
  enum class State : uint8_t { running, napping, asleep };

  void run(const std::stop_token &stop);
  void pause(const std::stop_token &stop, State state, Clock::duration time);

  const Role role_;
  Advance advance_;
  std::optional<std::string> numa_node_;
  std::atomic<State> state_ = State::asleep;
  std::atomic<bool> woken_ = false;
  std::atomic<bool> polled_ = false;
  std::mutex mutex_;
  std::condition_variable_any alarm_;
  /// Last, to stop first.
  std::jthread thread_;
};

} // namespace gpuccl
