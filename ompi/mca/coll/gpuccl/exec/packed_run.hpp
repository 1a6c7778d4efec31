// Runs a schedule on the host, whatever the call's buffers are. Those that are on the device, in
// pieces or uneven are packed before it and unpacked after it.
#pragma once

#include "exec/host_peer.hpp"
#include "exec/host_run.hpp"
#include "exec/packer.hpp"

namespace gpuccl {

class PackedRun {
public:
  /// Whether its program is to be one that works in place.
  static bool works_in_place(const Collective &collective);

  /// Whether one kernel can both pack and unpack that call, with the host as its peer.
  static bool suits_host_peer(const Packer &packer, const Collective &collective,
                              size_t block_bytes);

  /// Shorter blocks are padded to `block_bytes`. The peer may be null.
  PackedRun(MessageContext &context, Packer &packer, const Collective &collective,
            const ScheduleProgram &program, size_t block_bytes, HostPeer *peer);

  bool advance();

private:
  /// Where the schedule has that buffer. It is the program's own, if that will do.
  net::Span place(Side side, bool may_be_own);
  void copy_all(Side side, const net::Span &packed);
  bool packed();
  void unpack();

  MessageContext &context_;
  Packer &packer_;
  HostPeer *peer_;
  const ScheduleProgram &program_;
  ScheduleCall call_;
  net::Span input_;
  net::Span output_;
  uint64_t ticket_ = 0;
  std::optional<HostRun> run_;
  bool unpacking_ = false;
};

} // namespace gpuccl
