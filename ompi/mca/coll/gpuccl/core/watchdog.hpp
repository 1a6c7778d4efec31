// Watches a call that waits, and has the words for who it waits for.
#pragma once

#include "core/error.hpp"

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace gpuccl {

constexpr const char *process_ended = "its process has ended";

/// Such as "rank 3 on node17". With no communicator, the host is that of `world_rank`.
std::string name_of_rank(const gpuccl_host &host, gpuccl_communicator *communicator, int rank,
                         int world_rank = 0);
/// For when this rank itself cannot go on.
Error failure_of(const gpuccl_host &host, gpuccl_communicator &communicator,
                 const std::exception &cause);
/// Puts the collective's name before the error's text, unless that has it.
Error in_call(std::string_view name, const Error &error);
Error in_call(gpuccl_kind kind, const Error &error);

class Watchdog {
public:
  /// For each poll that finds the call pending. True when it is time to look at its peers, which
  /// is after a quarter of a second, and then twice a second.
  bool due();
  /// The wait counts from the last change of this.
  void note_activity(uint64_t activity);
  [[nodiscard]] uint64_t activity() const { return activity_; }

  [[nodiscard]] std::chrono::nanoseconds stalled_for() const { return waited_ - active_at_; }
  /// Says once what the call waits for, if it has stalled. Returns the error if it has timed out.
  std::optional<Error> judge(const gpuccl_host &host, gpuccl_communicator &communicator,
                             std::string_view call, std::span<const int> awaited);

private:
  using Duration = std::chrono::nanoseconds;

  Duration last_poll_{};
  Duration waited_{};
  Duration next_look_ = std::chrono::milliseconds(250);
  Duration active_at_{};
  uint64_t activity_ = 0;
  bool looked_ = false;
  bool said_ = false;
};

/// Polls `done` and Open MPI's progress, and tells of a stall as a collective would.
void wait_for(const gpuccl_host &host, gpuccl_communicator &communicator, std::string_view call,
              const std::function<bool()> &done, const std::function<std::vector<int>()> &awaited);

} // namespace gpuccl
