// The kernels that run a stream::Program, and which of them suits one.
#pragma once

#include "device/hip/vendor.hpp"
#include "kernels/entries.hpp"
#include "kernels/program/program.hpp"

namespace gpuccl::hip {

class ProgramKernels {
public:
  /// Needs a Scope.
  void load() {
    for (int index = 0; index < reduction_indices; ++index) {
      const void *entry = entry_for_lines(Reduction::at(index));
      for_lines_.at(index) = entry != nullptr ? vendor::load_kernel(entry) : nullptr;
    }
    for (unsigned protocol = 0; protocol < protocols; ++protocol) {
      executors_.at(protocol) = vendor::load_kernel(entry_for(static_cast<Protocol>(protocol)));
    }
    general_ = vendor::load_kernel(entry_for_streams());
    for_p2p_ = vendor::load_kernel(entry_for_p2p());
    copier = vendor::load_kernel(entries_for({}).batch);
    scaler = vendor::load_kernel(entry_for_scaling());
    queue_probe = vendor::load_kernel(entry_for_hardware_queue());
    has_launch_attributes = vendor::has_launch_attributes(entry_for_streams());
  }

  [[nodiscard]] vendor::Launch choose(const stream::Program &program) const {
    const auto [kernel, threads] = kernel_for(program);
    return {.kernel = kernel,
            .blocks = program.blocks,
            .threads = threads,
            .fences_remotely = has_launch_attributes};
  }

  void *copier = nullptr;
  void *scaler = nullptr;
  void *queue_probe = nullptr;
  bool has_launch_attributes = false;

private:
  /// With its threads.
  [[nodiscard]] std::pair<void *, unsigned> kernel_for(const stream::Program &program) const {
    const stream::Round *round =
        has_lone_round(program, program.blocks - 1) ? &first_round(first_job(program)) : nullptr;
    if (round != nullptr && round->scheduled) {
      const Execution &execution = execution_of(*round);
      return {executors_.at(static_cast<size_t>(execution.protocol)), execution.threads};
    }
    if (round != nullptr && round->line_share > 0) {
      const unsigned seats = round->line_share / vector_bytes;
      const unsigned seats_each = divide_up(seats, stream::most_line_workers);
      return {for_lines_.at(round->reduction.index()),
              stream::sync_threads + round_up(divide_up(seats, seats_each), 64U)};
    }
    const stream::Job &job = first_job(program);
    const bool only_p2p = program.spilled == nullptr && job.blocks == program.blocks &&
                          static_cast<stream::Job::Type>(job.type) == stream::Job::Type::p2p;
    return {only_p2p ? for_p2p_ : general_, stream::sync_threads + stream::workers};
  }

  void *general_ = nullptr;
  void *for_p2p_ = nullptr;
  std::array<void *, reduction_indices> for_lines_{};
  std::array<void *, protocols> executors_{};
};

} // namespace gpuccl::hip
