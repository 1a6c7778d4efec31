// Native verbs. Everything is an RDMA write with an immediate: packets go into a ring at the peer,
// and messages to where a credit says.
#include "transport/net/credited.hpp"
#include "transport/net/verbs_queue.hpp"

#include "kernels/protocols/signal.hpp"

#include <arpa/inet.h>
#include <chrono>
#include <unordered_map>
#include <utility>

namespace gpuccl::net {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t most_queues = 64;
constexpr uint32_t packet_bit = uint32_t{1} << 31;
/// A message is split no finer, and at multiples of this.
constexpr size_t split_granule = 4096;
constexpr std::chrono::seconds check_period{1};
/// A port may flap for this many checks.
constexpr int most_checks_down = 4;

class Verbs final : public CreditedTransport {
public:
  Verbs(Listener &listener, const Options &options)
      : CreditedTransport(listener), options_(options),
        ports_(Port::open_all(options, most_devices)) {
    // A low limit on locked memory should show now, when another transport can still be taken.
    regions_of(*flush_target_);
  }

  [[nodiscard]] Kind kind() const override { return Kind::verbs; }
  [[nodiscard]] size_t eager_bytes() const override { return most_body_bytes; }
  [[nodiscard]] bool uses_rdma() const override { return true; }
  [[nodiscard]] bool takes_any_host_memory() const override { return false; }

  bool register_memory(PoolBlock &block, std::string &why) override {
    try {
      regions_of(block);
      // A flush reads through a queue pair that is connected to itself.
      while (loops_.size() < ports_.size()) {
        auto loop = std::make_unique<VerbsQueue>(*ports_[loops_.size()], loops_.size(), -1);
        loop->connect(loop->address());
        loops_.push_back(std::move(loop));
      }
      return true;
    } catch (const std::runtime_error &error) {
      why = error.what();
      return false;
    }
  }

  // A read does not pass the writes that the same NIC made before it. Any NIC may have had a part.
  RequestHandle flush(int peer, Span span) override {
    auto net_request = std::make_shared<NetRequest>(NetRequest{peer, 0, std::move(span)});
    const auto token = std::make_shared<RequestHandle>(net_request);
    for (const auto &loop : loops_) {
      loop->add({IBV_WR_RDMA_READ, piece_of(*flush_target_, flush_target_->data(), 1, *loop),
                 reinterpret_cast<uint64_t>(net_request->span.data),
                 regions_of(*net_request->span.block)[loop->place]->rkey, 0, token});
    }
    return net_request;
  }

  // First comes the peer's endpoint address, and then an empty one once its queue pairs can
  // receive.
  void meet(int peer, Bytes endpoint_address) override {
    Connection &connection = connect(peer);
    if (endpoint_address.empty()) {
      connection.ready = true;
      return send_backlog(connection);
    }
    connection.theirs = read_as<EndpointAddress>(endpoint_address);
    connection.queues.resize(std::min<size_t>(connection.queues.size(), connection.theirs.count));
    try {
      for (size_t i = 0; i < connection.queues.size(); ++i) {
        connection.queues[i]->connect(connection.theirs.queues[i]);
      }
    } catch (const std::runtime_error &error) {
      return lose(connection, error.what());
    }
    listener_.introduce(Kind::verbs, peer, {});
  }

  void poll() override {
    for (const auto &port : ports_) {
      // A completion may open a connection, and with it another queue.
      for (size_t queue = 0; queue < port->completion_queues(); ++queue) {
        std::array<ibv_wc, 16> room;
        for (const ibv_wc &completion : port->poll(queue, room)) {
          handle(completion);
        }
      }
    }
    std::erase_if(congested_, [&](Connection *connection) {
      send_backlog(*connection);
      return connection->backlog.empty();
    });
    if (++polls_ % 64 == 0 && Clock::now() > next_check_) {
      next_check_ = Clock::now() + check_period;
      check_links();
    }
  }

private:
  static constexpr size_t most_body_bytes = 4096;
  static constexpr uint64_t ring_slots = 16;

  /// Both ends of a connection have one.
  struct Rings {
    using Slot = std::array<char, round_up<size_t>(most_body_bytes + most_overhead, 64)>;
    std::array<Slot, ring_slots> in;
    std::array<Slot, ring_slots> out;
    /// The credits of the rings: packets that the peer has read, and what it is told of this end.
    alignas(64) uint64_t read_by_peer;
    alignas(64) uint64_t read_here;
  };
  struct EndpointAddress {
    uint64_t rings;
    uint32_t rings_key;
    uint32_t count;
    std::array<QueueAddress, most_queues> queues;
  };
  struct Connection {
    PoolBlock memory{nullptr, MemoryKind::pinned, sizeof(Rings)};
    std::vector<std::unique_ptr<VerbsQueue>> queues;
    EndpointAddress theirs{};
    bool ready = false;
    bool lost = false;
    uint64_t packets_sent = 0;
    uint64_t packets_read = 0;
    uint64_t messages_sent = 0;
    int checks_down = 0;
    /// Packets that the ring had no room for.
    std::deque<std::pair<std::vector<char>, RequestHandle>> backlog;

