// This process's transports between nodes, which all communicators share. They open at first need.
#pragma once

#include "connect/pml_transport.hpp"
#include "core/parameters.hpp"
#include "transport/net/direct_slots.hpp"

#include <atomic>
#include <mutex>
#include <set>
#include <unordered_map>

namespace gpuccl {

class Cluster;
class Gpu;
class Process;

class Network final : public net::Listener {
public:
  /// Guards the network, its clusters and their message contexts. Kernels may be waiting for it, so
  /// whoever holds it must not call the GPU's runtime.
  class Lock {
  public:
    explicit Lock(Network &network) : lock_(network.mutex_) { ++depth; }
    Lock(const Lock &) = delete;
    Lock &operator=(const Lock &) = delete;
    ~Lock() { --depth; }

    /// Open MPI may run progress from within a send, which must then leave gpuccl alone.
    static bool held_by_this_thread() { return depth > 0; }

  private:
    static inline thread_local int depth = 0;
    std::lock_guard<std::recursive_mutex> lock_;
  };

  Network(Process &process, NetworkSettings settings)
      : process_(process), settings_(std::move(settings)) {}

  /// For progress outside gpuccl's calls.
  void attend();
  /// A cluster that has failed stays, to tell those who ask.
  void leave(uint64_t cluster);
  /// The peers that its transports have lost.
  [[nodiscard]] size_t losses() const { return loss_count_; }
  /// Must come while Open MPI's point-to-point still works.
  void close();

  /// Throws with the reason if it cannot.
  net::Transport &open(net::Kind kind);
  [[nodiscard]] net::Transport &pml() const { return *pml_; }
  void enlist(std::shared_ptr<Cluster> cluster);
  [[nodiscard]] bool listening() const { return listening_; }
  /// Does nothing while another thread has the lock.
  void poll();

  [[nodiscard]] static bool has_rdma_device() { return !rdma_ports().empty(); }
  /// Device memory that the transport sends from and receives into. Empty if it is not to, or
  /// cannot, or if other calls have it all.
  net::Span direct_memory(net::Transport &transport, Gpu &gpu, size_t bytes);
  /// Must come before any kernel waits for that transport.
  void warm_up(net::Transport &transport, Gpu &gpu);

  /// For a DeadlockDetector.
  void send_token(int peer, uint64_t token);
  std::vector<uint64_t> take_tokens();

  // The rest need the lock.
  /// Its transport's words, if the peer is lost to it.
  [[nodiscard]] const std::string *loss_of(net::Kind kind, int peer) const;

  /// Counts a message to another node.
  void count(int peer, size_t bytes);
  [[nodiscard]] uint64_t bytes_sent() const { return bytes_sent_; }
  [[nodiscard]] uint64_t connections() const { return connections_; }

  void hear(net::Bytes eager) override;
  void lose(net::Kind kind, int peer, const std::string &status) override;
  void introduce(net::Kind kind, int peer, net::Bytes endpoint_address) override;

private:
  static const std::vector<std::string> &rdma_ports();
  /// Whether that transport may come to be given device memory.
  [[nodiscard]] bool may_go_direct(net::Kind kind) const {
    return settings_.gpudirect.value_or(kind != net::Kind::ucx || has_rdma_device());
  }
  bool prefers_direct(const net::Transport &transport, const Gpu &gpu);

  std::shared_ptr<net::DirectSlots> direct_slots(Gpu &gpu);

  Process &process_;
  NetworkSettings settings_;
  std::recursive_mutex mutex_;
  std::mutex opening_mutex_;
  std::atomic<bool> listening_ = false;
  std::atomic<unsigned> idle_polls_ = 0;
  std::unique_ptr<PmlTransport> pml_;
  /// By kind, but for that one.
  std::array<std::unique_ptr<net::Transport>, net::kind_names.size() - 1> plugins_;
  std::map<std::pair<net::Kind, int>, std::string> losses_;
  std::unordered_map<uint64_t, std::shared_ptr<Cluster>> clusters_;
  std::set<net::Kind> staged_;
  /// These two are under `opening_mutex_`.
  std::shared_ptr<net::DirectSlots> direct_slots_;
  std::optional<bool> nics_are_remote_;
  std::vector<uint64_t> tokens_;
  std::atomic<size_t> loss_count_ = 0;
  std::vector<bool> reached_;
  std::atomic<uint64_t> bytes_sent_ = 0;
  std::atomic<uint64_t> connections_ = 0;
};

} // namespace gpuccl
