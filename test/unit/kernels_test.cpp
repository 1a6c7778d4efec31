// The kernels' code, run thread by thread as a GPU would cut it up.
#include "kernels/fused/solo.hpp"
#include "kernels/fused/solo_plan.hpp"
#include "plan/schedule/batch_writer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <gtest/gtest.h>
#include <random>

namespace {

using namespace gpuccl;
using Bytes = std::vector<char>;

template <class Op> class ThreadByThread final : public BatchWriter {
public:
  explicit ThreadByThread(Reduction reduction = {}) : BatchWriter(reduction) {}
  int launches = 0;
  int solos = 0;

private:
  void launch(Reduction reduction, const Batch &batch) override {
    ++launches;
    Solo solo{};
    if (const unsigned blocks = plan_solo(reduction, batch, solo); blocks > 0) {
      ++solos;
      for (unsigned thread = 0; thread < blocks * solo.block_threads; ++thread) {
        run_solo<Op>(solo, thread / solo.block_threads, thread % solo.block_threads);
      }
      return;
    }
    for (unsigned tile = batch.tiles; tile-- > 0;) {
      for (unsigned thread = 0; thread < batch.tile_threads; ++thread) {
        run_tile<Op>(batch, tile, thread, batch.tile_threads);
      }
    }
  }
};

class Kernels : public testing::Test {
protected:
  Bytes random_bytes(size_t size) {
    Bytes bytes(size);
    std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
    return bytes;
  }
  size_t random_size() { return 1 + random() % (random() % 4 == 0 ? 40000 : 100); }

