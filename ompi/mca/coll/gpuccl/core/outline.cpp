#include "core/outline.hpp"

#include "plan/algorithms/patterns.hpp"
#include "plan/schedule/buffers.hpp"

#include <algorithm>

namespace gpuccl {

Outline::Outline(const gpuccl_host &host, gpuccl_communicator &communicator,
                 const gpuccl_call &call)
    : host(host), communicator(communicator), call(call) {
  set_buffers();
}

bool Outline::is_empty() const {
  switch (call.kind) {
  case gpuccl_alltoallv:
  case gpuccl_alltoallw:
  case gpuccl_neighbor_allgatherv:
  case gpuccl_neighbor_alltoallv:
  case gpuccl_neighbor_alltoallw: return false;
  case gpuccl_gatherv:
  case gpuccl_scatterv: return send.blocks() + recv.blocks() == 0;
  case gpuccl_allgatherv: return communicator.remote_size == 0 && bytes() == 0;
  case gpuccl_neighbor_allgather:
  case gpuccl_neighbor_alltoall: return call.form == gpuccl_blocking && bytes() == 0;
  default: return bytes() == 0;
  }
}

bool Outline::has_even_blocks() const {
  const bool counts = call.kind == gpuccl_allgatherv || call.kind == gpuccl_alltoallv ||
                      call.kind == gpuccl_alltoallw || call.kind == gpuccl_gatherv ||
                      call.kind == gpuccl_scatterv || call.kind == gpuccl_reduce_scatter;
  return !counts && !goes_to_neighbors(call.kind);
}

bool Outline::is_in_place_everywhere() const {
  return call.kind == gpuccl_bcast || (in_place && !planner::has_root(call.kind));
}

void Outline::set(int send_blocks, int recv_blocks) {
  in_place = send_blocks > 0 && call.send.base == host.in_place;
  if (call.recv.base != host.in_place) {
    recv = {host, call.recv, recv_blocks};
  }
  if (!in_place) {
    send = {host, call.send, send_blocks};
  } else if (send_blocks == recv_blocks) {
    send = recv;
  } else {
    send = recv.only_block(communicator.rank);
  }
}

// The block counts are the root's. Everyone else has one block, on the other side.
void Outline::set_rooted_buffers(int send_blocks, int recv_blocks, bool root_sends) {
  const bool inter = communicator.remote_size > 0;
  if (!inter && call.root == communicator.rank) {
    set(send_blocks, recv_blocks);
  } else if (call.root == host.own_root) {
    set(root_sends ? send_blocks : 0, root_sends ? 0 : recv_blocks);
  } else if (call.root >= 0) {
    set(root_sends ? 0 : 1, root_sends ? 1 : 0);
  }
}

void Outline::set_buffers() {
  const int peers = communicator.remote_size > 0 ? communicator.remote_size : communicator.size;
  switch (call.kind) {
  case gpuccl_allreduce:
  case gpuccl_reduce_local:
  case gpuccl_scan: return set(1, 1);
  case gpuccl_exscan:
    set(1, 1);
    recv = communicator.rank > 0 ? recv : Buffer();
    return;
  case gpuccl_allgather:
  case gpuccl_allgatherv: return set(1, peers);
  case gpuccl_alltoall:
  case gpuccl_alltoallv:
  case gpuccl_alltoallw: return set(peers, peers);
  case gpuccl_bcast: return set_rooted_buffers(1, 0, true);
  case gpuccl_reduce: return set_rooted_buffers(1, 1, false);
  case gpuccl_gather:
  case gpuccl_gatherv: return set_rooted_buffers(1, peers, false);
  case gpuccl_scatter:
  case gpuccl_scatterv: return set_rooted_buffers(peers, 1, true);
  case gpuccl_reduce_scatter:
  case gpuccl_reduce_scatter_block: {
    in_place = call.send.base == host.in_place;
    gpuccl_arguments input = call.send;
    input.base = in_place ? call.recv.base : call.send.base;
    send = {host, input, communicator.size};
    recv = {host, call.recv, 1};
    return;
  }
  default: {
    int sources = 0;
    int targets = 0;
    gpuccl_communicator &whole = communicator.whole != nullptr ? *communicator.whole : communicator;
    host.count_neighbors(&whole, &sources, &targets);
    neighbors.sources.resize(sources);
    neighbors.targets.resize(targets);
    neighbors.on_grid =
        host.list_neighbors(&whole, neighbors.sources.data(), neighbors.targets.data());
    if (communicator.whole != nullptr) {
      const auto in_part = [&](int rank) { return gpuccl_rank_in_part(&communicator, rank); };
      std::ranges::transform(neighbors.sources, neighbors.sources.begin(), in_part);
      std::ranges::transform(neighbors.targets, neighbors.targets.begin(), in_part);
    }
    return set(gathers() ? std::min(targets, 1) : targets, sources);
  }
  }
}

} // namespace gpuccl
