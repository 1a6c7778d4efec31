#include "stream/stream_context.hpp"

namespace gpuccl::stream {

StreamContext::StreamContext(Communicator &communicator, std::shared_ptr<Device> on, Proxy &proxy)
    : communicator_handle_(retained(communicator.process.host, communicator.mpi.handle)),
      communicator(communicator), device(std::move(on)), status_page(communicator, *device),
      proxy_(proxy) {}

StreamContext::Target &StreamContext::target(int peer) {
  if (peer == everyone) {
    return to_everyone_;
  }
  const std::lock_guard lock(mutex_);
  return targets_.try_emplace(peer, *device, peer).first->second;
}

// False while the communicator is not set up. A pair needs nothing of the other ranks.
bool StreamContext::open(Target &target) {
  const int rank = communicator.mpi.rank;
  Connections::Request request{Connections::Use::pair, {}, {}};
  if (target.peer != everyone && communicator.mpi.remote_size == 0) {
    request.ranks = {std::min(target.peer, rank), std::max(target.peer, rank)};
    request.ranks.resize(target.peer == rank ? 1 : 2);
    request.settings = Settings::read();
  } else if (target.peer == everyone &&
             (!communicator.set_up() ||
              (communicator.cluster() != nullptr && !communicator.find_topology(*device)))) {
    return false;
  } else if (target.peer == everyone &&
             (communicator.node.control || communicator.cluster() != nullptr)) {
    request = communicator.node.request_for(
        Connections::Use::streams, rank,
        communicator.cluster() != nullptr ? communicator.cluster()->room : 0);
  }
  if (!request.ranks.empty() && communicator.failure() == nullptr) {
    request.status_page = status_page.address();
    target.connections.emplace(communicator.process, communicator.mpi, device, std::move(request));
  }
  return true;
}

bool StreamContext::connect(Target &target) {
  const std::unique_lock lock(target.connecting, std::try_to_lock);
  if (!lock || target.settled || (!target.connections && !open(target))) {
    return target.settled;
  }
  if (communicator.failure() != nullptr) {
    if (Messages *messages = target.connections ? target.connections->messages() : nullptr) {
      messages->abandon();
    }
    return true;
  }
  if (target.connections) {
    if (!target.connections->connect()) {
      return false;
    }
    settle(*target.connections);
  }
  return target.settled = true;
}

void StreamContext::settle(const Connections &connections) {
  if (!connections.cause().empty()) {
    const unsigned lost = connections.transport() == 0 ? arena | shm : arena;
    communicator.process.warn("Calls on streams will be slower, without " + transport_names(lost),
                              connections.cause());
  }
  for (size_t member = 0; connections.transport() != 0 && member < connections.ranks().size();
       ++member) {
    if (const int rank = connections.ranks()[member]; rank != communicator.mpi.rank) {
      try {
        status_page.follow(rank, connections.peer(member).status_page);
      } catch (const DeviceError &) {
        continue; // It has sent what it had to, and has freed the communicator.
      }
    }
  }
}

std::vector<int> StreamContext::awaited(Target &target) {
  const std::lock_guard lock(target.connecting);
  const Messages *messages = target.connections ? target.connections->messages() : nullptr;
  return messages != nullptr ? messages->awaited() : communicator.awaited();
}

template <class Task, class... Arguments>
Task &StreamContext::task(std::unique_ptr<Task> &kept, Arguments &&...arguments) {
  proxy_.prepare(*device);
  auto made = std::make_unique<Task>(status_page, std::forward<Arguments>(arguments)...);
  proxy_.add(*made);
  const std::lock_guard lock(mutex_);
  return *(kept = std::move(made));
}

ScheduleCarrier &StreamContext::carrier() {
  const std::lock_guard lock(making_mutex_);
  if (carrier_ != nullptr) {
    return *carrier_;
  }
  communicator.process.network.warm_up(*communicator.cluster()->transport, gpu());
  return task(carrier_);
}

HostTask &StreamContext::host_task() {
  const std::lock_guard lock(making_mutex_);
  return host_task_ != nullptr ? *host_task_ : task(host_task_, gpu());
}

P2pRelay &StreamContext::relay(int peer) {
  const std::lock_guard making(making_mutex_);
  std::unique_lock lock(mutex_);
  std::unique_ptr<P2pRelay> &kept = relays_[peer];
  lock.unlock();
  if (kept != nullptr) {
    return *kept;
  }
  if (Process &process = communicator.process;
      process.host.threads && process.host.world_rank_of(&communicator.mpi, peer) >= 0) {
    process.network.open(net::Kind::pml); // For the DeadlockDetector.
  }
  return task(kept, gpu(), peer);
}

bool StreamContext::at_rest() {
  std::vector<const StreamSerializer *> serializers;
  std::unique_lock lock(mutex_);
  for (const auto &[peer, target] : targets_) {
    serializers.insert(serializers.end(),
                       {&target.serializers.front(), &target.serializers.back()});
  }
  lock.unlock(); // The proxy must not wait while this asks the GPU.
  if (!std::ranges::all_of(serializers, &StreamSerializer::at_rest)) {
    return false;
  }
  lock.lock();
  return communicator.failure() != nullptr || std::ranges::all_of(relays_, [](const auto &entry) {
           return entry.second == nullptr || entry.second->at_rest();
         });
}

} // namespace gpuccl::stream
