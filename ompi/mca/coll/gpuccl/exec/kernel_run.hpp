// A plain call's all-pairs or executor kernel, which is launched again until it has not left early.
#pragma once

#include "core/abandoned.hpp"
#include "exec/launcher.hpp"
#include "exec/program_writer.hpp"

namespace gpuccl {

class KernelRun {
public:
  /// The writer has one job of one round.
  KernelRun(Gpu &gpu, const ProgramWriter &writer, Queue queue) : gpu_(gpu), queue_(queue) {
    writer.write(program_, [&](size_t bytes) {
      return (spilled_ = gpu.slot_pool(false).take(bytes))->data();
    });
    *stalled() = 0;
    ticket_ = gpu_.launch(queue_, program_, stalled());
  }
  KernelRun(const KernelRun &) = delete;
  KernelRun &operator=(const KernelRun &) = delete;
  ~KernelRun() {
    if (!at_rest()) {
      keep_for_good(report_);
      keep_for_good(spilled_);
    }
  }

  /// True once it has run to its end.
  bool advance() {
    if (!watch_.finished(&gpu_, ticket_)) {
      return false;
    }
    if (ticket_ == 0 || acquire(stalled()) != ticket_) {
      ticket_ = 0;
      return true;
    }
    WrittenRound(spilled_ != nullptr ? spilled_->data() : program_.jobs).round.resumes = true;
    ticket_ = gpu_.launch(queue_, program_, stalled());
    ++resumptions_;
    return false;
  }

  /// Whether no kernel of it is queued or running. It launches none.
  [[nodiscard]] bool at_rest() const { return gpu_.self().finished(ticket_); }
  [[nodiscard]] unsigned resumptions() const { return resumptions_; }

private:
  [[nodiscard]] uint64_t *stalled() const { return reinterpret_cast<uint64_t *>(report_->data()); }

  Gpu &gpu_;
  /// Its own, as other communicators launch in the same queue meanwhile.
  std::shared_ptr<PoolBlock> report_ = gpu_.slot_pool(false).take(sizeof(uint64_t));
  Queue queue_;
  stream::Program program_;
  std::shared_ptr<PoolBlock> spilled_;
  uint64_t ticket_ = 0;
  unsigned resumptions_ = 0;
  TicketWatch watch_;
};

} // namespace gpuccl
