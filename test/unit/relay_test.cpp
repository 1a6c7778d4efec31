// A whole job of relay kernels in one process, with ranks that run in a random order.
#include "device/cpu/cpu_kernels.hpp"
#include "schedule/cost_model.hpp"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>
#include <set>

namespace {

using namespace gpuccl;

class RelayJob : public testing::TestWithParam<uint64_t> {
protected:
  static constexpr size_t data_bytes = 1 << 20;

  /// In place. Returns how often a rank had to leave and come back.
  int run(std::vector<std::vector<uint32_t>> &buffers, size_t count, bool reduces) {
    Relay shape{};
    shape.bytes = 4 * count;
    shape.epoch = epoch_;
    shape.ranks = static_cast<uint8_t>(buffers.size());
    cost::shape_relay(shape, reduces, 1 + random() % 5, data_bytes, true);
    patterns.insert(shape.pattern);
    epoch_ = shape.next_epoch();
    std::vector<uint8_t> unfinished;
    for (uint8_t rank = 0; rank < shape.ranks; ++rank) {
      shape.arenas[rank] = arenas_[rank].data();
      unfinished.push_back(rank);
    }
    int stalls = 0;
    while (!unfinished.empty() && stalls < 1000000) {
      std::ranges::shuffle(unfinished, random);
      Relay relay = shape;
      relay.rank = unfinished.back();
      relay.send = relay.recv = reinterpret_cast<char *>(buffers[relay.rank].data());
      if (cpu::run(reduces ? Reduction{GPUCCL_ELEMENT_U32, GPUCCL_OPERATOR_SUM} : Reduction{},
                   relay)) {
        unfinished.pop_back();
      } else {
        ++stalls;
      }
    }
    EXPECT_TRUE(unfinished.empty());
    return stalls;
  }

  std::mt19937_64 random{3};
  std::set<RelayPattern> patterns;

private:
  uint64_t epoch_ = GetParam();
  std::vector<std::vector<char>> arenas_{9, std::vector<char>(sizeof(ArenaControl) + data_bytes)};
};

TEST_P(RelayJob, IsRightHoweverRanksAreDelayed) {
  for (int round = 0; round < 60; ++round) {
    const size_t ranks = 2 + random() % 8;
    const bool reduces = round % 3 != 0;
    const size_t count = 1 + random() % (round % 3 == 1 ? 300000 : 9000);
    std::vector buffers(ranks, std::vector<uint32_t>(reduces ? count : count * ranks));
    std::vector expected = buffers;
    for (size_t rank = 0; rank < ranks; ++rank) {
      for (size_t i = 0; i < buffers[rank].size(); ++i) {
        const uint32_t value = buffers[rank][i] = random();
        for (size_t other = 0; reduces && other < ranks; ++other) {
          expected[other][i] += value;
        }
        if (!reduces) {
          expected[i / count][rank * count + i % count] = value;
        }
      }
    }
    EXPECT_GT(run(buffers, count, reduces), 0);
    ASSERT_TRUE(buffers == expected) << "round " << round;
  }
  EXPECT_EQ(patterns.size(), 3U);
}

// Field fault: narrow counters wrap.
INSTANTIATE_TEST_SUITE_P(FromEpoch, RelayJob,
                         testing::Values(0, (1U << 16) - 20, (uint64_t{1} << 32) - 20));

} // namespace