    [[nodiscard]] Rings &rings() const { return *reinterpret_cast<Rings *>(memory.data()); }
    [[nodiscard]] bool has_room() const {
      return ready && !lost && packets_sent < acquire(&rings().read_by_peer) + ring_slots;
    }
  };
  /// By port.
  using Regions = std::vector<std::shared_ptr<ibv_mr>>;

  const Regions &regions_of(PoolBlock &block) {
    std::shared_ptr<void> &registration = block.registration(Kind::verbs);
    if (registration == nullptr) {
      auto regions = std::make_shared<Regions>();
      for (const auto &port : ports_) {
        if (regions->emplace_back(port->register_memory(block)) == nullptr) {
          const int error = errno;
          verbs_failed(block.device() != nullptr
                           ? "registering device memory with " + port->name()
                           : "registering memory with " + port->name() + " (see ulimit -l)",
                       error);
        }
      }
      registration = std::move(regions);
    }
    return *static_cast<const Regions *>(registration.get());
  }

  ibv_sge piece_of(PoolBlock &block, const void *data, size_t bytes, const VerbsQueue &queue) {
    return {reinterpret_cast<uint64_t>(data), static_cast<uint32_t>(bytes),
            regions_of(block)[queue.place]->lkey};
  }

  // Queue pairs take the ports in turn, so that any first few of them are spread evenly.
  Connection &connect(int peer) {
    if (const auto known = connections_.find(peer); known != connections_.end()) {
      return *known->second;
    }
    auto connection = std::make_unique<Connection>();
    connection->rings().read_by_peer = connection->rings().read_here = 0;
    EndpointAddress endpoint_address{
        reinterpret_cast<uint64_t>(&connection->rings()),
        regions_of(connection->memory)[0]->rkey,
        static_cast<uint32_t>(std::min(most_queues, options_.queue_pairs * ports_.size())),
        {}};
    for (size_t i = 0; i < endpoint_address.count; ++i) {
      const size_t place = i % ports_.size();
      connection->queues.push_back(std::make_unique<VerbsQueue>(*ports_[place], place, peer));
      endpoint_address.queues[i] = connection->queues.back()->address();
    }
    listener_.introduce(Kind::verbs, peer,
                        bytes_of(endpoint_address)
                            .first(offsetof(EndpointAddress, queues) +
                                   endpoint_address.count * sizeof(QueueAddress)));
    return *(connections_[peer] = std::move(connection));
  }

  void lose(Connection &connection, const std::string &status) {
    if (!std::exchange(connection.lost, true)) {
      connection.backlog.clear();
      listener_.lose(Kind::verbs, connection.queues[0]->peer, status);
    }
  }

  void write_to_rings(Connection &connection, const void *data, size_t bytes, size_t offset,
                      ibv_wr_opcode opcode) {
    VerbsQueue &queue = *connection.queues[0];
    queue.add({opcode, piece_of(connection.memory, data, bytes, queue),
               connection.theirs.rings + offset, connection.theirs.rings_key, packet_bit});
  }

  // A slot is free once the peer has read it, by when the NIC is done with it too.
  void put_in_ring(Connection &connection, const std::array<Bytes, 3> &parts) {
    const size_t slot = connection.packets_sent++ % ring_slots;
    char *packet = connection.rings().out[slot].data();
    write_to_rings(connection, packet, join(parts, packet) - packet,
                   offsetof(Rings, in) + slot * sizeof(Rings::Slot), IBV_WR_RDMA_WRITE_WITH_IMM);
  }

  RequestHandle post(int peer, std::array<Bytes, 3> parts) override {
    Connection &connection = connect(peer);
    if (connection.backlog.empty() && connection.has_room()) {
      put_in_ring(connection, parts);
      return nullptr;
    }
    auto net_request = std::make_shared<NetRequest>(NetRequest{peer});
    if (!connection.lost) {
      std::vector<char> packet(parts[0].size() + parts[1].size() + parts[2].size());
      join(parts, packet.data());
      connection.backlog.emplace_back(std::move(packet), net_request);
      if (std::ranges::count(congested_, &connection) == 0) {
        congested_.push_back(&connection);
      }
    }
    return net_request;
  }

  void send_backlog(Connection &connection) {
    for (; !connection.backlog.empty() && connection.has_room(); connection.backlog.pop_front()) {
      put_in_ring(connection, {connection.backlog.front().first});
      connection.backlog.front().second->done = true;
    }
  }

