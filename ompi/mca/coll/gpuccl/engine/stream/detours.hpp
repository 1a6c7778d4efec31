// Copies before and after the stream kernel, for buffers that it cannot use as they are.
#pragma once

#include "engine/collective.hpp"
#include "engine/stream/strand.hpp"
#include "schedule/batch_writer.hpp"

#include <map>

namespace gpuccl::stream {

class Detours {
public:
  enum Use : uint8_t { read = 1, written = 2 };
  /// Gives pinned memory that lasts as long as the launch may run.
  using Lender = std::function<char *(size_t bytes)>;

  /// Of a send's or a receive's buffer. A short message leaves the rest of the second as it is.
  static unsigned use_of(bool sends) { return sends ? unsigned{read} : read | written; }

  Detours(const gpuccl_host &host, Lender lend) : host_(host), lend_(std::move(lend)) {}

  /// The block's bytes in one piece of device memory.
  std::span<char> pack(Strand &strand, const Block &block, unsigned use);
  /// The same layout in host memory. Returns how far that is from the blocks. The guard is a
  /// Stay's.
  ptrdiff_t mirror(Strand &strand, std::span<const std::pair<Block, unsigned>> blocks,
                   const uint64_t *guard);
  /// The same call on such mirrors.
  gpuccl_call mirror(Strand &strand, const Collective &collective, const uint64_t *guard);

  [[nodiscard]] bool follow_kernel() const { return !after_.empty(); }
  void launch_before(Streams &streams, Stream stream) const;
  void launch_after(Streams &streams, Stream stream) const;

private:
  struct Copy {
    Spot from;
    Spot to;
    size_t bytes;
    const uint64_t *guard = nullptr;
  };

  Spot spot_of(Strand &strand, const Block &block);
  void add(Spot own, Spot other, size_t bytes, unsigned use, const uint64_t *guard = nullptr);
  static void launch(Streams &streams, Stream stream, const std::vector<Copy> &copies);

  const gpuccl_host &host_;
  Lender lend_;
  /// By the id of the datatype's layout.
  std::map<uint64_t, Strides> strides_;
  std::vector<Copy> tables_;
  std::vector<Copy> before_;
  std::vector<Copy> after_;
};

} // namespace gpuccl::stream
