// Lays out jobs as the kernels read them.
#pragma once

#include "kernels/program/program.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory_resource>
#include <span>
#include <vector>

namespace gpuccl {

/// A written job's first round, for what is known only later.
struct WrittenRound {
  explicit WrittenRound(void *jobs)
      : job(*static_cast<stream::Job *>(jobs)),
        team(*reinterpret_cast<stream::DeviceTeam *>(&job + 1)),
        round(*reinterpret_cast<stream::Round *>(&team + 1)) {}

  stream::Job &job;
  stream::DeviceTeam &team;
  stream::Round &round;
};

class ProgramWriter {
public:
  explicit ProgramWriter(uint16_t launch = 0) {
    job_.launch = launch;
    words_.reserve(stream::Program::capacity / sizeof(uint64_t));
  }

  /// Follow with what the job has, and close_job().
  void open_job(stream::Job::Type type, stream::Status *status);
  void close_job(size_t count, unsigned blocks);

  /// The inboxes must last until close_rounds().
  void open_rounds(stream::Status *status, const stream::DeviceTeam &team,
                   std::span<char *const> inboxes);
  void add_round(const stream::Round &round, std::span<const stream::Leg> legs);
  void add_round(stream::Round round, const Execution &execution);
  void close_rounds();

  template <class T> void append(std::span<T> items) {
    const size_t start = words_.size();
    words_.resize(start + items.size_bytes() / sizeof(uint64_t));
    std::copy_n(reinterpret_cast<const char *>(items.data()), items.size_bytes(),
                reinterpret_cast<char *>(words_.data() + start));
  }

  [[nodiscard]] bool empty() const { return words_.empty(); }
  /// `lend` gives pinned memory, should the jobs not fit the program itself.
  template <class Lender> void write(stream::Program &program, Lender lend) const {
    const size_t bytes = words_.size() * sizeof(uint64_t);
    char *const place = bytes > stream::Program::capacity ? lend(bytes) : program.jobs;
    std::memcpy(place, words_.data(), bytes);
    program.spilled = place != program.jobs ? place : nullptr;
    program.blocks = blocks_;
  }

private:
  /// A lone call needs no heap.
  std::array<std::byte, stream::Program::capacity> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<uint64_t> words_{&memory_};
  stream::Job job_{};
  std::span<char *const> inboxes_;
  size_t job_start_ = 0;
  unsigned rounds_ = 0;
  unsigned round_blocks_ = 0;
  unsigned blocks_ = 0;
};

} // namespace gpuccl
