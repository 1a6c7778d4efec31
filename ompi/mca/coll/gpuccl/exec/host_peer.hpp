// The host as the all-pairs kernel's one peer, so that a short call across nodes takes one launch.
// The flags are in the data both ways, so neither side needs a fence.
//
//     kernel                         host
//     pushes its input as lines ---> takes them, and runs the schedule with the other ranks
//     drains the lines it gets  <--- writes the result
//
// Invariant: the host starts a call only after the kernel of the last has ended, and it clears the
// lines that it has read. So neither side can take an old line for a new one.
#pragma once

#include "exec/kernel_run.hpp"
#include "kernels/protocols/lines.hpp"

namespace gpuccl {

class HostPeer {
public:
  /// Of the input and of the output. Beyond it, polling lines across PCIe costs more than a launch.
  static constexpr size_t most_bytes = size_t{8} << 10;

  explicit HostPeer(Gpu &gpu);

  /// Both are on the device. Only one call may be under way.
  void start(std::span<char> input, std::span<char> output, Queue queue);
  /// True once all of the input is there.
  bool receive(std::span<char> input);
  void send(std::span<const char> output);
  /// True once the kernel has stored that.
  bool finished();
  [[nodiscard]] bool at_rest() const { return !kernel_ || kernel_->at_rest(); }

  const std::shared_ptr<Device> device;

private:
  enum End : uint8_t { kernel, host };

  /// This call's, in that end's inbox.
  [[nodiscard]] stream::Lines lines_in(End end, unsigned offset) const;

  Gpu &gpu_;
  Slab::Handle counters_;
  stream::DeviceTeam team_{};
  std::shared_ptr<PoolBlock> memory_;
  std::array<char *, 2> inboxes_{};
  uint64_t calls_ = first_generation;
  size_t received_ = 0;
  std::optional<KernelRun> kernel_;
};

} // namespace gpuccl
