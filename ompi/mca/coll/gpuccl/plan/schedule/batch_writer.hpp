// Packs moves into as few launches as hold them.
#pragma once

#include "kernels/fused/strides.hpp"

#include <span>

namespace gpuccl {

/// A place in a block: an address, or byte `start` of a block that lies in pieces from there.
struct Spot {
  char *address;
  const Strides *strides = nullptr;
  size_t start = 0;

  [[nodiscard]] Spot after(size_t bytes) const {
    return strides != nullptr ? Spot{address, strides, start + bytes} : Spot{address + bytes};
  }
};

class BatchWriter {
public:
  explicit BatchWriter(Reduction reduction) : reduction_(reduction) { clear(); }
  BatchWriter(const BatchWriter &) = delete;
  BatchWriter &operator=(const BatchWriter &) = delete;
  virtual ~BatchWriter() = default;

  /// Returns the move's words, for the caller to fill in as its Shape says.
  uint64_t *add(Shape shape, unsigned sources, unsigned targets, size_t bytes);
  void copy(const char *from, char *to, size_t bytes);
  void copy(const Spot &from, const Spot &to, size_t bytes);
  /// Copies to each of these addresses. If the last move had the same source, it takes them on.
  void spread(const char *from, std::span<const uint64_t> to, size_t bytes);
  void flush();
  [[nodiscard]] Reduction reduction() const { return reduction_; }
  /// For the moves that follow.
  void switch_to(Reduction reduction) {
    if (!(reduction == reduction_)) {
      flush();
      reduction_ = reduction;
    }
  }

private:
  virtual void launch(Reduction reduction, const Batch &batch) = 0;
  void clear();
  void cut_into_tiles();

  Reduction reduction_;
  Batch batch_;
};

inline uint64_t word_of(const char *address) { return reinterpret_cast<uint64_t>(address); }

} // namespace gpuccl
