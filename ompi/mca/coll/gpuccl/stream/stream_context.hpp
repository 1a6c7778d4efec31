// What a communicator holds for its calls on streams. Its graphs keep it alive. Thread-safe.
#pragma once

#include "stream/host_task.hpp"
#include "stream/p2p_relay.hpp"
#include "stream/proxy.hpp"
#include "stream/schedule_carrier.hpp"
#include "stream/stream_serializer.hpp"
#include "stream/ticket.hpp"

namespace gpuccl::stream {

/// Keeps one of Open MPI's objects alive.
inline std::shared_ptr<void> retained(const gpuccl_host &host, void *object) {
  host.retain(object);
  return {object, host.release};
}

class StreamContext {
  std::shared_ptr<void> communicator_handle_;

public:
  static constexpr int everyone = -1;

  /// The connections to one rank or to everyone, and the serializers that use them.
  struct Target {
    Target(Device &device, int peer)
        : peer(peer), serializers{StreamSerializer(device), StreamSerializer(device)} {}

    const int peer;
    /// For receives, and for sends. Collectives have the first.
    std::array<StreamSerializer, 2> serializers;
    std::mutex connecting;
    std::atomic<bool> settled = false;
    /// Nothing where the ranks cannot be on one node.
    std::optional<Connections> connections;
  };

  StreamContext(Communicator &communicator, std::shared_ptr<Device> on, Proxy &proxy);
  StreamContext(const StreamContext &) = delete;
  StreamContext &operator=(const StreamContext &) = delete;
  ~StreamContext() { claim.reset(); }

  Target &target(int peer);
  /// Of its collectives, or else of its sends to that rank or its receives from it. `in` is as in a
  /// Wait.
  StreamSerializer &serializer_of(uint8_t in, int peer) {
    return target(in >= Wait::sending ? peer : everyone).serializers[in == Wait::sending ? 1 : 0];
  }
  /// True once it is settled, or the communicator has failed. Never waits for a peer.
  bool connect(Target &target);
  std::vector<int> awaited(Target &target);

  /// These make the proxy's tasks at first need, and throw if it cannot have any.
  ScheduleCarrier &carrier();
  HostTask &host_task();
  P2pRelay &relay(int peer);

  /// Whether its calls outside graphs are done.
  bool at_rest();
  [[nodiscard]] Gpu &gpu() const { return gpu_of(communicator.process.local, *device); }

  Communicator &communicator;
  const std::shared_ptr<Device> device;
  StatusPage status_page;
  const std::shared_ptr<Ticket> ticket = std::make_shared<Ticket>(*device, status_page);
  /// On the device's DeferredFree.
  std::shared_ptr<void> claim;

private:
  bool open(Target &target);
  void settle(const Connections &connections);
  template <class Task, class... Arguments>
  Task &task(std::unique_ptr<Task> &kept, Arguments &&...arguments);

  Proxy &proxy_;
  std::mutex mutex_;
  std::map<int, Target> targets_;
  Target &to_everyone_ = targets_.try_emplace(everyone, *device, everyone).first->second;
  /// Held while a task is made, which may wait for the GPU.
  std::mutex making_mutex_;
  std::unique_ptr<ScheduleCarrier> carrier_;
  std::unique_ptr<HostTask> host_task_;
  std::map<int, std::unique_ptr<P2pRelay>> relays_;
};

} // namespace gpuccl::stream
