// Takes one call across nodes. A small one runs on the host at once, since its messages are the
// same whatever the memory. For a large one the ranks vote: on host buffers only it goes to the
// stock component, and on plain device buffers only, to the GPU's executor.
#pragma once

#include "engine/across/device_run.hpp"
#include "engine/across/exchange.hpp"
#include "engine/across/itinerary.hpp"
#include "engine/across/packed_run.hpp"
#include "engine/call.hpp"

#include <chrono>

namespace gpuccl {

/// One run of a call. Any thread may call, and nothing waits.
class Crossing {
public:
  Crossing(Cluster &cluster, Node &node, const Itinerary &itinerary, Call &call, CallId id)
      : cluster_(cluster), node_(node), itinerary_(itinerary), call_(call), id_(id) {}
  Crossing(const Crossing &) = delete;
  Crossing &operator=(const Crossing &) = delete;

  /// Sets the call's path or error with its outcome. By then it has given back its lease and
  /// messages.
  Call::Outcome advance(bool polls_network);

  struct Standing {
    uint64_t activity;
    std::vector<int> awaited;
  };
  /// For a call that has waited long. Nothing if another thread has the network.
  std::optional<Standing> look_around();

private:
  enum class Stage : uint8_t { begin, order, arrive, vote, lease, confirm, run, drain };

  /// Each returns the next stage, or its own while it has to wait.
  Stage step();
  Stage begin();
  Stage decide(uint64_t votes);
  Stage take_lease();
  Stage confirm(uint64_t votes);
  Stage start_on_host();
  bool advance_run();

  [[nodiscard]] bool suits_device_run() const;
  [[nodiscard]] uint64_t ballot() const;
  [[nodiscard]] Queue queue() const {
    return call_.blocking() ? Queue::default_stream : Queue::aside;
  }
  void set_path(const std::optional<Scheduled> &scheduled, bool on_gpu, unsigned transports);
  void drop_lease();
  bool drained();
  void clear();

  Cluster &cluster_;
  Node &node_;
  const Itinerary &itinerary_;
  Call &call_;
  CallId id_;
  Stage stage_ = Stage::begin;
  Call::Outcome outcome_ = Call::Outcome::pending;

  std::optional<Packer> packer_;
  std::optional<Conversation> conversation_;
  std::optional<Vote> vote_;
  std::optional<uint64_t> lease_id_;
  uint64_t attempts_ = 0;
  std::optional<Scheduled> on_device_;
  std::optional<DeviceRun> device_run_;
  std::optional<PackedRun> packed_run_;
  std::optional<Exchange> exchange_;
  std::chrono::steady_clock::time_point failed_at_;
};

} // namespace gpuccl
