// One rank's call in the engine's own terms. It needs nothing of MPI's once it is made.
#pragma once

#include "engine/collective.hpp"
#include "engine/layout.hpp"
#include "schedule/blocks.hpp"

#include <optional>

namespace gpuccl {

/// MPI makes these equal on all ranks.
struct Signature {
  /// Zero where the blocks may differ.
  uint64_t block_bytes : 43;
  uint64_t kind : 5;
  uint64_t root : 6;
  uint64_t element : 6;
  uint64_t op : 4;

  [[nodiscard]] Reduction reduction() const {
    return {static_cast<gpuccl_element>(element), static_cast<gpuccl_operator>(op)};
  }
  bool operator==(const Signature &) const = default;
};

struct OwnBuffer {
  char *first = nullptr;
  int blocks = 0;
  /// Empty if the blocks are even and contiguous.
  std::vector<BlockEntry> table;
  /// The range that holds all its bytes. Empty for a buffer without any.
  char *low = nullptr;
  char *high = nullptr;
  size_t bytes = 0;
  /// Servers must not work on it where it is, even if they can.
  bool must_pass = false;
  bool in_pieces = false;
};

class Description {
public:
  /// Whether the kernels do that call. Looks only at what MPI makes equal on all ranks.
  static bool fits(const Collective &collective);

  explicit Description(const Collective &collective);

  [[nodiscard]] BufferShape shape(Side side) const {
    const OwnBuffer &buffer = buffers[side];
    return {buffer.blocks, signature.block_bytes,
            buffer.table.empty() ? nullptr : buffer.table.data(), strides.data()};
  }

  Reduction reduction;
  ReductionFacts facts;
  Signature signature{};
  std::array<OwnBuffer, 2> buffers;
  std::vector<std::shared_ptr<const TypeLayout>> layouts;
  /// Those of `layouts`. Whoever runs a kernel on them first fills in their tables.
  std::vector<Strides> strides;

private:
  [[nodiscard]] size_t bytes_of(const Block &block) const;
  void describe(const Collective &collective, Side side, bool even);
  void add_block(const gpuccl_host &host, OwnBuffer &buffer, const Block &block, BlockEntry entry);
};

} // namespace gpuccl
