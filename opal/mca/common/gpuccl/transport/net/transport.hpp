// The one interface to a network. Peers are world ranks, and a connection opens at its first use.
// Nothing waits, nothing is thread-safe, and failures of this process are thrown.
#pragma once

#include "memory/pool.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace gpuccl::net {

/// In the order in which `auto` tries them. All but the last are plug-ins.
enum class Kind : uint8_t { ucx, verbs, pml };
constexpr std::array<std::string_view, 3> kind_names{"ucx", "verbs", "pml"};

constexpr std::string_view name_of(Kind kind) { return kind_names.at(static_cast<size_t>(kind)); }

using Bytes = std::span<const char>;

template <class T> Bytes bytes_of(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

/// The start of those bytes, which may be unaligned.
template <class T> T read_as(Bytes bytes) {
  T value{};
  std::copy_n(bytes.data(), std::min(bytes.size(), sizeof value), reinterpret_cast<char *>(&value));
  return value;
}

struct Span {
  char *data = nullptr;
  size_t bytes = 0;
  /// Null for the program's own host memory.
  std::shared_ptr<PoolBlock> block{};

  [[nodiscard]] Span part(size_t offset, size_t length) const {
    return {data + offset, length, block};
  }
  [[nodiscard]] Device *device() const { return block != nullptr ? block->device() : nullptr; }
};

/// Any thread may look at it, whichever one polls the transport.
class DoneFlag {
public:
  DoneFlag() = default;
  DoneFlag(const DoneFlag &other) : value_(bool(other)) {}
  DoneFlag &operator=(const DoneFlag &) = delete;
  DoneFlag &operator=(bool value) {
    value_.store(value, std::memory_order_release);
    return *this;
  }
  operator bool() const { return value_.load(std::memory_order_acquire); }

private:
  std::atomic<bool> value_ = false;
};

/// A message under way. Its transport holds it, and so its memory, for as long as it may touch
/// that.
struct NetRequest {
  int peer = 0;
  uint64_t tag = 0;
  Span span{};
  /// Never set if the peer is lost first.
  DoneFlag done{};
  /// For an eager message: what its sender gave as the size of the whole.
  size_t announced = 0;
};

/// Null stands for one that is done.
using RequestHandle = std::shared_ptr<NetRequest>;

inline bool is_done(const RequestHandle &net_request) {
  return net_request == nullptr || net_request->done;
}

class Listener {
public:
  virtual ~Listener() = default;
  /// The bytes last only for the call. Eager messages may overtake each other.
  virtual void hear(Bytes eager) = 0;
  /// Nothing more will go to that peer or come from it.
  virtual void lose(Kind kind, int peer, const std::string &status) = 0;
  /// Must get the endpoint address to meet() of the peer's transport of that kind, in order.
  virtual void introduce(Kind kind, int peer, Bytes endpoint_address) = 0;
};

/// The longest head of an eager message.
constexpr size_t most_head_bytes = 128;

class Transport {
public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual Kind kind() const = 0;
  /// The longest body of an eager message. It is the same in all processes.
  [[nodiscard]] virtual size_t eager_bytes() const = 0;
  /// Whether a NIC moves its messages by RDMA.
  [[nodiscard]] virtual bool uses_rdma() const = 0;
  /// Whether a Span may lack its block.
  [[nodiscard]] virtual bool takes_any_host_memory() const { return true; }
  /// Whether a Span may be in that block of a device. If not, `why` says why.
  virtual bool register_memory(PoolBlock &block, std::string &why) = 0;

  /// Does now, with that block of the device, whatever would later make it wait for the GPU.
  virtual void warm_up(PoolBlock & /*block*/) {}
  /// Whether it carries that GPU's memory with no call of the runtime that a waiting kernel can
  /// hold up.
  [[nodiscard]] virtual bool suits_streams(const DeviceFacts & /*facts*/) const { return true; }

  /// An eager message arrives whether or not the peer expects it. Both parts are copied.
  virtual RequestHandle notify(int peer, Bytes head, Bytes body) = 0;
  /// A message goes to the receive with the same tag, which no other pending one of theirs has.
  virtual RequestHandle send(int peer, uint64_t tag, Span span) = 0;
  virtual RequestHandle receive(int peer, uint64_t tag, Span span) = 0;
  /// A kernel that is already running sees a message from the peer only once this is done too.
  virtual RequestHandle flush(int peer, Span span) = 0;
  /// Withdraws it, unless its bytes are already moving.
  virtual void cancel(NetRequest &net_request) = 0;

  virtual void meet(int peer, Bytes endpoint_address) = 0;
  virtual void poll() = 0;
};

struct Options {
  /// Among the job's ranks on this node.
  int rank = 0;
  /// The job's ranks, and the result of rdma_ports().
  int ranks = 1;
  std::vector<std::string> rdma_ports{};
  /// It gets no device memory, and must never call a GPU's runtime.
  bool host_only = false;
  /// Chosen by the user, as DEVICE or DEVICE:PORT. If there are none, the transport chooses.
  std::vector<std::string> devices{};
  /// Those that the topology gives this process, which are taken if any of them works.
  std::vector<std::string> near_devices{};
  /// The rest are for verbs. -1 and 0 leave the choice to it.
  int gid_index = -1;
  int mtu = 0;
  int queue_pairs = 1;
  /// A message is cut over all queue pairs, where otherwise messages take turns.
  bool split = false;
  int service_level = 0;
  int traffic_class = 0;
  /// Zero for the port's first.
  int partition_key = 0;
  /// For a message that the far NIC does not acknowledge.
  int retry_seconds = 30;
};

/// What a plug-in exports, as `gpuccl_transport`. It throws with the reason if it cannot work.
using TransportEntry = Transport *(Listener &listener, const Options &options);

} // namespace gpuccl::net
