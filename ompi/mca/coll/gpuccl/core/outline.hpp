// One call in normal form: MPI's rules on roots, groups and MPI_IN_PLACE are spent here.
#pragma once

#include "core/buffer.hpp"
#include "plan/schedule/blocks.hpp"

#include <vector>

namespace gpuccl {

/// Negative ranks are MPI_PROC_NULL, or are outside the part.
struct Neighbors {
  std::vector<int> sources;
  std::vector<int> targets;
  bool on_grid = false;
};

struct Outline {
  Outline(const gpuccl_host &host, gpuccl_communicator &communicator, const gpuccl_call &call);

  [[nodiscard]] const Buffer &buffer(Side side) const { return side == send_side ? send : recv; }
  [[nodiscard]] size_t bytes() const { return std::max(send.bytes(), recv.bytes()); }
  /// Whether no rank has anything to do with this one. Open MPI drops such calls before gpuccl sees
  /// them, but only on ranks that say so by a count of zero.
  [[nodiscard]] bool is_empty() const;
  /// Whether equal arguments always mean an equal call.
  [[nodiscard]] bool lasts() const {
    return send.lasts() && recv.lasts() && call.send.counts.values == nullptr &&
           call.recv.counts.values == nullptr;
  }
  [[nodiscard]] bool has_even_blocks() const;
  /// For its messages over point-to-point. Calls that run in order need no tag of their own.
  [[nodiscard]] int message_tag() const {
    return call.form == gpuccl_blocking   ? gpuccl_blocking_tag
           : call.form == gpuccl_enqueued ? gpuccl_host_task_tag
                                          : call.tag;
  }
  /// As all ranks know it with no vote. Only a root knows whether its own call is in place.
  [[nodiscard]] bool is_in_place_everywhere() const;
  /// Whether all neighbours get the same block.
  [[nodiscard]] bool gathers() const {
    return call.kind == gpuccl_neighbor_allgather || call.kind == gpuccl_neighbor_allgatherv;
  }
  [[nodiscard]] bool scatters_reduction() const {
    return call.kind == gpuccl_reduce_scatter || call.kind == gpuccl_reduce_scatter_block;
  }

  const gpuccl_host &host;
  gpuccl_communicator &communicator;
  const gpuccl_call &call;

  /// What the call reads and what it writes. In place, the first is part of the receive buffer.
  Buffer send;
  Buffer recv;
  Neighbors neighbors;
  bool in_place = false;

private:
  void set_buffers();
  void set_rooted_buffers(int send_blocks, int recv_blocks, bool root_sends);
  void set(int send_blocks, int recv_blocks);
};

} // namespace gpuccl