  std::mt19937_64 random{7};
};

TEST_F(Kernels, CopyExactlyTheBytesAtAnyPairOfAlignments) {
  for (size_t offsets = 0; offsets < 1024; ++offsets) {
    const size_t size = random_size();
    const Bytes from = random_bytes(offsets % 16 + size);
    Bytes to = random_bytes(size + 48);
    Bytes expected = to;
    std::memcpy(&expected[offsets / 16 % 16], &from[offsets % 16], size);
    ThreadByThread<Copy> kernel;
    kernel.copy(&from[offsets % 16], &to[offsets / 16 % 16], size);
    kernel.flush();
    ASSERT_EQ(to, expected) << size << " bytes, case " << offsets;
  }
}

TEST_F(Kernels, SwapAtAnyPairOfAlignments) {
  for (size_t offsets = 0; offsets < 256; ++offsets) {
    const size_t size = random_size();
    Bytes memory = random_bytes(2 * size + 80);
    const size_t a = offsets % 16;
    const size_t b = (size + 47) / 16 * 16 + offsets / 16;
    Bytes expected = memory;
    std::swap_ranges(&expected[a], &expected[a + size], &expected[b]);
    ThreadByThread<Copy> kernel;
    std::ranges::copy(std::array{word_of(&memory[a]), word_of(&memory[b]), word_of(&memory[b]),
                                 word_of(&memory[a])},
                      kernel.add(Shape::swap, 2, 2, size));
    kernel.flush();
    ASSERT_EQ(memory, expected) << size << " bytes, case " << offsets;
  }
}

TEST_F(Kernels, ReduceAnyNumberOfSourcesInPlaceAtAnyAlignments) {
  for (int round = 0; round < 300; ++round) {
    const size_t count = random_size() / 2 + 1;
    const unsigned ranks = 1 + random() % 9;
    const size_t common = round % 4 == 0 ? 0 : random() % 16;
    ThreadByThread<Sum<uint16_t>> kernel({GPUCCL_ELEMENT_U16, GPUCCL_OPERATOR_SUM});
    const unsigned targets = round % 2 == 0 ? ranks : 1;
    uint64_t *words = kernel.add(Shape::fan, ranks, targets, 2 * count);
    std::vector<Bytes> buffers;
    std::vector<size_t> offsets;
    std::vector<uint16_t> sums(count);
    for (unsigned rank = 0; rank < ranks; ++rank) {
      offsets.push_back(round % 3 == 0 ? common : random() % 16);
      buffers.push_back(random_bytes(offsets[rank] + 2 * count));
      words[rank] = words[ranks + rank % targets] = word_of(&buffers[rank][offsets[rank]]);
      std::vector<uint16_t> values(count);
      std::memcpy(values.data(), &buffers[rank][offsets[rank]], 2 * count);
      std::ranges::transform(sums, values, sums.begin(), std::plus<uint16_t>());
    }
    std::vector<Bytes> expected = buffers;
    for (unsigned rank = ranks - targets; rank < ranks; ++rank) {
      std::memcpy(&expected[rank][offsets[rank]], sums.data(), 2 * count);
    }
    kernel.flush();
    ASSERT_EQ(buffers, expected) << "round " << round;
    EXPECT_TRUE(round % 12 != 0 || kernel.solos == 1);
  }
}

TEST_F(Kernels, TransposeInEitherKernelAndOrder) {
  std::array<int, 2> by_kernel{};
  for (int round = 0; round < 200; ++round) {
    const size_t size = round % 2 == 0 ? random_size() : round_up<size_t>(random_size(), 16);
    const std::array<unsigned, 2> sides{1 + static_cast<unsigned>(random() % 9),
                                        1 + static_cast<unsigned>(random() % 9)};
    const auto [sources, targets] = sides;
    const Bytes from = random_bytes(size * sources * targets);
    Bytes to(from.size());
    Bytes expected(from.size());
    ThreadByThread<Copy> kernel;
    uint64_t *word = kernel.add(round % 4 < 2 ? Shape::transpose : Shape::spread_transpose, sources,
                                targets, size);
    for (size_t i = 0; i < sources + targets; ++i) {
      *word++ =
          word_of(i < sources ? &from[i * targets * size] : &to[(i - sources) * sources * size]);
      *word++ = size;
    }
    for (size_t i = 0; i < size_t{sources} * targets; ++i) {
      std::memcpy(&expected[(i % targets * sources + i / targets) * size], &from[i * size], size);
    }
    kernel.flush();
    ASSERT_EQ(to, expected) << "round " << round;
    ++by_kernel.at(kernel.solos);
  }
  EXPECT_GT(std::ranges::min(by_kernel), 10);
}

TEST_F(Kernels, ManyMovesTakeFewLaunches) {
  const Bytes from = random_bytes(size_t{200} * 100);
  Bytes to(from.size());
  ThreadByThread<Copy> kernel;
  for (size_t at = 0; at < from.size(); at += 100) {
    kernel.copy(&from[at], &to[at], 100);
  }
  kernel.flush();
  EXPECT_EQ(to, from);
  EXPECT_EQ(kernel.launches, 3);
}

TEST_F(Kernels, CopiesOfOneSourceShareAMoveUntilItIsFull) {
  constexpr size_t bytes = 37;
  constexpr size_t copies = 600;
  const Bytes source(bytes, 7);
  Bytes targets(copies * bytes);
  ThreadByThread<Copy> writer;
  for (size_t copy = 0; copy < copies; ++copy) {
    writer.spread(source.data(), std::array{word_of(&targets[copy * bytes])}, bytes);
  }
  writer.flush();
  EXPECT_EQ(targets, Bytes(copies * bytes, 7));
  EXPECT_EQ(writer.launches, copies / Batch::word_capacity + 1);
}

TEST(Arithmetic, PackedBytesAgreeWithPlainOnesForAllPairs) {
  for (uint32_t pair = 0; pair < 65536; ++pair) {
    const auto a = static_cast<uint8_t>(pair);
    const auto b = static_cast<uint8_t>(pair >> 8);
    const auto signed_a = static_cast<int8_t>(a);
    const auto signed_b = static_cast<int8_t>(b);
    const auto all = [](int value) { return (value & 255) * 0x01010101U; };
    ASSERT_EQ(Sum<uint8_t>::apply(all(a), all(b)), all(a + b));
    ASSERT_EQ(Product<uint8_t>::apply(all(a), all(b)), all(a * b));
    ASSERT_EQ((Extreme<uint8_t, true>::apply(all(a), all(b))), all(std::max(a, b)));
    ASSERT_EQ((Extreme<uint8_t, false>::apply(all(a), all(b))), all(std::min(a, b)));
    ASSERT_EQ((Extreme<int8_t, true>::apply(all(a), all(b))), all(std::max(signed_a, signed_b)));
    ASSERT_EQ((Extreme<int8_t, false>::apply(all(a), all(b))), all(std::min(signed_a, signed_b)));
  }
}

TEST(Arithmetic, MinAndMaxDoNotDependOnOrder) {
  using Min = Extreme<float, false>;
  using Max = Extreme<float, true>;
  EXPECT_TRUE(std::isnan(Min::apply(NAN, 1)) && std::isnan(Min::apply(1, NAN)));
  EXPECT_TRUE(std::isnan(Max::apply(NAN, 1)) && std::isnan(Max::apply(1, NAN)));
  EXPECT_TRUE(std::signbit(Min::apply(0.0F, -0.0F)) && std::signbit(Min::apply(-0.0F, 0.0F)));
  EXPECT_FALSE(std::signbit(Max::apply(0.0F, -0.0F)) || std::signbit(Max::apply(-0.0F, 0.0F)));
}

} // namespace
