// A lone call or a group on its way to the GPU. It connects what they need, all at once, and
// launches them as one kernel. That is in the order of all their streams.
#pragma once

#include "engine/stream/job_writer.hpp"
#include "engine/stream/keeper.hpp"
#include "engine/stream/steward.hpp"

namespace gpuccl::stream {

class Submission {
public:
  /// Throws if they cannot go together. Their communicators then stay as they were.
  Submission(Keeper &keeper, Steward &steward, Regions &regions,
             std::span<const Request *> requests);

  /// If it throws, their communicators have failed, as other ranks may have launched their parts.
  void run();

private:
  void find_ways();
  void connect();
  void throw_if_failed() const;
  void write_jobs(std::span<const Request *const> requests);
  void launch();
  char *lend(size_t bytes);
  void give_up(const Error &error);

  /// A lone call's lists fit here, which takes a quarter off its time.
  std::array<std::byte, 4096> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  Keeper &keeper_;
  Steward &steward_;
  Streams &streams_;
  /// By communicator.
  std::span<const Request *> requests_;
  Stream stream_;
  StreamState state_;
  std::vector<Stream> other_streams_;
  /// Those that were not connected.
  std::pmr::vector<Link *> new_links_{&memory_};
  std::pmr::vector<Strand *> strands_{&memory_};
  Holdings holdings_;
  Detours detours_;
  JobWriter writer_;
};

} // namespace gpuccl::stream
