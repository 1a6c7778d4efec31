// This process's end of the transports within a node. All communicators share it. Thread-safe.
#pragma once

#include "transport/gpu.hpp"

#include <map>
#include <thread>

namespace gpuccl {

class LocalContext {
public:
  LocalContext() = default;
  LocalContext(const LocalContext &) = delete;
  LocalContext &operator=(const LocalContext &) = delete;
  ~LocalContext();

  /// Creates this process's page at the first call.
  std::shared_ptr<const Peer> self();
  /// A peer stays mapped until it has ended, and the result has been dropped.
  std::shared_ptr<const Peer> connect(const SegmentAddress &address);

  /// The process works on the GPU of the first device buffer that it is given. Null for memory
  /// that is elsewhere.
  Gpu *gpu_for(const Location &location);
  /// That GPU's, once there is one.
  std::shared_ptr<Device> device();

  [[nodiscard]] uint64_t launches() const { return launches_ - first_generation; }
  /// The index of one of this process's windows, which is free again once the result is dropped.
  /// Null if all are in use.
  std::shared_ptr<const unsigned> take_window();

private:
  struct Connected {
    std::shared_ptr<const Peer> peer;
    /// What connect() has given out.
    std::weak_ptr<const Peer> in_use;
  };

  /// These two need the lock.
  Peer &own_page();
  std::vector<std::shared_ptr<const Peer>> take_ended_peers();
  void sweep();
  void sweep_until(const std::stop_token &stop);

  std::mutex mutex_;
  std::shared_ptr<Peer> self_;
  /// By process, file and place in it.
  std::map<std::array<uint64_t, 3>, Connected> peers_;
  std::array<std::weak_ptr<const unsigned>, Peer::windows> windows_;
  std::atomic<uint64_t> launches_ = first_generation;
  /// Held while the GPU is swept or replaced.
  std::mutex sweep_mutex_;
  std::shared_ptr<Gpu> gpu_;
  uint64_t last_allocation_ = 0;
  uint16_t generations_ = 0;
  /// Frees peers' memory even if the program makes no further MPI call. Last, to stop first.
  std::jthread sweeper_;
};

} // namespace gpuccl
