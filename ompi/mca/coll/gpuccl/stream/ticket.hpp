// Stands in for the event after a lone round. Recording one would cost each call a microsecond, and
// this costs a launch only when the communicator changes streams.
#pragma once

#include "exec/program_writer.hpp"
#include "stream/status_page.hpp"

namespace gpuccl::stream {

class Ticket final : public StreamEvent {
public:
  Ticket(Device &device, const StatusPage &status_page)
      : device_(device), status_page_(status_page) {}

  /// Gives the program's round the next ticket, before its launch.
  void issue(Program &program) {
    const auto [job, team, round] = WrittenRound(program.jobs);

    round.ticket = ++issued_.ticket;
    issued_.lanes = round.lanes;
    issued_.tickets = team.tickets = on_device() ? team.counters->tickets : job.status->tickets;
  }

  void record(Stream /*stream*/) override { recorded_ = issued_; }

  void hold(Stream stream) override {
    const Turn turn{recorded_.tickets, recorded_.ticket};
    ProgramWriter writer;
    writer.open_job(Job::Type::turn, status_page_.status_for_kernels());
    writer.append(std::span(&turn, 1));
    writer.close_job(recorded_.lanes, 1);
    Program program;
    writer.write(program, [](size_t) -> char * { return nullptr; });
    device_.streams().launch(stream, program);
  }

  bool passed() override {
    std::array<uint64_t, max_lanes> copy{};
    if (on_device() && recorded_.lanes > 0) {
      device_.copy_engine().copy_and_wait({reinterpret_cast<const char *>(recorded_.tickets),
                                           reinterpret_cast<char *>(copy.data()), sizeof copy});
    }
    return std::ranges::all_of(
        std::span(on_device() ? copy.data() : status_page_.status().tickets, recorded_.lanes),
        [&](const uint64_t &ticket) { return acquire(&ticket) >= recorded_.ticket; });
  }

private:
  struct Issued {
    uint64_t *tickets = nullptr;
    uint64_t ticket = 0;
    unsigned lanes = 0;
  };

  /// A write to pinned memory costs each call 0.8 µs. But on AMD a small copy is a kernel, which
  /// could queue behind one that waits.
  [[nodiscard]] bool on_device() const { return device_.runtime().backend() == Backend::cuda; }

  Device &device_;
  const StatusPage &status_page_;
  Issued issued_;
  Issued recorded_;
};

} // namespace gpuccl::stream
