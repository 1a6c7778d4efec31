// Copies before and after a stream's kernel, for buffers that it cannot use as they are.
#pragma once

#include "core/collective.hpp"
#include "plan/schedule/batch_writer.hpp"
#include "stream/stream_serializer.hpp"

#include <map>

namespace gpuccl::stream {

class StagingCopies {
public:
  enum Use : uint8_t { read = 1, written = 2 };

  /// Of a send's or a receive's buffer. A short message leaves the rest of the second as it is.
  static unsigned use_of(bool sends) { return sends ? unsigned{read} : read | written; }
  static unsigned use_of(Side side) { return side == send_side ? read : written; }

  /// The holdings get all that must last as long as the launch may run.
  StagingCopies(const gpuccl_host &host, ResourceTracker &tracker, Holdings &holdings)
      : host_(host), tracker_(tracker), holdings_(holdings) {}

  /// The block's bytes in one piece of memory: where they are, or else as pack() has them.
  std::span<char> place(StreamSerializer &serializer, const Block &block, unsigned use);
  /// A copy of them, in the serializer's scratch or at `packed`.
  std::span<char> pack(StreamSerializer &serializer, const Block &block, unsigned use);
  void pack(StreamSerializer &serializer, const Block &block, unsigned use, char *packed);
  /// All blocks, `stride` apart.
  void pack(StreamSerializer &serializer, const Buffer &buffer, unsigned use, char *packed,
            size_t stride);
  void copy_before(char *from, char *to, size_t bytes) { before_.push_back({{from}, {to}, bytes}); }
  /// These two come before and after all copies.
  void scale_first(const Scaling &scaling) { first_.push_back(scaling); }
  void scale_last(const Scaling &scaling) { last_.push_back(scaling); }

  char *take_scratch(StreamSerializer &serializer, size_t bytes) {
    return serializer.take_scratch(bytes, holdings_);
  }
  char *take_pinned(size_t bytes);

  void launch_before(Streams &streams, Stream stream) const;
  void launch_after(Streams &streams, Stream stream) const;

private:
  struct Copy {
    Spot from;
    Spot to;
    size_t bytes;
  };

  Spot spot_of(StreamSerializer &serializer, const Block &block);
  static void launch(Streams &streams, Stream stream, const std::vector<Copy> &copies);

  const gpuccl_host &host_;
  ResourceTracker &tracker_;
  Holdings &holdings_;
  /// By the id of the datatype's layout.
  std::map<uint64_t, Strides> strides_;
  std::vector<Copy> tables_;
  std::vector<Copy> before_;
  std::vector<Copy> after_;
  std::vector<Scaling> first_;
  std::vector<Scaling> last_;
};

} // namespace gpuccl::stream
