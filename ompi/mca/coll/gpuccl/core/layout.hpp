// A derived datatype as the kernels take it. It is worked out once, and kept with the datatype.
#pragma once

#include "core/bridge.h"
#include "kernels/fused/strides.hpp"

#include <memory>
#include <vector>

namespace gpuccl {

class Gpu;
class PoolBlock;

struct TypeLayout {
  TypeLayout(const gpuccl_host &host, void *type, const gpuccl_type &facts);

  static std::shared_ptr<const TypeLayout> of(const gpuccl_host &host, void *type,
                                              const gpuccl_type &facts);

  /// Points that copy of the strides to a table on the GPU, for as long as the result is kept. Null
  /// if they need none.
  std::shared_ptr<const PoolBlock> place_table(Gpu &gpu, Strides &copy) const;

  /// Never the same twice.
  uint64_t id;
  /// They count from here, which is this far from the element's address.
  ptrdiff_t first = 0;
  /// Their table is left null.
  Strides strides{};
  /// Empty if loops alone describe the type.
  std::vector<Piece> table;
  /// Bytes, from its address, that between them show every kind of memory that an element is in.
  std::vector<ptrdiff_t> samples;
};

} // namespace gpuccl
