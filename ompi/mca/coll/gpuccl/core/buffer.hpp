// A send or receive buffer, as the blocks that a collective moves.
#pragma once

#include "core/bridge.h"
#include "device/runtimes.hpp"

#include <functional>
#include <vector>

namespace gpuccl {

inline size_t count_of(const gpuccl_arguments &arguments, int block) {
  return arguments.counts.values != nullptr ? gpuccl_number(arguments.counts, block)
                                            : arguments.count;
}

/// Whether its elements are their bytes in a row, from their address on.
inline bool is_dense(const gpuccl_type &type) {
  return type.solid && type.lowest == 0 && type.extent == static_cast<ptrdiff_t>(type.size);
}

/// That of its first piece on a device, or else of its first that is pinned.
struct BufferLocation : Location {
  /// Other pieces are on the host, or on another GPU.
  bool mixed = false;
};

struct Block {
  /// The first element's address.
  char *origin;
  size_t count;
  void *handle;
  gpuccl_type type;

  [[nodiscard]] size_t bytes() const { return count * type.size; }
  /// A byte of the first element, and the first of all if the block is contiguous.
  [[nodiscard]] char *first() const { return origin + type.lowest; }
  [[nodiscard]] bool contiguous() const {
    return type.solid && (count <= 1 || type.extent == static_cast<ptrdiff_t>(type.size));
  }
  /// From its lowest byte to the end of its highest.
  [[nodiscard]] std::pair<char *, char *> range() const {
    const ptrdiff_t to_last = (static_cast<ptrdiff_t>(count) - 1) * type.extent;
    // The origin may be null and the offset negative, which is undefined for a pointer.
    const uintptr_t start = same_bits<uintptr_t>(origin) + type.lowest;
    return {same_bits<char *>(start + std::min<ptrdiff_t>(to_last, 0)),
            same_bits<char *>(start + type.span + std::max<ptrdiff_t>(to_last, 0))};
  }
  void visit_pieces(const gpuccl_host &host,
                    const std::function<void(char *, size_t)> &visit) const;
  /// These two are as a Buffer's.
  void visit_samples(const gpuccl_host &host, const std::function<void(const char *)> &visit) const;
  [[nodiscard]] BufferLocation locate(const gpuccl_host &host, Locator &locator) const;
};

/// Points into the call's arrays.
class Buffer {
public:
  /// A buffer that this rank's call ignores.
  Buffer() = default;
  /// With counts and no displacements, the blocks follow each other.
  Buffer(const gpuccl_host &host, const gpuccl_arguments &arguments, int blocks);

  [[nodiscard]] int blocks() const { return blocks_; }
  [[nodiscard]] Block block(int index) const;
  /// From one block to the next, where all have one count and type.
  [[nodiscard]] ptrdiff_t stride() const { return arguments_.count * type_.extent; }
  [[nodiscard]] size_t bytes() const;
  /// Whether its datatype's handle will always mean the same.
  [[nodiscard]] bool lasts() const { return blocks_ == 0 || type_.predefined; }
  [[nodiscard]] Buffer only_block(int index) const;

  /// Gives bytes that between them show every kind of memory that it is in. A datatype, or the
  /// displacements, may join host and device memory.
  void visit_samples(const std::function<void(const char *)> &visit) const;
  [[nodiscard]] BufferLocation locate(Locator &locator) const;

private:
  const gpuccl_host *host_ = nullptr;
  gpuccl_arguments arguments_{};
  gpuccl_type type_{};
  int blocks_ = 0;
  /// Of blocks that follow each other.
  std::vector<ptrdiff_t> starts_;
};

} // namespace gpuccl
