#pragma once

#include "core/bridge.h"

#include <algorithm>
#include <memory>

namespace gpuccl {

/// Host memory for elements in their datatype's own layout, aligned as a program's buffer would be.
class ElementBuffer {
public:
  ElementBuffer() = default;
  ElementBuffer(const gpuccl_type &type, size_t count) {
    const ptrdiff_t to_last = static_cast<ptrdiff_t>(count - 1) * type.extent;
    const ptrdiff_t low = (type.lowest + std::min<ptrdiff_t>(to_last, 0)) & ~ptrdiff_t{15};
    const ptrdiff_t high = type.lowest + std::max(type.span, type.extent) + std::abs(to_last);
    memory_ = std::make_unique_for_overwrite<char[]>(high - low);
    origin_ = memory_.get() - low;
  }

  /// The first element's address.
  [[nodiscard]] char *origin() const { return origin_; }
  explicit operator bool() const { return memory_ != nullptr; }

private:
  std::unique_ptr<char[]> memory_;
  char *origin_ = nullptr;
};

} // namespace gpuccl
