#include "engine/collective.hpp"

namespace gpuccl {

Collective::Collective(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call)
    : Outline(process.host, communicator, call), process(process) {
  locate();
}

void Collective::locate() {
  const uint64_t seen = process.runtimes.seen();
  look_up_buffers();
  // A buffer that seems to be the host's may belong to a runtime that was loaded just now.
  if (!(send_location.on_device() && recv_location.on_device()) && process.runtimes.refresh(seen)) {
    look_up_buffers();
  }
}

void Collective::look_up_buffers() {
  recv_location = recv.locate(process.runtimes);
  send_location = in_place && recv_location.on_device() ? recv_location : Location{};
  if (!in_place || recv.bytes() == 0) {
    send_location = send.locate(process.runtimes);
  }
}

void Collective::note(Path path) const {
  process.report.note(call.kind, call.form, path, process.report.counting() ? bytes() : 0);
}

} // namespace gpuccl
