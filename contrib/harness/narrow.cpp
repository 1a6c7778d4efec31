#include "contrib/harness/narrow.hpp"

#include <algorithm>
#include <cmath>

namespace harness {

NarrowFormat::NarrowFormat(int exponent_bits, int fraction_bits, bool has_infinity)
    : sign_(1U << (exponent_bits + fraction_bits)), has_infinity_(has_infinity) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const uint32_t one = 1U << fraction_bits;
  const uint32_t last = has_infinity ? sign_ - one : sign_ - 2;
  for (uint32_t bits = 0; bits <= last; ++bits) {
    const auto exponent = static_cast<int>(bits / one);
    magnitudes_.push_back(std::ldexp(bits % one + (exponent > 0 ? one : 0),
                                     std::max(exponent, 1) - bias - fraction_bits));
  }
}

float NarrowFormat::value_of(uint32_t bits) const {
  const uint32_t index = bits % sign_;
  const float magnitude = index >= magnitudes_.size() ? NAN
                          : has_infinity_ && index + 1 == magnitudes_.size()
                              ? INFINITY
                              : static_cast<float>(magnitudes_[index]);
  return bits >= sign_ ? -magnitude : magnitude;
}

uint32_t NarrowFormat::bits_of(float value) const {
  if (std::isnan(value)) {
    return sign_ - 1;
  }
  const double magnitude = std::min<double>(std::abs(value), magnitudes_.back());
  auto index =
      static_cast<uint32_t>(std::ranges::lower_bound(magnitudes_, magnitude) - magnitudes_.begin());
  if (index > 0) {
    const double middle = (magnitudes_[index - 1] + magnitudes_[index]) / 2;
    index -= magnitude < middle || (magnitude == middle && index % 2 == 1) ? 1 : 0;
  }
  return index + (std::signbit(value) ? sign_ : 0);
}

const NarrowFormat &float16_format() {
  static const auto *const format = new NarrowFormat(5, 10, true);
  return *format;
}

const NarrowFormat &bfloat16_format() {
  static const auto *const format = new NarrowFormat(8, 7, true);
  return *format;
}

const NarrowFormat &e4m3_format() {
  static const auto *const format = new NarrowFormat(4, 3, false);
  return *format;
}

const NarrowFormat &e5m2_format() {
  static const auto *const format = new NarrowFormat(5, 2, true);
  return *format;
}

} // namespace harness
