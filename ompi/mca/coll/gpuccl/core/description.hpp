// One rank's call in the engine's own terms. It needs nothing of MPI's once it is made.
#pragma once

#include "core/collective.hpp"
#include "core/layout.hpp"
#include "core/signature.hpp"
#include "plan/schedule/batch_writer.hpp"
#include "plan/schedule/blocks.hpp"

#include <optional>

namespace gpuccl {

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

/// Names an edge among those between two ranks, alike at both ends.
uint32_t edge_of(const Neighbors &neighbors, Side side, int block);

class Description {
public:
  /// Whether the kernels do that call. Looks only at what MPI makes equal on all ranks.
  static bool fits(const Collective &collective);

  /// With an operation that the kernels lack, it describes only how to copy the buffers.
  explicit Description(const Collective &collective);

  [[nodiscard]] BufferShape shape(Side side) const {
    const OwnBuffer &buffer = buffers[side];
    return {buffer.blocks, signature.block_bytes,
            buffer.table.empty() ? nullptr : buffer.table.data(), strides.data()};
  }

  /// Puts the irregular datatypes' tables on the GPU, for as long as the result is kept.
  std::vector<std::shared_ptr<const PoolBlock>> place_tables(Gpu &gpu);
  /// That byte of a block. For the CPU, the result may point to `copy_for_cpu`.
  [[nodiscard]] Spot spot(Side side, int block, size_t offset, Strides *copy_for_cpu) const;

  Reduction reduction;
  ReductionFacts facts;
  Signature signature{};
  std::array<OwnBuffer, 2> buffers;
  std::vector<std::shared_ptr<const TypeLayout>> layouts;
  /// Those of `layouts`. Whoever runs a kernel on them first fills in their tables.
  std::vector<Strides> strides;

private:
  void describe(const Collective &collective, Side side, bool even);
  void add_block(const Collective &collective, OwnBuffer &buffer, const Block &block,
                 BlockEntry entry);
};

} // namespace gpuccl
