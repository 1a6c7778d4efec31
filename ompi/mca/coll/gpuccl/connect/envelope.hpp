// What every eager message between the ranks of a cluster begins with.
#pragma once

#include "core/signature.hpp"
#include "transport/net/transport.hpp"

namespace gpuccl {

/// Names one run of one call, alike on all ranks.
struct CallId {
  /// A key that no call has.
  static constexpr uint32_t on_stream = INT32_MAX;

  /// Zero for blocking calls, and otherwise the call's tag.
  uint32_t key = 0;
  /// Counts the blocking calls, or a persistent call's starts.
  uint32_t round = 0;

  bool operator==(const CallId &) const = default;
  bool operator<(const CallId &other) const {
    return key != other.key ? key < other.key : round < other.round;
  }
};

struct Envelope {
  enum class Purpose : uint32_t {
    data,
    /// The sender is far ahead, and holds its eager messages until the receiver has come to that
    /// call.
    knock,
    welcome,
    /// The sender has long waited for the receiver. A dead peer or link makes the send fail.
    question,
    /// The sender is in that call too. The body has the ranks that it is held up by.
    answer,
    /// The body says why the communicator has failed, and `index` is the gpuccl_error.
    failure,
    /// Of no cluster: `announced` is a DeadlockDetector's.
    token,
  };

  uint64_t cluster;
  CallId call;
  Signature signature;
  /// The size of the block that this message opens.
  uint64_t announced;
  Purpose purpose;
  int32_t source;
  uint32_t stream;
  uint32_t index;
  /// In full, as a Signature has only its low bits.
  int32_t root;
  uint32_t unused;
};
static_assert(sizeof(Envelope) <= net::most_head_bytes);

} // namespace gpuccl
