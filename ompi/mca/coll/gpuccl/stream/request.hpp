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

struct Request {
  std::shared_ptr<StreamContext> context;
  Stream stream = nullptr;
  const char *title = "";
  /// In a group, the call outlives its function.
  std::optional<KeptCall> kept;
  std::shared_ptr<void> kept_type;
  gpuccl_call call{};
  std::optional<Collective> collective;
  /// Instead of a collective, and for one between neighbours.
  std::vector<Post> posts;

  [[nodiscard]] bool is_for_everyone() const { return collective && !goes_to_neighbors(call.kind); }
};

} // namespace gpuccl::stream
