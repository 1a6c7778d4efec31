// Turns one communicator's calls into jobs of the stream kernel.
#pragma once

#include "engine/stream/detours.hpp"
#include "engine/stream/regions.hpp"
#include "engine/stream/request.hpp"

#include <cstring>
#include <memory_resource>

namespace gpuccl::stream {

class JobWriter {
public:
  JobWriter(Regions &regions, Detours &detours, std::pmr::memory_resource *memory)
      : regions_(regions), detours_(detours), words_(memory) {
    words_.reserve(Program::capacity / sizeof(uint64_t));
  }

  void add_rounds(Endpoint &endpoint, std::span<const Request *const> requests);
  /// Each rank's sends, and its receives, must be together and in order.
  void add_mail(Endpoint &endpoint, std::span<const Post> posts);
  void add_gate(Endpoint &endpoint, Gate *gate);

  [[nodiscard]] std::span<const char> bytes() const {
    return {reinterpret_cast<const char *>(words_.data()), words_.size() * sizeof(uint64_t)};
  }
  [[nodiscard]] unsigned blocks() const { return blocks_; }

private:
  unsigned add_round(const Collective &collective, Endpoint &endpoint, Endpoint::Way &way);
  std::span<char> place(const Collective &collective, Side side, int index, Strand &strand);
  bool show(const Link &link, std::span<Leg> legs);

  template <class T> void append(std::span<T> items) {
    const size_t start = words_.size();
    words_.resize(start + items.size_bytes() / sizeof(uint64_t));
    std::memcpy(&words_[start], items.data(), items.size_bytes());
  }
  size_t open_job();
  void close_job(size_t start, Endpoint &endpoint, Job::Type type, size_t count, unsigned blocks);

  Regions &regions_;
  Detours &detours_;
  std::pmr::vector<uint64_t> words_;
  unsigned blocks_ = 0;
};

} // namespace gpuccl::stream
