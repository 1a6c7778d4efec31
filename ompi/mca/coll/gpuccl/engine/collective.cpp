#include "engine/collective.hpp"

namespace gpuccl {

Collective::Collective(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call)
    : process(process), communicator(communicator), call(call) {
  set_buffers();
  const uint64_t seen = process.runtimes.seen();
  locate();
  // A buffer that seems to be the host's may belong to a runtime that was loaded just now.
  if (!(send_location.on_device() && recv_location.on_device()) && process.runtimes.refresh(seen)) {
    locate();
  }
}

void Collective::locate() {
  recv_location = recv.locate(process.runtimes);
  send_location = in_place && recv_location.on_device() ? recv_location : Location{};
  if (!in_place || recv.bytes() == 0) {
    send_location = send.locate(process.runtimes);
  }
}

void Collective::note(Path path) const {
  const size_t bytes = process.report.counting() ? std::max(send.bytes(), recv.bytes()) : 0;
  process.report.note(call.kind, call.form, path, bytes);
}

void Collective::set(int send_blocks, int recv_blocks) {
  in_place = send_blocks > 0 && call.send.base == process.host.in_place;
  if (call.recv.base != process.host.in_place) {
    recv = {process.host, call.recv, recv_blocks};
  }
  if (!in_place) {
    send = {process.host, call.send, send_blocks};
  } else if (send_blocks == recv_blocks) {
    send = recv;
  } else {
    send = recv.only_block(communicator.rank);
  }
}

// The block counts are the root's. Everyone else has one block, on the other side.
void Collective::set_rooted_buffers(int send_blocks, int recv_blocks, bool root_sends) {
  const bool inter = communicator.remote_size > 0;
  if (!inter && call.root == communicator.rank) {
    set(send_blocks, recv_blocks);
  } else if (call.root == process.host.own_root) {
    set(root_sends ? send_blocks : 0, root_sends ? 0 : recv_blocks);
  } else if (call.root >= 0) {
    set(root_sends ? 0 : 1, root_sends ? 1 : 0);
  }
}

void Collective::set_buffers() {
  const int peers = communicator.remote_size > 0 ? communicator.remote_size : communicator.size;
  switch (call.kind) {
  case gpuccl_allreduce:
  case gpuccl_scan: return set(1, 1);
  case gpuccl_exscan:
    return set(1, communicator.rank > 0 || call.send.base == process.host.in_place ? 1 : 0);
  case gpuccl_reduce_local: keeps_recv = true; return set(1, 1);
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
    in_place = call.send.base == process.host.in_place;
    gpuccl_arguments input = call.send;
    input.base = in_place ? call.recv.base : call.send.base;
    send = {process.host, input, communicator.size};
    recv = {process.host, call.recv, 1};
    return;
  }
  default: {
    int sources = 0;
    int targets = 0;
    process.host.count_neighbors(&communicator, &sources, &targets);
    const bool gathers =
        call.kind == gpuccl_neighbor_allgather || call.kind == gpuccl_neighbor_allgatherv;
    keeps_recv = true; // Blocks from MPI_PROC_NULL.
    return set(gathers ? std::min(targets, 1) : targets, sources);
  }
  }
}

} // namespace gpuccl
