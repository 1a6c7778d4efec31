#include "engine/staging.hpp"

namespace gpuccl {
namespace {

using Direction = Shadow::Direction;

void add(Shadow &shadow, Direction direction, const Buffer &buffer) {
  buffer.visit_pieces([&](char *piece, size_t bytes) { shadow.add(direction, piece, bytes); });
}

/// In place, libnbc's uneven exchanges overwrite blocks that they have not yet sent.
bool needs_separate_input(const Collective &collective) {
  const gpuccl_call &call = collective.call;
  return collective.in_place && call.form != gpuccl_blocking &&
         (call.kind == gpuccl_alltoallv || call.kind == gpuccl_alltoallw) &&
         collective.send.bytes() > 0;
}

} // namespace

bool Staging::needed(const Collective &collective) {
  return collective.on_device() || needs_separate_input(collective);
}

Staging::Staging(const Collective &collective)
    : send_shadow_(collective.process.runtimes), recv_shadow_(collective.process.runtimes),
      call_(collective.call) {
  const Location &send = collective.send_location;
  const Location &recv = collective.recv_location;
  const Runtime *runtime = send.on_device() ? send.runtime : recv.runtime;
  path_ = {Algorithm::stock, runtime != nullptr ? runtime->backend() : Backend::cpu, staged};

  const bool separates = needs_separate_input(collective);
  const bool shares = collective.in_place && !separates;
  if (separates) {
    call_.send = call_.recv;
  }
  if (!shares && (send.on_device() || separates)) {
    add(send_shadow_, Direction::in, collective.send);
    call_.send.base = send_shadow_.allocate(static_cast<char *>(call_.send.base));
  }
  if (shares) {
    add(recv_shadow_, Direction::in, collective.send);
  }
  if (shares || recv.on_device()) {
    if (collective.keeps_recv) {
      add(recv_shadow_, Direction::in, collective.recv);
    }
    add(recv_shadow_, Direction::out, collective.recv);
    call_.recv.base = recv_shadow_.allocate(static_cast<char *>(call_.recv.base));
  }
  // Bcast has one buffer argument, which the root sends from.
  if (call_.kind == gpuccl_bcast && send.on_device()) {
    call_.recv.base = call_.send.base;
  }
}

void Staging::copy_in() const {
  send_shadow_.copy(Direction::in);
  recv_shadow_.copy(Direction::in);
}

void Staging::copy_out() const { recv_shadow_.copy(Direction::out); }

} // namespace gpuccl
