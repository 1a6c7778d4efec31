// Stands in for the event after a lone collective. Recording one would cost each call a
// microsecond, and this costs a launch only when the communicator changes streams.
#pragma once

#include "device/streams.hpp"
#include "kernels/stream/program.hpp"

#include <cstring>

namespace gpuccl::stream {

class Ticket final : public StreamEvent {
public:
  explicit Ticket(Streams &streams) : streams_(streams) {}

  /// Gives the program's round the next ticket, before its launch.
  void issue(Program &program) {
    auto &round = const_cast<Round &>(first_round(program));
    round.ticket = issued_ + 1;
    next_ = {{following<Crew>(reinterpret_cast<Job *>(program.jobs))->counters, ++issued_},
             round.lanes};
  }
  void record(Stream /*stream*/) override {
    last_ = next_;
    seen_.reset();
  }
  void hold(Stream stream) override {
    Program program{};
    Job job{nullptr, sizeof(Job) + sizeof(Turn), 0, 1, static_cast<uint32_t>(Job::Type::turn)};
    job.count = last_.second;
    std::memcpy(program.jobs, &job, sizeof job);
    std::memcpy(program.jobs + sizeof job, &last_.first, sizeof(Turn));
    streams_.launch(stream, program, 1);
  }
  bool passed() override {
    if (seen_ == nullptr) {
      own_stream_ = streams_.make_stream();
      hold(own_stream_.get());
      seen_ = streams_.make_event();
      seen_->record(own_stream_.get());
    }
    return seen_->passed();
  }

private:
  Streams &streams_;
  uint64_t issued_ = 0;
  /// With their lanes.
  std::pair<Turn, unsigned> next_{};
  std::pair<Turn, unsigned> last_{};
  std::shared_ptr<void> own_stream_;
  std::unique_ptr<StreamEvent> seen_;
};

} // namespace gpuccl::stream
