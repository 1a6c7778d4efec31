// The kernels' own floats, against a table of all values and against the processor's.
#include "contrib/harness/narrow.hpp"
#include "kernels/arithmetic/accumulators.hpp"

#include <cmath>
#include <cstring>
#include <gtest/gtest.h>
#include <random>

namespace {

using namespace gpuccl;

template <class Format> void expect_as_defined(const harness::NarrowFormat &defined) {
  std::mt19937 random(3);
  for (uint32_t bits = 0; bits < 1U << Format::bits; ++bits) {
    const float value = Format::to_float(bits | random() << Format::bits);
    ASSERT_EQ(same_bits<uint32_t>(with_one_nan(value)),
              same_bits<uint32_t>(with_one_nan(defined.value_of(bits))))
        << bits;
    const float middle = value + (Format::to_float(bits + 1) - value) / 2;
    for (const float near :
         {value, middle, std::nextafter(middle, 0.0F), std::nextafter(middle, 2 * middle),
          value * 1.01F, same_bits<float>(static_cast<uint32_t>(random()))}) {
      ASSERT_EQ(Format::from_float(near), defined.bits_of(near)) << near;
    }
  }
}

TEST(NarrowFloats, ConvertEveryValueAndEveryTie) {
  expect_as_defined<Float16>(harness::float16_format());
  expect_as_defined<BFloat16>(harness::bfloat16_format());
  expect_as_defined<Float8E4M3>(harness::e4m3_format());
  expect_as_defined<Float8E5M2>(harness::e5m2_format());
}

TEST(NarrowFloats, HaveThePublishedLimits) {
  EXPECT_EQ(Float16::to_float(0x7bff), 65504);
  EXPECT_EQ(Float16::from_float(65520), 0x7c00U);
  EXPECT_EQ(Float8E5M2::to_float(0x7b), 57344);
  EXPECT_EQ(Float8E4M3::to_float(Float8E4M3::from_float(INFINITY)), 448);
  EXPECT_EQ(Float8E4M3::to_float(1), 0x1p-9F);
}

/// Near each other, near the ends of the range, and with long runs of ones and zeros.
template <int Digits> WideFloat<Digits> random_wide(std::mt19937_64 &random) {
  const auto digits = [&] {
    const uint64_t run = ~uint64_t{0} << random() % 64;
    return std::array{random(), random() & run, random() | ~run, uint64_t{0}, run}.at(random() % 5);
  };
  const uint64_t around = std::array{0, 16383, 16383, 8150, 24570, 32767}.at(random() % 6);
  const uint64_t step = random() % (random() % 2 == 0 ? 2 : 130);
  const uint64_t exponent = around == 32767 ? around - step : around + step;
  const uint64_t head = random() % 2 << 15 | exponent;
  if (Digits == 64) {
    return {digits() >> 1 | uint64_t{exponent != 0} << 63, head};
  }
  return {digits(), head << 48 | digits() >> 16};
}

template <int Digits, class Native> void expect_as_native() {
  using Wide = WideFloat<Digits>;
  std::mt19937_64 random(5);
  for (int round = 0; round < 400000; ++round) {
    const Wide a = random_wide<Digits>(random);
    const Wide b = random_wide<Digits>(random);
    const auto x = same_bits<Native>(a);
    const auto y = same_bits<Native>(b);
    const auto same = [](Wide made, Native native) {
      const void *bits = &native;
      return is_nan(native) ? is_nan(made) : std::memcmp(&made, bits, Digits == 64 ? 10 : 16) == 0;
    };
    ASSERT_TRUE(same(a + b, x + y) && same(a - b, x - y)) << "round " << round;
    ASSERT_TRUE(same(a * b, x * y)) << "round " << round;
    ASSERT_TRUE((a < b) == (x < y) && (a > b) == (x > y) && (a == b) == (x == y))
        << "round " << round;
  }
}

TEST(WideFloats, RoundAsTheProcessorAndItsLibraryDo) {
#if defined(__x86_64__)
  expect_as_native<64, long double>();
  expect_as_native<113, __float128>();
#elif defined(__aarch64__)
  expect_as_native<113, long double>();
#else
  GTEST_SKIP() << "needs x86-64 or AArch64";
#endif
}

} // namespace
