// A lone call or a group on its way to the GPU. It connects what they need, all at once, and
// launches them as one kernel. That is in the order of all their streams.
#pragma once

#include "stream/connector.hpp"
#include "stream/job_writer.hpp"

namespace gpuccl::stream {

class Submission {
public:
  /// Throws if they cannot go together. Their communicators then stay as they were.
  Submission(ResourceTracker &tracker, Proxy &proxy, Regions &regions,
             std::span<const Request *> requests, uint64_t number);

  /// If it throws, their communicators have failed, as other ranks may have launched their parts.
  void run();

private:
  void find_targets();
  void write_jobs();
  void launch();

  /// A lone call's lists fit here.
  std::array<std::byte, 256> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  ResourceTracker &tracker_;
  Proxy &proxy_;
  Streams &streams_;
  /// By communicator.
  std::span<const Request *> requests_;
  Stream stream_;
  StreamState state_;
  std::vector<Stream> other_streams_;
  Connector connector_{requests_};
  std::pmr::vector<StreamSerializer *> serializers_{&memory_};
  Launch launch_;
};

} // namespace gpuccl::stream
