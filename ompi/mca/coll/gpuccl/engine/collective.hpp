// A call in normal form, and where its buffers are.
#pragma once

#include "engine/outline.hpp"
#include "engine/process.hpp"

namespace gpuccl {

struct Collective : Outline {
  Collective(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call);

  [[nodiscard]] bool on_device() const {
    return send_location.on_device() || recv_location.on_device();
  }
  void locate();
  /// Counts it in the report.
  void note(Path path) const;

  Process &process;
  Location send_location;
  Location recv_location;

private:
  void look_up_buffers();
};

} // namespace gpuccl