  void give_ring_credits(Connection &connection) {
    connection.rings().read_here = connection.packets_read;
    write_to_rings(connection, &connection.rings().read_here, sizeof(uint64_t),
                   offsetof(Rings, read_by_peer), IBV_WR_RDMA_WRITE);
  }

  void describe(const NetRequest &net_request, Credit &credit) override {
    credit.address = reinterpret_cast<uint64_t>(net_request.span.data);
    std::ranges::transform(regions_of(*net_request.span.block), credit.keys, &ibv_mr::rkey);
  }

  // The peer's credit came through its ring, so both ends are connected.
  void write(const RequestHandle &net_request, const Credit &credit) override {
    Connection &connection = connect(net_request->peer);
    const Span &span = net_request->span;
    const size_t ways = options_.split ? connection.queues.size() : 1;
    const size_t share = round_up(divide_up(span.bytes, ways), split_granule);
    const auto token = std::make_shared<RequestHandle>(net_request);
    for (size_t at = 0; at < span.bytes && !connection.lost; at += share) {
      VerbsQueue &queue = *connection.queues[connection.messages_sent++ % connection.queues.size()];
      queue.add({IBV_WR_RDMA_WRITE_WITH_IMM,
                 piece_of(*span.block, span.data + at, std::min(share, span.bytes - at), queue),
                 credit.address + at, credit.keys[queue.peer_place], credit.id, token});
    }
  }

  void handle(const ibv_wc &completion) {
    auto &queue = *same_bits<VerbsQueue *>(completion.wr_id);
    if (completion.status != IBV_WC_SUCCESS) {
      const std::string status =
          ibv_wc_status_str(completion.status) + (" on " + queue.port.name());
      return queue.peer >= 0 ? lose(connect(queue.peer), status)
                             : throw std::runtime_error("a flush failed: " + status);
    }
    if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM) {
      // The last work request of a NetRequest has its last token.
      if (const auto token = queue.complete(); token.use_count() == 1) {
        (*static_cast<RequestHandle *>(token.get()))->done = true;
      }
      return;
    }
    queue.add_receive();
    const uint32_t immediate = ntohl(completion.imm_data);
    if (immediate == packet_bit) {
      Connection &connection = connect(queue.peer);
      const auto &slot = connection.rings().in[connection.packets_read % ring_slots];
      unpack(queue.peer, {slot.data(), completion.byte_len});
      if (++connection.packets_read % (ring_slots / 2) == 0) {
        give_ring_credits(connection);
      }
      return;
    }
    NetRequest &net_request = *expected_.at(immediate);
    if ((net_request.announced += completion.byte_len) == net_request.span.bytes) {
      net_request.done = true;
      expected_.erase(immediate);
    }
  }

  // Only a request that goes unanswered shows a dead peer, and with its own port down a queue pair
  // may never complete one.
  void check_links() {
    for (const auto &port : ports_) {
      if (const char *fault = port->take_events()) {
        for (const auto &[peer, connection] : connections_) {
          lose(*connection, fault + (" on " + port->name()));
        }
      }
    }
    std::array<bool, most_devices> active{};
    std::ranges::transform(ports_, active.begin(), &Port::is_active);
    for (Connection *connection : congested_) {
      if (connection->ready && !connection->lost && !connection->queues[0]->busy()) {
        give_ring_credits(*connection);
      }
    }
    for (const auto &[peer, connection] : connections_) {
      const auto stuck = std::ranges::find_if(connection->queues, [&](const auto &queue) {
        return queue->busy() && !active.at(queue->place);
      });
      connection->checks_down = stuck != connection->queues.end() ? connection->checks_down + 1 : 0;
      if (connection->checks_down >= most_checks_down) {
        lose(*connection, (*stuck)->port.name() + " is down");
      }
    }
  }

  Options options_;
  std::vector<std::shared_ptr<Port>> ports_;
  std::unique_ptr<PoolBlock> flush_target_ =
      std::make_unique<PoolBlock>(nullptr, MemoryKind::pinned, sizeof(Rings));
  std::vector<std::unique_ptr<VerbsQueue>> loops_;
  std::unordered_map<int, std::unique_ptr<Connection>> connections_;
  /// Those with a backlog.
  std::vector<Connection *> congested_;
  unsigned polls_ = 0;
  Clock::time_point next_check_;
};

} // namespace
} // namespace gpuccl::net

extern "C" __attribute__((visibility("default"))) gpuccl::net::Transport *
gpuccl_transport(gpuccl::net::Listener &listener, const gpuccl::net::Options &options) {
  return new gpuccl::net::Verbs(listener, options);
}
