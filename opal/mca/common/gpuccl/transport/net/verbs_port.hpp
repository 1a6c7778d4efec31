// One port of an RDMA device: its address, its completions and its registrations.
#pragma once

#include "transport/net/transport.hpp"

#include <infiniband/verbs.h>

namespace gpuccl::net {

/// Throws with the system's words for that error number.
[[noreturn]] void verbs_failed(const std::string &call, int error);

template <class Handle, int (*Destroy)(Handle *)> struct VerbsDeleter {
  void operator()(Handle *handle) const { Destroy(handle); }
};
template <class Handle, int (*Destroy)(Handle *)>
using Owned = std::unique_ptr<Handle, VerbsDeleter<Handle, Destroy>>;

using QueuePair = Owned<ibv_qp, ibv_destroy_qp>;

/// All that a peer needs to connect to a queue pair.
struct QueueAddress {
  ibv_gid gid;
  uint32_t number;
  ibv_mtu mtu;
  uint16_t lid;
  /// The port's place among its process's.
  uint8_t port;
};

class Port : public std::enable_shared_from_this<Port> {
public:
  static constexpr unsigned send_depth = 256;
  static constexpr unsigned receive_depth = 256;

  /// The ports that the options choose. Throws if there is none, or if a named one does not work.
  static std::vector<std::shared_ptr<Port>> open_all(const Options &options, size_t most);

  Port(ibv_device &device, uint8_t number, const Options &options);

  /// As DEVICE:PORT.
  [[nodiscard]] const std::string &name() const { return name_; }
  [[nodiscard]] bool is_active() const;
  [[nodiscard]] size_t completion_queues() const { return completions_.size(); }
  /// Returns the part of `room` that it has filled.
  std::span<ibv_wc> poll(size_t queue, std::span<ibv_wc> room);
  /// Null unless one says that no request will complete any more.
  const char *take_events();

  /// A device's memory goes by dmabuf, or else by a peer-memory driver. Null, with errno, if
  /// neither takes it. The registration keeps this port open.
  std::shared_ptr<ibv_mr> register_memory(const PoolBlock &block);

  QueuePair make_queue();
  [[nodiscard]] QueueAddress address_of(const ibv_qp &queue, uint8_t place) const;
  void connect(ibv_qp &queue, const QueueAddress &peer) const;

private:
  void choose_gid(int wanted);
  void choose_mtu(int wanted);
  void choose_partition(int key);
  void add_completion_queue();

  std::string name_;
  uint8_t number_;
  Options options_;
  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  /// Each has room for all that its queue pairs can complete, so none overruns.
  std::vector<Owned<ibv_cq, ibv_destroy_cq>> completions_;
  int completion_depth_ = 0;
  int unclaimed_completions_ = 0;
  uint16_t partition_index_ = 0;
  ibv_port_attr attributes_{};
  ibv_gid gid_{};
  int gid_index_ = 0;
  ibv_mtu mtu_ = IBV_MTU_256;
};

} // namespace gpuccl::net
