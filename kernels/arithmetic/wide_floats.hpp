// The x87's 80-bit floats and IEEE's 128-bit ones, which no GPU has. Rounding is to nearest even,
// and there is one NaN.
#pragma once

#include "kernels/portability.hpp"

#include <cstdint>

namespace gpuccl {

/// Both have a 15-bit exponent. `Digits` is 64 or 113, and only the first stores its leading one.
template <int Digits> struct alignas(16) WideFloat {
  uint64_t low;
  uint64_t high;

  GPUCCL_SHARED friend WideFloat operator+(WideFloat a, WideFloat b) { return add(a, b, false); }
  GPUCCL_SHARED friend WideFloat operator-(WideFloat a, WideFloat b) { return add(a, b, true); }
  GPUCCL_SHARED friend WideFloat operator*(WideFloat a, WideFloat b) { return multiply(a, b); }
  GPUCCL_SHARED friend bool operator<(WideFloat a, WideFloat b) { return compare(a, b) == -1; }
  GPUCCL_SHARED friend bool operator>(WideFloat a, WideFloat b) { return compare(a, b) == 1; }
  GPUCCL_SHARED friend bool operator==(WideFloat a, WideFloat b) { return compare(a, b) == 0; }
  GPUCCL_SHARED friend bool is_nan(WideFloat value) { return Parts(value).nan(); }
  GPUCCL_SHARED friend bool is_negative(WideFloat value) { return Parts(value).negative; }

private:
  using Wide = __uint128_t;
  static constexpr int bias = 16383;
  static constexpr int special = 0x7fff;
  /// The place of a normal number's leading one, which leaves room for a carry and for rounding.
  static constexpr int point = 125;
  static constexpr int spare = point + 1 - Digits;

  struct Parts {
    bool negative;
    /// Subnormals have 1.
    int exponent;
    Wide digits;

    GPUCCL_SHARED explicit Parts(WideFloat value) {
      const auto head = static_cast<uint16_t>(Digits == 64 ? value.high : value.high >> 48);
      const uint64_t leading = uint64_t{(head & special) != 0} << 48;
      negative = head > special;
      exponent = larger(head & special, 1);
      digits = (Wide{Digits == 64 ? 0 : value.high << 16 >> 16 | leading} << 64 | value.low)
               << spare;
    }
    [[nodiscard]] GPUCCL_SHARED bool nan() const { return exponent == special && digits << 3 != 0; }
    [[nodiscard]] GPUCCL_SHARED bool below(const Parts &other) const {
      return exponent != other.exponent ? exponent < other.exponent : digits < other.digits;
    }
  };

  GPUCCL_SHARED static WideFloat pack(bool negative, int exponent, Wide digits) {
    const uint64_t head = uint64_t{negative} << 15 | static_cast<uint64_t>(exponent);
    return {static_cast<uint64_t>(digits),
            Digits == 64 ? head : head << 48 | static_cast<uint64_t>(digits >> 64) << 16 >> 16};
  }
  GPUCCL_SHARED static WideFloat infinity(bool negative) {
    return pack(negative, special, Wide{1} << (Digits - 1));
  }
  GPUCCL_SHARED static WideFloat nan() { return pack(false, special, Wide{3} << (Digits - 2)); }

  GPUCCL_SHARED static int leading_zeros(Wide value) {
    const auto high = static_cast<uint64_t>(value >> 64);
    const uint64_t word = high != 0 ? high : static_cast<uint64_t>(value);
#if defined(__CUDA_ARCH__)
    return (high != 0 ? 0 : 64) + __clzll(static_cast<long long>(word));
#else
    return (high != 0 ? 0 : 64) + __builtin_clzll(word);
#endif
  }
  /// Whatever falls off sets the last digit, so that rounding still sees it.
  GPUCCL_SHARED static Wide shift_right(Wide value, int places) {
    const Wide kept = value >> smaller(places, 127);
    return kept | Wide{kept << smaller(places, 127) != value};
  }

  GPUCCL_SHARED static WideFloat round(bool negative, int exponent, Wide digits) {
    const int shift = larger(127 - leading_zeros(digits) - point, 1 - exponent);
    digits = shift > 0 ? shift_right(digits, shift) : digits << -shift;
    digits = (digits + (Wide{1} << (spare - 1)) - 1 + (digits >> spare & 1)) >> spare;
    const int carry = static_cast<int>(digits >> Digits);
    digits >>= carry;
    exponent += shift + carry;
    return exponent >= special ? infinity(negative)
                               : pack(negative, digits >> (Digits - 1) != 0 ? exponent : 0, digits);
  }

  /// -1, 0 or 1, and 2 if either is NaN.
  GPUCCL_SHARED_CALL static int compare(WideFloat left, WideFloat right) {
    const Parts a(left);
    const Parts b(right);
    if (a.nan() || b.nan()) {
      return 2;
    }
    const int order = a.negative != b.negative ? int{(a.digits | b.digits) != 0}
                                               : int{b.below(a)} - int{a.below(b)};
    return a.negative ? -order : order;
  }

  GPUCCL_SHARED_CALL static WideFloat add(WideFloat left, WideFloat right, bool subtracts) {
    const Parts first(left);
    Parts second(right);
    second.negative ^= subtracts;
    const Parts a = first.below(second) ? second : first;
    const Parts b = first.below(second) ? first : second;
    const bool opposed = a.negative != b.negative;
    if (a.exponent == special) {
      return a.nan() || (b.exponent == special && opposed) ? nan() : infinity(a.negative);
    }
    const Wide aligned = shift_right(b.digits, a.exponent - b.exponent);
    const Wide digits = opposed ? a.digits - aligned : a.digits + aligned;
    return digits == 0 ? pack(a.negative && !opposed, 0, 0) : round(a.negative, a.exponent, digits);
  }

  GPUCCL_SHARED_CALL static WideFloat multiply(WideFloat left, WideFloat right) {
    const Parts a(left);
    const Parts b(right);
    const bool negative = a.negative != b.negative;
    const bool zero = a.digits == 0 || b.digits == 0;
    if (a.exponent == special || b.exponent == special) {
      return a.nan() || b.nan() || zero ? nan() : infinity(negative);
    }
    if (zero) {
      return pack(negative, 0, 0);
    }
    const int a_shift = leading_zeros(a.digits);
    const int b_shift = leading_zeros(b.digits);
    const Wide x = a.digits << a_shift;
    const Wide y = b.digits << b_shift;
    const auto lower = [](Wide value) { return Wide{static_cast<uint64_t>(value)}; };
    const Wide least = lower(x) * lower(y);
    const Wide one_cross = (x >> 64) * lower(y) + (least >> 64);
    const Wide both = lower(x) * (y >> 64) + lower(one_cross);
    const Wide most = (x >> 64) * (y >> 64) + (one_cross >> 64) + (both >> 64);
    return round(negative, a.exponent - a_shift + b.exponent - b_shift - bias + 128 - point,
                 most | Wide{lower(both | least) != 0});
  }
};

using Float80 = WideFloat<64>;
using Float128 = WideFloat<113>;

template <class T> constexpr bool is_wide = false;
template <int Digits> inline constexpr bool is_wide<WideFloat<Digits>> = true;

} // namespace gpuccl
