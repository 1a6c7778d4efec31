// Multiplies or divides an array by one number, as NCCL does before its pre-multiplied sums and
// after its averages of integers. It never waits.
#pragma once

#include "kernels/arithmetic/narrow_floats.hpp"
#include "kernels/work.hpp"

namespace gpuccl {

struct Scaling {
  const char *from;
  /// It may be `from`.
  char *to;
  uint64_t count;
  /// An integer of 8, 32 or 64 bits, or a float of up to 64.
  gpuccl_element element;
  /// For integers. If it is zero, the factor counts instead.
  uint32_t divisor;
  /// If this is null, the factor is the low end of `factor_bits`.
  const char *factor;
  uint64_t factor_bits;

  /// Enough to fill any GPU. Their threads stride.
  [[nodiscard]] unsigned blocks() const {
    return smaller<uint64_t>(divide_up<uint64_t>(count, wide_block_threads), 4096);
  }
};

/// A Format makes T the bits of a narrow float.
template <class T, class Format = void>
GPUCCL_SHARED T scaled(T value, T factor, uint32_t divisor) {
  if constexpr (!std::is_void_v<Format>) {
    return Format::from_float(Format::to_float(value) * Format::to_float(factor));
  } else if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return divisor != 0 ? static_cast<T>(static_cast<Wide>(value) / divisor)
                        : static_cast<T>(static_cast<uint64_t>(value) * factor);
  } else {
    return value * factor;
  }
}

template <class T, class Format = void>
GPUCCL_SHARED void scale_as(const Scaling &work, uint64_t first, unsigned stride) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const T *const from = reinterpret_cast<const T *>(work.from);
  T factor = static_cast<T>(work.factor_bits);
  if constexpr (std::is_floating_point_v<T>) {
    factor = same_bits<T>(static_cast<Bits>(work.factor_bits));
  }
  factor = work.factor != nullptr ? *reinterpret_cast<const T *>(work.factor) : factor;
  for (uint64_t at = first; at < work.count; at += stride) {
    reinterpret_cast<T *>(work.to)[at] = scaled<T, Format>(from[at], factor, work.divisor);
  }
}

/// Every `stride`th element from `first` on.
GPUCCL_SHARED void scale(const Scaling &work, uint64_t first, unsigned stride) {
  switch (work.element) {
  case GPUCCL_ELEMENT_I8: return scale_as<int8_t>(work, first, stride);
  case GPUCCL_ELEMENT_U8: return scale_as<uint8_t>(work, first, stride);
  case GPUCCL_ELEMENT_I32: return scale_as<int32_t>(work, first, stride);
  case GPUCCL_ELEMENT_U32: return scale_as<uint32_t>(work, first, stride);
  case GPUCCL_ELEMENT_I64: return scale_as<int64_t>(work, first, stride);
  case GPUCCL_ELEMENT_U64: return scale_as<uint64_t>(work, first, stride);
  case GPUCCL_ELEMENT_F32: return scale_as<float>(work, first, stride);
  case GPUCCL_ELEMENT_F64: return scale_as<double>(work, first, stride);
  case GPUCCL_ELEMENT_F16: return scale_as<uint16_t, Float16>(work, first, stride);
  case GPUCCL_ELEMENT_BF16: return scale_as<uint16_t, BFloat16>(work, first, stride);
  case GPUCCL_ELEMENT_F8_E4M3: return scale_as<uint8_t, Float8E4M3>(work, first, stride);
  case GPUCCL_ELEMENT_F8_E5M2: return scale_as<uint8_t, Float8E5M2>(work, first, stride);
  default: return;
  }
}

} // namespace gpuccl
