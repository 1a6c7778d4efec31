#include "connect/network.hpp"

#include "connect/cluster.hpp"
#include "transport/net/rdma_devices.hpp"

namespace gpuccl {

const std::vector<std::string> &Network::rdma_ports() {
  // Never destroyed, as a program may finalize in an exit handler.
  static const auto *const ports = new std::vector(net::rdma_ports());
  return *ports;
}

std::shared_ptr<net::DirectSlots> Network::direct_slots(Gpu &gpu) {
  const std::lock_guard lock(opening_mutex_);
  if (direct_slots_ == nullptr || direct_slots_->block.device() != &gpu.device()) {
    direct_slots_ = std::make_shared<net::DirectSlots>(gpu.shared_device());
  }
  return direct_slots_;
}

// Over TCP, UCX takes device memory only to copy it, and more slowly than the kernels do. Across
// sockets, a NIC reaches the host much more quickly than a GPU.
bool Network::prefers_direct(const net::Transport &transport, const Gpu &gpu) {
  if (settings_.gpudirect || !transport.uses_rdma() || !gpu.device().facts().coherent) {
    return settings_.gpudirect.value_or(false);
  }
  const std::lock_guard lock(opening_mutex_);
  if (!nics_are_remote_) {
    nics_are_remote_ = has_rdma_device() && process_.near_nics().kind == topo::PathClass::sockets;
  }
  return !*nics_are_remote_;
}

net::Span Network::direct_memory(net::Transport &transport, Gpu &gpu, size_t bytes) {
  if (!prefers_direct(transport, gpu)) {
    return {};
  }
  if (const Lock lock(*this); staged_.contains(transport.kind())) {
    return {};
  }
  std::string why = "injected fault: register";
  std::shared_ptr<net::DirectSlots> slots;
  try {
    slots = direct_slots(gpu);
  } catch (const DeviceError &error) {
    why = error.what();
  }
  const Lock lock(*this);
  if (slots == nullptr || fault_strikes(Fault::register_memory) ||
      !transport.register_memory(slots->block, why)) {
    process_.warn("Messages between nodes pass through host memory", why);
    staged_.insert(transport.kind());
    return {};
  }
  return slots->take(bytes);
}

void Network::warm_up(net::Transport &transport, Gpu &gpu) {
  if (transport.kind() == net::Kind::ucx && may_go_direct(transport.kind())) {
    const std::shared_ptr<PoolBlock> block = gpu.slot_pool(true).take(device_page_bytes);
    const Lock lock(*this);
    transport.warm_up(*block);
  }
}

net::Transport &Network::open(net::Kind kind) {
  const std::lock_guard opening(opening_mutex_);
  if (pml_ == nullptr) {
    const Lock lock(*this);
    pml_ = std::make_unique<PmlTransport>(
        process_.host, *this, [this](net::Kind of, int peer, net::Bytes endpoint_address) {
          plugins_.at(static_cast<size_t>(of))->meet(peer, endpoint_address);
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
    options.ranks = process_.host.world_size;
    options.rdma_ports = rdma_ports();
    options.host_only = !may_go_direct(kind);
    if (options.devices.empty() && has_rdma_device()) {
      options.near_devices = process_.near_nics().names;
    }
    net::Transport *const opened = entry(*this, options); // It may call the GPU's runtime.
    const Lock lock(*this);
    plugin.reset(opened);
  }
  return *plugin;
}

void Network::close() {
  const auto slots = std::move(direct_slots_); // Freeing them calls the runtime.
  const Lock lock(*this);
  listening_ = false;
  clusters_.clear();
  plugins_ = {};
  pml_.reset();
}

void Network::enlist(std::shared_ptr<Cluster> cluster) {
  const Lock lock(*this);
  const uint64_t id = cluster->id;
  clusters_[id] = std::move(cluster);
}

void Network::leave(uint64_t cluster) {
  const Lock lock(*this);
  if (const auto found = clusters_.find(cluster);
      found != clusters_.end() && !found->second->has_failed()) {
    clusters_.erase(found);
  }
}

void Network::poll() {
  const std::unique_lock free(mutex_, std::try_to_lock);
  if (!free || !listening_) {
    return;
  }
  const Lock lock(*this);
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
    poll();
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

void Network::send_token(int peer, uint64_t token) {
  Envelope envelope{};
  envelope.purpose = Envelope::Purpose::token;
  envelope.announced = token;
  if (const Lock lock(*this); listening_) {
    pml_->notify(peer, net::bytes_of(envelope), {});
  }
}

std::vector<uint64_t> Network::take_tokens() {
  const Lock lock(*this);
  return std::exchange(tokens_, {});
}

void Network::hear(net::Bytes eager) {
  const auto envelope = net::read_as<Envelope>(eager);
  if (envelope.purpose == Envelope::Purpose::token) {
    // A process with no calls on streams never takes them.
    constexpr size_t most_tokens = 1024;
    tokens_.resize(std::min(tokens_.size(), most_tokens));
    return tokens_.push_back(envelope.announced);
  }
  // A cluster is enlisted before any rank can use it, so one that is missing has been freed.
  if (const auto found = clusters_.find(envelope.cluster); found != clusters_.end()) {
    found->second->hear(envelope, eager.subspan(sizeof envelope));
  }
}

void Network::lose(net::Kind kind, int peer, const std::string &status) {
  losses_.try_emplace({kind, peer}, status);
  loss_count_ = losses_.size();
}

void Network::introduce(net::Kind kind, int peer, net::Bytes endpoint_address) {
  pml_->send_address(kind, peer, endpoint_address);
}

} // namespace gpuccl
