// A derived datatype as the kernels take it. It is worked out once, and kept with the datatype.
#pragma once

#include "core/bridge.h"
#include "kernels/fused/strides.hpp"

#include <memory>
#include <vector>

namespace gpuccl {

struct TypeLayout {
  TypeLayout(const gpuccl_host &host, void *type, const gpuccl_type &facts);

  static std::shared_ptr<const TypeLayout> of(const gpuccl_host &host, void *type,
                                              const gpuccl_type &facts);

  /// Never the same twice.
  uint64_t id;
  /// They count from here, which is this far from the element's address.
  ptrdiff_t first = 0;
  /// Their table is left null.
  Strides strides{};
  /// Empty if loops alone describe the type.
  std::vector<Piece> table;
  /// The range of one element's bytes, from its address.
  ptrdiff_t low = PTRDIFF_MAX;
  ptrdiff_t high = PTRDIFF_MIN;
  /// Bytes, from there, that between them show every kind of memory that an element is in.
  std::vector<ptrdiff_t> samples;
};

} // namespace gpuccl
