// A call in normal form, and where its buffers are.
#pragma once

#include "core/outline.hpp"
#include "core/process.hpp"
#include "core/signature.hpp"
#include "kernels/arithmetic/reductions.hpp"
#include "plan/schedule/blocks.hpp"

namespace gpuccl {

struct Collective : Outline {
  /// Follow with locate().
  Collective(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call);

  [[nodiscard]] bool on_device() const {
    return send_location.on_device() || recv_location.on_device();
  }
  [[nodiscard]] const BufferLocation &location(Side side) const {
    return side == send_side ? send_location : recv_location;
  }
  /// Of a device buffer if it has one, and otherwise of a pinned one.
  [[nodiscard]] const Location &place() const {
    return send_location.on_device() || recv_location.runtime == nullptr ? send_location
                                                                         : recv_location;
  }
  /// Whether the CPU will touch memory that the default stream may still be using.
  [[nodiscard]] bool has_host_part_in_use() const {
    return send_location.pinned || recv_location.pinned || send_location.mixed ||
           recv_location.mixed;
  }
  /// Returns whether either buffer is in other memory than it was.
  bool locate(Locator &locator);
  /// The one that holds all its device buffers. If there is none, a warning says why.
  [[nodiscard]] Gpu *find_gpu() const;
  /// The GPU whose default stream it follows, given the result of find_gpu().
  [[nodiscard]] Location place_of_default_stream(const Gpu *gpu) const;
  [[nodiscard]] Signature signature() const;
  /// A reduction takes whole extents, and its kernel leaves the holes alone.
  [[nodiscard]] size_t bytes_of(const Block &block) const {
    return reduction.value_or(Reduction{}).copies() ? block.bytes()
                                                    : block.count * block.type.extent;
  }
  /// The first block, if all are contiguous, have that size, and follow each other. Otherwise null.
  [[nodiscard]] char *even_blocks(Side side, size_t block_bytes) const;
  /// Whether another order of the operands might give other bits.
  [[nodiscard]] bool depends_on_order() const;
  /// Whether the stock component must not choose the order of the operands.
  [[nodiscard]] bool needs_order(bool reproducible) const;

  /// Counts it in the report.
  void note(Path path, Report::Clock::duration time = {}) const;

  Process &process;
  /// Nothing for an operation that the kernels lack, such as the program's own.
  std::optional<Reduction> reduction;
  ReductionFacts facts;
  BufferLocation send_location;
  BufferLocation recv_location;

private:
  void find_reduction();
};

} // namespace gpuccl
