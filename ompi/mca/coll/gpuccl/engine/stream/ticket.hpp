// Stands in for the event after a lone collective. Recording one would cost each call a
// microsecond, and this costs a launch only when the communicator changes streams.
#pragma once

#include "device/allocation.hpp"
#include "kernels/stream/program.hpp"

#include <cstring>
#include <optional>
#include <span>

namespace gpuccl::stream {

class Ticket final : public StreamEvent {
public:
  explicit Ticket(Device &device) : device_(device), streams_(device.streams()) {}

  /// Gives the program's round the next ticket, before its launch.
  void issue(Program &program) {
    auto &round = const_cast<Round &>(first_round(program));
    round.ticket = issued_ + 1;
    next_ = {{following<Crew>(reinterpret_cast<Job *>(program.jobs))->counters, ++issued_},
             round.lanes};
  }
  void record(Stream /*stream*/) override { last_ = next_; }
  void hold(Stream stream) override {
    Program program{};
    Job job{nullptr, sizeof(Job) + sizeof(Turn), 0, 1, static_cast<uint32_t>(Job::Type::turn)};
    job.count = last_.second;
    std::memcpy(program.jobs, &job, sizeof job);
    std::memcpy(program.jobs + sizeof job, &last_.first, sizeof(Turn));
    streams_.launch(stream, program, 1);
  }
  // By a copy, since a kernel that waited could hold up the streams that share its queue.
  bool passed() override {
    const auto &[turn, lanes] = last_;
    if (copied_ == nullptr) {
      if (!copy_) {
        copy_.emplace(device_, sizeof(Counters), MemoryKind::pinned);
      }
      own_stream_ = streams_.make_stream();
      copied_ = streams_.make_event();
    } else if (!copied_->passed()) {
      return false;
    } else if (std::ranges::all_of(
                   std::span(reinterpret_cast<const Counters *>(copy_->get())->lanes, lanes),
                   [&](const Counters::Lane &lane) { return lane.ticket >= last_.first.ticket; })) {
      return true;
    }
    streams_.copy(own_stream_.get(), turn.counters, copy_->get(), sizeof(Counters));
    copied_->record(own_stream_.get());
    return false;
  }

private:
  Device &device_;
  Streams &streams_;
  uint64_t issued_ = 0;
  /// With their lanes.
  std::pair<Turn, unsigned> next_{};
  std::pair<Turn, unsigned> last_{};
  std::optional<Allocation> copy_;
  std::shared_ptr<void> own_stream_;
  std::unique_ptr<StreamEvent> copied_;
};

} // namespace gpuccl::stream
