#pragma once

#include "device/streams.hpp"
#include "schedule/batch_writer.hpp"

namespace gpuccl::stream {

/// Launches copies on a stream. Follow with flush().
class Copier final : public BatchWriter {
public:
  Copier(Streams &streams, Stream stream) : BatchWriter({}), streams_(streams), stream_(stream) {}

  /// As in Streams::launch, for the copies that follow.
  void guard_with(const uint64_t *guard) {
    if (guard != guard_) {
      flush();
      guard_ = guard;
    }
  }

private:
  void launch(Reduction /*reduction*/, const Batch &batch) override {
    streams_.launch(stream_, batch, guard_);
  }

  Streams &streams_;
  Stream stream_;
  const uint64_t *guard_ = nullptr;
};

} // namespace gpuccl::stream
