#pragma once

#include "device/streams.hpp"
#include "plan/schedule/batch_writer.hpp"

namespace gpuccl::stream {

/// Launches copies on a stream. Follow with flush().
class Copier final : public BatchWriter {
public:
  Copier(Streams &streams, Stream stream) : BatchWriter({}), streams_(streams), stream_(stream) {}

private:
  void launch(Reduction /*reduction*/, const Batch &batch) override {
    streams_.launch(stream_, batch);
  }

  Streams &streams_;
  Stream stream_;
};

} // namespace gpuccl::stream
