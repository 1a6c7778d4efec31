// Packs moves into as few launches as hold them.
#pragma once

#include "kernels/work.hpp"

namespace gpuccl {

class BatchWriter {
public:
  explicit BatchWriter(Reduction reduction) : reduction_(reduction) { clear(); }
  BatchWriter(const BatchWriter &) = delete;
  BatchWriter &operator=(const BatchWriter &) = delete;
  virtual ~BatchWriter() = default;

  /// Returns the move's words, for the caller to fill in as its Shape says.
  uint64_t *add(Shape shape, unsigned sources, unsigned targets, size_t bytes);
  void copy(const char *from, char *to, size_t bytes);
  void flush();

private:
  virtual void launch(Reduction reduction, const Batch &batch) = 0;
  void clear();
  void cut_into_tiles();

  Reduction reduction_;
  Batch batch_;
};

inline uint64_t word_of(const char *address) { return reinterpret_cast<uint64_t>(address); }

} // namespace gpuccl
