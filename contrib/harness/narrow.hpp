// The 16- and 8-bit floats by their definition: a table of all values, and a search in it.
#pragma once

#include <cstdint>
#include <vector>

namespace harness {

class NarrowFormat {
public:
  NarrowFormat(int exponent_bits, int fraction_bits, bool has_infinity);

  [[nodiscard]] float value_of(uint32_t bits) const;
  /// The nearest, and of two the even one. NaN has all bits set but the sign.
  [[nodiscard]] uint32_t bits_of(float value) const;

  /// The most that one rounding changes a number by, as a share of it.
  [[nodiscard]] double rounding_error() const { return (value_of(bits_of(1) + 1) - 1) / 2.0; }

private:
  uint32_t sign_;
  bool has_infinity_;
  /// By their bits. Infinity stands here as the next number would.
  std::vector<double> magnitudes_;
};

const NarrowFormat &float16_format();
const NarrowFormat &bfloat16_format();
const NarrowFormat &e4m3_format();
const NarrowFormat &e5m2_format();

} // namespace harness
