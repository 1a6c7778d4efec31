// The page on which a communicator's kernels on streams say what they wait for, and are told to
// leave once it has failed. The peers on this node share it too. Thread-safe.
#pragma once

#include "core/communicator.hpp"
#include "core/watchdog.hpp"

#include <map>

namespace gpuccl::stream {

/// For a Wait's `in`, such as "send_enqueue".
std::string name_of_call(unsigned in);

class StatusPage {
public:
  StatusPage(Communicator &communicator, Device &device);
  StatusPage(const StatusPage &) = delete;
  StatusPage &operator=(const StatusPage &) = delete;
  ~StatusPage();

  [[nodiscard]] Status &status() const { return page().status; }
  [[nodiscard]] Status *status_for_kernels() const { return &for_kernels().status; }
  /// For kernels.
  [[nodiscard]] std::span<char, 2> spare_bytes() const { return for_kernels().spare; }
  [[nodiscard]] const SegmentAddress &address() const { return segment_.segment().address(); }

  /// From now on that rank's failure is this one's, even before the communicator is set up.
  void follow(int rank, const SegmentAddress &page);
  void note_handler() { fatal_ = communicator.process.host.errors_are_fatal(&communicator.mpi); }

  /// Looks whether this rank or a peer has failed. If so, it frees the kernels. Unless the program
  /// knows, it first says why, and stops the job if errors are fatal.
  const Error *check();
  /// Frees the kernels with no failure, as nothing will attend to them any more.
  void dismiss();

  /// For one thread, at each tick. `awaited_elsewhere` gives the ranks that the proxy waits for.
  void attend(const std::function<std::vector<int>()> &awaited_elsewhere);

  /// A kernel that has waited for a second or more, as of the last look.
  struct Stall {
    /// As in a Wait.
    uint8_t in;
    uint16_t launch;
    int peer;
    unsigned seconds;
    bool in_default_queue;
  };
  [[nodiscard]] std::span<const Stall> stalls() const { return stalls_; }

  /// For a DeadlockDetector's tokens, which are not zero. False unless it follows that process.
  bool leave_token(int world_rank, uint64_t token);
  void take_tokens(std::vector<uint64_t> &tokens);

  Communicator &communicator;

private:
  struct Page {
    Status status;
    std::array<char, 2> spare;
    /// Its owner is done with it, and has not died.
    std::atomic<bool> left;
    std::atomic<bool> failed;
    gpuccl_error kind;
    std::array<char, 512> text;
    std::atomic<unsigned> next_token;
    std::array<std::atomic<uint64_t>, 64> tokens;
  };

  [[nodiscard]] Page &page() const { return *reinterpret_cast<Page *>(segment_.segment().data()); }
  [[nodiscard]] Page &for_kernels() const {
    return *reinterpret_cast<Page *>(segment_.for_kernels());
  }
  void look_at_waits(const std::function<std::vector<int>()> &awaited_elsewhere);
  void look_for_the_dead(const std::string &call, const std::function<bool(int rank)> &is_awaited);

  Streams &streams_;
  PinnedSegment segment_;
  std::mutex mutex_;
  std::map<int, SharedSegment> peers_;
  std::atomic<bool> fatal_ = true;
  std::optional<Watchdog> watchdog_;
  uint16_t waiting_since_ = 0;
  std::vector<Stall> stalls_;
};

} // namespace gpuccl::stream
