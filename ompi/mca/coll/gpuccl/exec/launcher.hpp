#pragma once

#include "device/cpu/cpu_kernels.hpp"
#include "plan/schedule/batch_writer.hpp"
#include "transport/gpu.hpp"

#include <utility>
#include <vector>

namespace gpuccl {

/// The launches of a batch on mapped buffers. A program that makes the same calls again, as solvers
/// and persistent requests do, then needs no choosing, binding or planning.
struct Replay {
  static constexpr size_t most_launches = 16;
  enum class State : uint8_t { none, recording, ready };

  State state = State::none;
  bool writes_locally = false;
  std::vector<std::pair<Reduction, Batch>> launches;
};

/// Launches moves on a GPU, or runs them at once on the CPU if given none.
class Launcher final : public BatchWriter {
public:
  Launcher(Gpu *gpu, Reduction reduction, Queue queue)
      : BatchWriter(reduction), gpu_(gpu), queue_(queue) {}

  /// As in a Completion.
  bool writes_locally = false;
  Replay *recording = nullptr;

  /// Returns the ticket to wait for. Zero is always finished.
  uint64_t finish() {
    flush();
    return ticket_;
  }

private:
  void launch(Reduction reduction, const Batch &batch) override {
    if (recording != nullptr && recording->launches.size() == Replay::most_launches) {
      *std::exchange(recording, nullptr) = {};
    } else if (recording != nullptr) {
      recording->launches.emplace_back(reduction, batch);
      recording->writes_locally = writes_locally;
    }
    if (gpu_ != nullptr) {
      ticket_ = gpu_->launch(queue_, reduction, batch, writes_locally);
    } else {
      cpu::run_quickly(reduction, batch);
    }
  }

  Gpu *gpu_;
  Queue queue_;
  uint64_t ticket_ = 0;
};

/// Polls for kernels, and now and then asks whether one has faulted and will never report.
class TicketWatch {
public:
  bool finished(Gpu *gpu, uint64_t ticket) {
    if (ticket == 0 || gpu->self().finished(ticket)) {
      return true;
    }
    if (++polls_ % 16384 == 0) {
      gpu->device().check_health();
    }
    return false;
  }

private:
  unsigned polls_ = 0;
};

} // namespace gpuccl
