// The 16- and 8-bit floats, to and from float. Every back end gives the same bits: rounding is to
// nearest even, and there is one NaN.
#pragma once

#include "kernels/portability.hpp"

#include <cstdint>
#include <type_traits>

namespace gpuccl {

/// Without infinities, the top exponent holds numbers too, and overflow gives the largest of them.
template <unsigned ExponentBits, unsigned FractionBits, bool HasInfinity = true>
struct NarrowFloat {
  static constexpr unsigned bits = 1 + ExponentBits + FractionBits;
  using Storage = std::conditional_t<bits == 8, uint8_t, uint16_t>;

  /// Takes the low `bits`, and ignores the rest.
  GPUCCL_SHARED static float to_float(uint32_t value) {
    if constexpr (ExponentBits == 8) {
      return same_bits<float>(value << 16);
    } else if constexpr (ExponentBits == 5) {
      return half_to_float(static_cast<uint16_t>(value << (16 - bits)));
    } else {
      // A half with the same fields is 256 times smaller, subnormals too.
      const auto half = static_cast<uint16_t>((value & sign) << 8 | (value & nan) << 7);
      return half_to_float((value & nan) == nan ? 0x7fff : half) * 256;
    }
  }

  GPUCCL_SHARED static uint32_t from_float(float value) {
#if defined(__CUDA_ARCH__)
    if constexpr (bits == 16 && ExponentBits == 5) {
      uint16_t half;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
      return half;
    }
#endif
    const auto all = same_bits<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffffU;
    uint32_t rounded =
        (magnitude - rebias + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    if (ExponentBits < 8 && magnitude < rebias + (1U << 23)) {
      // Adding a number whose last digit is the least subnormal makes the hardware round.
      constexpr uint32_t anchor = rebias + ((1 + dropped) << 23);
      rounded =
          same_bits<uint32_t>(same_bits<float>(magnitude) + same_bits<float>(uint32_t{anchor})) -
          anchor;
    }
    return magnitude > 0x7f800000U ? nan
                                   : smaller(rounded, uint32_t{top}) | (all >> (32 - bits) & sign);
  }

private:
  static constexpr uint32_t sign = 1U << (bits - 1);
  static constexpr uint32_t nan = sign - 1;
  static constexpr uint32_t top = HasInfinity ? nan >> FractionBits << FractionBits : nan - 1;
  static constexpr uint32_t dropped = 23 - FractionBits;
  static constexpr uint32_t rebias = (128 - (1U << (ExponentBits - 1))) << 23;

  GPUCCL_SHARED static float half_to_float(uint16_t half) {
#if defined(__CUDA_ARCH__)
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#elif defined(__HIP_DEVICE_COMPILE__)
    return same_bits<_Float16>(half);
#else
    const uint32_t fields = (half & 0x7fffU) << 13;
    const float subnormal = static_cast<float>(half & 0x3ffU) * 0x1p-24F;
    const uint32_t magnitude = fields < 1U << 23
                                   ? same_bits<uint32_t>(subnormal)
                                   : fields + ((fields < 31U << 23 ? 112U : 224U) << 23);
    return same_bits<float>(magnitude | (half & 0x8000U) << 16);
#endif
  }
};

using Float16 = NarrowFloat<5, 10>;
using BFloat16 = NarrowFloat<8, 7>;
using Float8E5M2 = NarrowFloat<5, 2>;
using Float8E4M3 = NarrowFloat<4, 3, false>;

} // namespace gpuccl
