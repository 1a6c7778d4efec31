// Finds out whether the ranks' GPUs really take each other's writes, and give exported memory back.
// Runtimes claim both where neither holds. Two processes probe each other once. If some pairs work,
// schedules can go round the others. If a rank reaches no one, all step down together.
#pragma once

#include "connect/call_descriptor.hpp"
#include "exec/launcher.hpp"

#include <span>

namespace gpuccl {

class Probe {
public:
  /// `gpu` is null on a rank whose buffers are on the host, which only votes.
  Probe(Node &node, Gpu *gpu, std::span<const PostedDescriptor> offers);

  /// True once the node's transports are settled.
  bool advance();

private:
  enum class Stage : uint8_t { recall, offer_target, write, inspect, conclude };

  struct Ballot {
    /// The ranks whose writes arrived.
    uint64_t writers = 0;
    /// Those whose GPUs do not take this rank's.
    uint64_t unreached = 0;
    /// Where its target is.
    uint32_t offset = 0;
    ExportSlot target = 0;
    uint8_t lost = 0;
    bool wants_probe = false;
    bool failed = false;
  };

  template <class Step> void attempt(Step step);
  [[nodiscard]] bool anyone(bool Ballot::*flag) const;
  [[nodiscard]] bool is_other_gpu(int rank) const;
  [[nodiscard]] char *own_words() const { return target_.page->memory.get() + target_.offset; }
  [[nodiscard]] uint64_t signature_of(int rank) const { return (node_.id + rank) | 1; }

  [[nodiscard]] std::string why_unreached() const;
  void recall();
  void offer_target();
  void write();
  void inspect();
  void remember();
  void note_probed();
  void settle();

  Node &node_;
  Gpu *gpu_;
  std::vector<CallDescriptor> offers_;
  Stage stage_ = Stage::recall;
  Ballot ballot_;
  bool posted_ = false;
  std::string cause_;
  /// Of those that could not even be mapped, which is how a runtime refuses a pair.
  std::string refusal_;
  /// It has written to every peer just now, so any that it does not reach dropped the write.
  bool all_mapped_ = false;
  Gpu::ProbeTarget target_{};
  uint64_t ticket_ = 0;
  TicketWatch watch_;
};

} // namespace gpuccl
