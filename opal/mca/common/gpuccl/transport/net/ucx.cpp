// UCP: eager messages are active messages, and other messages are tagged.
#include "transport/net/transport.hpp"

#include "transport/net/engine_flushes.hpp"
#include "transport/net/ucx_context.hpp"

#include <chrono>
#include <cstring>
#include <list>
#include <unistd.h>
#include <unordered_map>
#include <utility>

namespace gpuccl::net {
namespace {

constexpr unsigned note_id = 0;
constexpr std::chrono::seconds closing_time{1};

class Ucx final : public Transport {
public:
  Ucx(Listener &listener, const Options &options)
      : listener_(listener), host_only_(options.host_only), context_(open_context(options)),
        uses_rdma_(has_rdma_resource(context_.get(), options.rdma_ports)) {
    ucp_worker_params_t parameters{};
    parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context_.get(), &parameters, &worker), "ucp_worker_create");
    worker_.reset(worker);

    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS;
    handler.id = note_id;
    handler.flags = UCP_AM_FLAG_WHOLE_MSG;
    handler.cb = on_note;
    handler.arg = this;
    check(ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler");

    ucp_address_t *address = nullptr;
    size_t length = 0;
    check(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
    own_address_.assign(reinterpret_cast<char *>(address),
                        reinterpret_cast<char *>(address) + length);
    ucp_worker_release_address(worker, address);
  }
  Ucx(const Ucx &) = delete;
  Ucx &operator=(const Ucx &) = delete;

  // All ranks are past MPI_Finalize's fence, so there is nothing to flush.
  ~Ucx() override {
    ucp_request_param_t force{};
    force.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    force.flags = UCP_EP_CLOSE_FLAG_FORCE;
    for (const Pending &pending : pending_) {
      cancel(*pending.net_request);
    }
    for (auto &[peer, connection] : connections_) {
      if (connection.endpoint != nullptr) {
        track({Pending::closing, std::make_shared<NetRequest>()},
              ucp_ep_close_nbx(connection.endpoint, &force));
      }
    }
    const auto deadline = std::chrono::steady_clock::now() + closing_time;
    while (!pending_.empty() && std::chrono::steady_clock::now() < deadline) {
      ucp_worker_progress(worker_.get());
      reap();
    }
    for (const Pending &pending : pending_) {
      ucp_request_free(pending.request);
    }
    worker_.reset();
  }

  [[nodiscard]] Kind kind() const override { return Kind::ucx; }
  [[nodiscard]] size_t eager_bytes() const override { return size_t{60} << 10; }

  [[nodiscard]] bool uses_rdma() const override { return uses_rdma_; }

  bool register_memory(PoolBlock &block, std::string &why) override {
    if (uses_rdma_ && block.registration(Kind::ucx) == nullptr && !nics_reach(block)) {
      why = "the NICs cannot reach device memory, for want of dmabuf or a peer-memory driver";
      return false;
    }
    return map(block, why);
  }

  bool map(PoolBlock &block, std::string &why) {
    if (block.registration(Kind::ucx) != nullptr) {
      return true;
    }
    runtime_ = &block.device()->runtime();
    const auto beside = beside_captures();
    const Backend backend = runtime_->backend();
    ucp_context_attr_t attributes{};
    attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
    check(ucp_context_query(context_.get(), &attributes), "ucp_context_query");
    if (backend == Backend::cpu || (attributes.memory_types >> type_of(block.device()) & 1) == 0) {
      why = "this UCX does not support " + std::string(name_of(backend)) + " memory";
      return false;
    }

    ucp_mem_map_params_t parameters{};
    parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    parameters.address = block.data();
    parameters.length = block.bytes();
    parameters.memory_type = type_of(block.device());
    ucp_mem_h memory = nullptr;
    if (const auto status = ucp_mem_map(context_.get(), &parameters, &memory); status != UCS_OK) {
      why = std::string("ucp_mem_map failed: ") + ucs_status_string(status);
      return false;
    }
    block.registration(Kind::ucx) = std::shared_ptr<ucp_mem>(
        memory, [context = context_](ucp_mem_h old) { ucp_mem_unmap(context.get(), old); });
    EngineFlushes::prepare(block);
    return true;
  }

  // With a GPU transport, the first endpoint and the first device message each wait for all
  // kernels.
  void warm_up(PoolBlock &block) override {
    if (std::string why; host_only_ || connections_.contains(self) || !map(block, why)) {
      return;
    }
    const auto beside = beside_captures();
    connections_.emplace(self, Connection{this, self});
    meet(self, own_address_);
    const Span whole{block.data(), block.bytes(), {std::shared_ptr<void>(), &block}};
    const size_t half = whole.bytes / 2;
    const RequestHandle in = receive(self, 0, whole.part(0, half));
    const RequestHandle out = send(self, 0, whole.part(half, half));
    while (!(in->done && out->done) && !connections_.at(self).lost) {
      ucp_worker_progress(worker_.get());
      reap();
    }
  }

  [[nodiscard]] bool suits_streams(const DeviceFacts &facts) const override {
    return facts.orders_nic_writes;
  }

  RequestHandle notify(int peer, Bytes head, Bytes body) override {
    const std::shared_ptr<PoolBlock> block = notes_.take(head.size() + body.size());
    std::copy(body.begin(), body.end(), std::copy(head.begin(), head.end(), block->data()));
    return submit(Pending::eager, {peer, 0, {block->data(), head.size() + body.size(), block}});
  }
  RequestHandle send(int peer, uint64_t tag, Span span) override {
    return submit(Pending::send, {peer, tag, std::move(span)});
  }
  RequestHandle receive(int peer, uint64_t tag, Span span) override {
    connect(peer); // Only an endpoint hears of a failure.
    auto net_request = std::make_shared<NetRequest>(NetRequest{peer, tag, std::move(span)});
    const ucp_request_param_t parameters = parameters_for(net_request->span);
    const auto beside = beside_captures();
    track({Pending::receive, net_request},
          ucp_tag_recv_nbx(worker_.get(), net_request->span.data, net_request->span.bytes, tag,
                           UINT64_MAX, &parameters));
    return net_request;
  }

  RequestHandle flush(int peer, Span span) override {
    return flushes_.start(peer, std::move(span));
  }

  void cancel(NetRequest &net_request) override {
    for (const Pending &pending : pending_) {
      if (pending.net_request.get() == &net_request && pending.what == Pending::receive) {
        ucp_request_cancel(worker_.get(), pending.request);
      }
    }
    if (const auto found = connections_.find(net_request.peer); found != connections_.end()) {
      const auto is_it = [&](const Pending &early) {
        return early.net_request.get() == &net_request;
      };
      if (std::erase_if(found->second.early, is_it) > 0) {
        net_request.done = true;
      }
    }
  }

  void meet(int peer, Bytes endpoint_address) override {
    Connection &connection = connect(peer);
    ucp_ep_params_t parameters{};
    parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    parameters.address = reinterpret_cast<const ucp_address_t *>(endpoint_address.data());
    parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    parameters.err_handler = {on_error, &connection};
    if (const ucs_status_t status = ucp_ep_create(worker_.get(), &parameters, &connection.endpoint);
        status != UCS_OK) {
      connection.endpoint = nullptr;
      return on_error(&connection, nullptr, status);
    }
    for (const Pending &early : std::exchange(connection.early, {})) {
      start(connection, early);
    }
  }

  void poll() override {
    const auto beside = beside_captures();
    ucp_worker_progress(worker_.get());
    reap();
    flushes_.poll();
    for (const auto &[peer, status] : std::exchange(lost_, {})) {
      listener_.lose(Kind::ucx, peer, ucs_status_string(status));
    }
    if (failure_) {
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

private:
  struct Pending {
    enum What : uint8_t { eager, send, receive, closing } what;
    RequestHandle net_request;
    void *request = nullptr;
  };

  struct Connection {
    Ucx *owner;
    int peer;
    ucp_ep_h endpoint = nullptr;
    bool lost = false;
    /// Until the peer's endpoint address is here.
    std::vector<Pending> early{};
  };

  static ucs_memory_type_t type_of(const Device *device) {
    return device == nullptr                             ? UCS_MEMORY_TYPE_HOST
           : device->runtime().backend() == Backend::hip ? UCS_MEMORY_TYPE_ROCM
                                                         : UCS_MEMORY_TYPE_CUDA;
  }
  static ucp_request_param_t parameters_for(const Span &span) {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.memory_type = type_of(span.device());
    return parameters;
  }

  static ucs_status_t on_note(void *owner, const void * /*header*/, size_t /*header_length*/,
                              void *data, size_t length, const ucp_am_recv_param_t * /*facts*/) {
    auto &self = *static_cast<Ucx *>(owner);
    try {
      self.listener_.hear({static_cast<const char *>(data), length});
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return UCS_OK;
  }
  static void on_error(void *argument, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    auto &connection = *static_cast<Connection *>(argument);
    if (!std::exchange(connection.lost, true)) {
      connection.owner->lost_.emplace_back(connection.peer, status);
    }
  }

  /// UCX calls the GPU's runtime once it has been given device memory.
  [[nodiscard]] std::optional<BesideCaptures> beside_captures() const {
    return runtime_ != nullptr ? std::optional<BesideCaptures>(std::in_place, *runtime_)
                               : std::nullopt;
  }

  Connection &connect(int peer) {
    const auto [found, is_new] = connections_.try_emplace(peer, Connection{this, peer});
    if (is_new) {
      listener_.introduce(Kind::ucx, peer, own_address_);
    }
    return found->second;
  }

  RequestHandle submit(Pending::What what, NetRequest net_request) {
    Connection &connection = connect(net_request.peer);
    const Pending pending{what, std::make_shared<NetRequest>(std::move(net_request))};
    if (connection.endpoint == nullptr) {
      connection.early.push_back(pending);
    } else if (!connection.lost) {
      start(connection, pending);
    }
    return pending.net_request;
  }

  void start(const Connection &connection, const Pending &pending) {
    const Span &span = pending.net_request->span;
    ucp_request_param_t parameters = parameters_for(span);
    const auto beside = beside_captures();
    if (pending.what == Pending::send) {
      return track(pending, ucp_tag_send_nbx(connection.endpoint, span.data, span.bytes,
                                             pending.net_request->tag, &parameters));
    }
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    track(pending, ucp_am_send_nbx(connection.endpoint, note_id, nullptr, 0, span.data, span.bytes,
                                   &parameters));
  }

  void track(Pending pending, ucs_status_ptr_t request) {
    if (UCS_PTR_IS_PTR(request)) {
      pending.request = request;
      pending_.push_back(std::move(pending));
    } else {
      finish(pending, UCS_PTR_STATUS(request));
    }
  }

  void finish(const Pending &pending, ucs_status_t status) {
    NetRequest &net_request = *pending.net_request;
    if (status == UCS_OK || (status == UCS_ERR_CANCELED && pending.what == Pending::receive)) {
      if (pending.what == Pending::eager) {
        net_request.span.block.reset();
      }
      net_request.done = true;
    } else if (pending.what != Pending::closing) {
      on_error(&connections_.at(net_request.peer), nullptr, status);
    }
  }

  void reap() {
    pending_.remove_if([&](const Pending &pending) {
      const ucs_status_t status = ucp_request_check_status(pending.request);
      if (status != UCS_INPROGRESS) {
        ucp_request_free(pending.request);
        finish(pending, status);
      }
      return status != UCS_INPROGRESS;
    });
  }

  /// The peer of warm_up().
  static constexpr int self = -1;

  Listener &listener_;
  bool host_only_;
  std::shared_ptr<ucp_context> context_;
  bool uses_rdma_;
  std::unique_ptr<ucp_worker, Deleter<ucp_worker, ucp_worker_destroy>> worker_;
  std::vector<char> own_address_;
  Runtime *runtime_ = nullptr;
  Pool notes_;
  std::unordered_map<int, Connection> connections_;
  std::list<Pending> pending_;
  EngineFlushes flushes_;
  /// Callbacks leave these for poll(), as they must not throw.
  std::vector<std::pair<int, ucs_status_t>> lost_;
  std::exception_ptr failure_;
};

} // namespace
} // namespace gpuccl::net

extern "C" __attribute__((visibility("default"))) gpuccl::net::Transport *
gpuccl_transport(gpuccl::net::Listener &listener, const gpuccl::net::Options &options) {
  return new gpuccl::net::Ucx(listener, options);
}
