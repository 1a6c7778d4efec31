// Watches over a communicator's stream kernels, and knows whether it has failed. Its page is shared
// with the kernels, and with the peers on this node. Thread-safe.
#pragma once

#include "engine/meeting.hpp"
#include "engine/vigil.hpp"
#include "kernels/stream/program.hpp"
#include "transport/inbox.hpp"

#include <map>

namespace gpuccl::stream {

class Sentry {
public:
  Sentry(Process &process, gpuccl_communicator &communicator, Device &device);
  Sentry(const Sentry &) = delete;
  Sentry &operator=(const Sentry &) = delete;
  ~Sentry();

  /// These two addresses are for kernels.
  [[nodiscard]] Status *status() const { return &for_kernels().status; }
  [[nodiscard]] std::span<char, 2> spare_bytes() const { return for_kernels().spare; }
  [[nodiscard]] const SegmentAddress &address() const { return segment_.segment().address(); }
  [[nodiscard]] uint64_t rounds_in_place() const { return acquire(&page().status.rounds_in_place); }
  /// From now on that rank's failure is this one's.
  void follow(int rank, const SegmentAddress &page);
  /// Calls go through that meeting, whose peers must hear of a failure too.
  void note_hosting(Meeting &meeting) { hosting_ = &meeting; }
  void note_handler() { fatal_ = process.host.errors_are_fatal(&communicator); }

  /// The first failure stays, and frees the kernels.
  void fail(const Error &error);
  /// The same where no call is there to return it: says it, and stops the job if errors are fatal.
  void raise(const Error &error);
  [[nodiscard]] bool has_failed() const { return failed_; }
  [[nodiscard]] const Error &failure() const { return *failure_; }
  /// Frees the kernels with no failure, as nothing will attend to them any more.
  void dismiss();
  void ask_peers();
  /// For one thread, at each tick.
  void attend();

  Process &process;
  gpuccl_communicator &communicator;

private:
  struct Page {
    Status status;
    std::array<char, 2> spare;
    /// Its owner is done with it, and has not died.
    std::atomic<bool> left;
    std::atomic<bool> failed;
    gpuccl_error kind;
    std::array<char, 512> text;
  };

  [[nodiscard]] Page &page() const { return *reinterpret_cast<Page *>(segment_.segment().data()); }
  [[nodiscard]] Page &for_kernels() const {
    return *reinterpret_cast<Page *>(segment_.for_kernels());
  }
  void look_at_waits();
  [[nodiscard]] bool has_died(int rank);

  PinnedSegment segment_;
  std::recursive_mutex mutex_;
  std::map<int, SharedSegment> peers_;
  std::optional<Error> failure_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> fatal_ = true;
  std::atomic<Meeting *> hosting_ = nullptr;
  std::optional<Vigil> vigil_;
  uint32_t waiting_since_ = 0;
};

/// For a mistake that `rank` has found.
Error error_of(const Mistake &mistake, int rank);

/// Polls `done` and Open MPI's progress, and tells of a stall as a collective would.
void wait_for(const gpuccl_host &host, gpuccl_communicator &communicator, std::string_view call,
              const std::function<bool()> &done, const std::function<std::vector<int>()> &awaited);

} // namespace gpuccl::stream
