#include "engine/across/network.hpp"

#include "engine/across/cluster.hpp"

#include <filesystem>

namespace gpuccl {

bool Network::has_rdma_device() {
  static const bool has_one = [] {
    std::error_code error;
    return !std::filesystem::is_empty("/sys/class/infiniband", error) && !error;
  }();
  return has_one;
}

// Over TCP, UCX takes device memory only to copy it, and more slowly than the kernels do.
bool Network::wants_gpudirect(net::Kind kind, const Device &device) const {
  return !staged_.contains(kind) &&
         settings_.gpudirect.value_or(kind != net::Kind::pml && has_rdma_device() &&
                                      device.facts().coherent);
}

net::Transport &Network::open(net::Kind kind) {
  if (pml_ == nullptr) {
    pml_ = std::make_unique<PmlTransport>(process_.host, *this,
                                          [this](net::Kind of, int peer, net::Bytes card) {
                                            plugins_.at(static_cast<size_t>(of))->meet(peer, card);
                                          });
    reached_.resize(process_.host.world_size);
    listening_ = true;
  }
  if (kind == net::Kind::pml) {
    return *pml_;
  }
  std::unique_ptr<net::Transport> &plugin = plugins_.at(static_cast<size_t>(kind));
  if (plugin == nullptr) {
    auto *const entry = reinterpret_cast<net::TransportEntry *>(
        load_plugin(std::string(net::name_of(kind)), "gpuccl_transport"));
    net::Options options = settings_.options;
    options.rank = process_.host.local_rank;
    options.has_rdma_device = has_rdma_device();
    options.host_only = process_.host_only || !settings_.gpudirect.value_or(has_rdma_device());
    if (kind == net::Kind::verbs && options.devices.empty() && has_rdma_device()) {
      options.near_devices = process_.near_nics().names;
    }
    plugin.reset(entry(*this, options));
  }
  return *plugin;
}

void Network::close() {
  const std::lock_guard lock(mutex_);
  listening_ = false;
  clusters_.clear();
  plugins_ = {};
  pml_.reset();
}

void Network::enlist(std::shared_ptr<Cluster> cluster) {
  const uint64_t id = cluster->id;
  clusters_[id] = std::move(cluster);
}

void Network::leave(uint64_t cluster) {
  const std::lock_guard lock(mutex_);
  if (const auto found = clusters_.find(cluster);
      found != clusters_.end() && !found->second->has_failed()) {
    clusters_.erase(found);
  }
}

void Network::poll() {
  pml_->poll();
  for (const auto &plugin : plugins_) {
    if (plugin != nullptr) {
      plugin->poll();
    }
  }
}

// Peers may want to connect, or to ask after this rank. A poll can be a system call, which the
// program's own messages should seldom have to wait for.
void Network::attend() {
  constexpr unsigned calls_per_poll = 64;
  if (!listening_.load(std::memory_order_relaxed)) {
    return;
  }
  const unsigned calls = idle_polls_.load(std::memory_order_relaxed) + 1;
  idle_polls_.store(calls, std::memory_order_relaxed);
  if (calls % calls_per_poll == 0) {
    if (const Turn turn(*this); turn && listening_) {
      poll();
    }
  }
}

void Network::count(int peer, size_t bytes) {
  bytes_sent_.store(bytes_sent_.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
  if (!reached_[peer]) {
    reached_[peer] = true;
    ++connections_;
  }
}

const std::string *Network::loss_of(net::Kind kind, int peer) const {
  const auto found = losses_.find({kind, peer});
  return found != losses_.end() ? &found->second : nullptr;
}

void Network::hear(net::Bytes note) {
  const auto envelope = net::read_as<Envelope>(note);
  // A cluster is enlisted before any rank can use it, so one that is missing has been freed.
  if (const auto found = clusters_.find(envelope.cluster); found != clusters_.end()) {
    found->second->hear(envelope, note.subspan(sizeof envelope));
  }
}

void Network::lose(net::Kind kind, int peer, const std::string &status) {
  losses_.try_emplace({kind, peer}, status);
}

void Network::introduce(net::Kind kind, int peer, net::Bytes card) {
  pml_->send_card(kind, peer, card);
}

} // namespace gpuccl
