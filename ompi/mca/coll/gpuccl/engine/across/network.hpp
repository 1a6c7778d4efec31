// This process's transports between nodes, which all communicators share. They open at first need.
#pragma once

#include "engine/across/pml_transport.hpp"
#include "engine/parameters.hpp"

#include <atomic>
#include <mutex>
#include <set>
#include <unordered_map>

namespace gpuccl {

class Cluster;
class Process;

class Network final : public net::Listener {
public:
  /// Guards the network, its clusters and their calls. Open MPI may run progress from within a
  /// send, so a thread can come here again: it then does not get its turn.
  class Turn {
  public:
    explicit Turn(Network &network)
        : lock_(network.mutex_, std::try_to_lock),
          busy_(lock_ && !network.busy_ ? &(network.busy_ = true) : nullptr) {}
    Turn(const Turn &) = delete;
    Turn &operator=(const Turn &) = delete;
    ~Turn() {
      if (busy_ != nullptr) {
        *busy_ = false;
      }
    }
    explicit operator bool() const { return busy_ != nullptr; }

  private:
    std::unique_lock<std::recursive_mutex> lock_;
    bool *busy_;
  };

  Network(Process &process, NetworkSettings settings)
      : process_(process), settings_(std::move(settings)) {}

  /// For what cannot wait for a Turn, and sends nothing.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  /// These three take the lock themselves. The first is for progress outside gpuccl's calls.
  void attend();
  /// A cluster that has failed stays, to tell those who ask.
  void leave(uint64_t cluster);
  /// Must come while Open MPI's point-to-point still works.
  void close();

  /// Throws with the reason if it cannot.
  net::Transport &open(net::Kind kind);
  [[nodiscard]] net::Transport &pml() const { return *pml_; }
  void enlist(std::shared_ptr<Cluster> cluster);
  [[nodiscard]] bool listening() const { return listening_; }
  void poll();

  [[nodiscard]] static bool has_rdma_device();
  /// Whether to try to send from and receive into device memory.
  [[nodiscard]] bool wants_gpudirect(net::Kind kind, const Device &device) const;
  void give_up_gpudirect(net::Kind kind) { staged_.insert(kind); }
  /// Its transport's words, if the peer is lost to it.
  [[nodiscard]] const std::string *loss_of(net::Kind kind, int peer) const;
  [[nodiscard]] size_t losses() const { return losses_.size(); }

  /// Counts a message to another node.
  void count(int peer, size_t bytes);
  [[nodiscard]] uint64_t bytes_sent() const { return bytes_sent_; }
  [[nodiscard]] uint64_t connections() const { return connections_; }

  void hear(net::Bytes note) override;
  void lose(net::Kind kind, int peer, const std::string &status) override;
  void introduce(net::Kind kind, int peer, net::Bytes card) override;

private:
  Process &process_;
  NetworkSettings settings_;
  std::recursive_mutex mutex_;
  bool busy_ = false;
  std::atomic<bool> listening_ = false;
  std::atomic<unsigned> idle_polls_ = 0;
  std::unique_ptr<PmlTransport> pml_;
  /// By kind, but for that one.
  std::array<std::unique_ptr<net::Transport>, net::kind_names.size() - 1> plugins_;
  std::map<std::pair<net::Kind, int>, std::string> losses_;
  std::unordered_map<uint64_t, std::shared_ptr<Cluster>> clusters_;
  std::set<net::Kind> staged_;
  std::vector<bool> reached_;
  std::atomic<uint64_t> bytes_sent_ = 0;
  std::atomic<uint64_t> connections_ = 0;
};

} // namespace gpuccl
