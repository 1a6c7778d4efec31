// One call that the program has put on a stream.
#pragma once

#include "core/kept_call.hpp"
#include "stream/stream_context.hpp"

namespace gpuccl::stream {

/// A send or a receive.
struct Post {
  Block block;
  int peer;
  int tag;
  bool sends;
};

/// Whether it is a Bcast whose root, this rank, has a second buffer to receive in.
inline bool copies_at_root(const Collective &collective) {
  const gpuccl_call &call = collective.call;
  return call.kind == gpuccl_bcast && call.send.base != call.recv.base &&
         collective.send.blocks() > 0;
}

struct Request {
  std::shared_ptr<StreamContext> context;
  Stream stream = nullptr;
  const char *title = "";
  /// In a group, the call outlives its function.
  std::optional<KeptCall> kept;
  std::shared_ptr<void> kept_type;
  gpuccl_call call{};
  std::optional<Collective> collective;
  std::optional<gpuccl_factor> factor;
  /// Instead of a collective, and for one between neighbours.
  std::vector<Post> posts;

  [[nodiscard]] bool is_for_everyone() const { return collective && !goes_to_neighbors(call.kind); }
};

} // namespace gpuccl::stream
