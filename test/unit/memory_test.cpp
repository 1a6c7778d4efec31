#include "device/allocation.hpp"
#include "device/cpu/cpu_runtime.hpp"
#include "memory/imports.hpp"
#include "memory/lease.hpp"
#include "memory/shadow.hpp"

#include <gtest/gtest.h>

namespace {

using namespace gpuccl;
using Term = Exports::Term;

constexpr size_t mib = 1 << 20;

class Mappings : public testing::Test {
protected:
  /// Exports it for one call, and says whether that was allowed.
  bool use(const Allocation &allocation) {
    const auto slot = exports.acquire(allocation.location(), Term::kept);
    if (slot) {
      exports.release(*slot);
    }
    return slot.has_value();
  }

  std::unique_ptr<Device> device = cpu::runtime().open(0, nullptr);
  ExportTable table{};
  Exports exports{*device, table};
  Imports imports{*device, table};
};

using GuardedMemoryDeathTest = Mappings;

TEST_F(GuardedMemoryDeathTest, FaultsWhenTheProgramTouchesIt) {
  const Allocation allocation(*device, 100);
  EXPECT_DEATH(*static_cast<volatile char *>(allocation.get()) = 1, "");
}

TEST_F(Mappings, AreKeyedByAllocationAndNotByAddress) {
  for (char round = 0; round < 5; ++round) {
    const Allocation allocation(*device, mib);
    allocation.copy(&round, allocation.get(), 1);
    const ExportSlot slot = exports.acquire(allocation.location(), Term::kept).value();
    EXPECT_EQ(*imports.acquire(slot), round);
    exports.release(slot);
    EXPECT_EQ(exports.kept_bytes(), 2 * mib);
  }
  exports.sweep();
  EXPECT_EQ(exports.kept_bytes(), 0U);
}

TEST_F(Mappings, AreOfPlainMemoryOnly) {
  EXPECT_FALSE(use({*device, mib, MemoryKind::pool}));
  EXPECT_FALSE(use({*device, mib, MemoryKind::managed}));
}

TEST_F(Mappings, StayWithinTheBudgetAndMakeWayOnlyWhenIdle) {
  exports.set_sharers(16);
  const Allocation first(*device, 20 * mib);
  const Allocation second(*device, 20 * mib);
  EXPECT_TRUE(use(first));
  EXPECT_FALSE(use(second));
  exports.sweep();
  exports.sweep();
  EXPECT_TRUE(use(second));
  EXPECT_EQ(exports.kept_bytes(), 20 * mib);
}

TEST_F(Mappings, OverTheBudgetLastOneCall) {
  const Allocation large(*device, 600 * mib);
  const ExportSlot slot = exports.acquire(large.location(), Term::kept_or_one_call).value();
  EXPECT_TRUE(table.entries.at(slot).for_one_call);
  EXPECT_EQ(exports.kept_bytes(), 0U);
  exports.release(slot);
  EXPECT_EQ(table.entries.at(slot).serial, 0U);
}

TEST(Lease, LowerIdsWaitAndHigherOnesGiveWay) {
  using enum Lease::Answer;
  Lease lease;
  EXPECT_EQ(lease.request(5), granted);
  EXPECT_EQ(lease.request(7), give_way);
  EXPECT_EQ(lease.request(3), wait);
  lease.release(5);
  EXPECT_EQ(lease.request(5), give_way);
  EXPECT_EQ(lease.request(3), granted);
  EXPECT_EQ(lease.request(2), wait);
  lease.release(2);
  lease.release(3);
  EXPECT_EQ(lease.request(7), granted);
}

TEST_F(Mappings, AShadowWritesOnlyItsPieces) {
  const Allocation buffer(*device, 1000);
  const Runtimes runtimes([](const std::string &) {});
  Shadow shadow(runtimes);
  std::string expected(1000, '.');
  const std::vector<std::pair<size_t, size_t>> pieces{{10, 2}, {20, 2},  {30, 2},
                                                      {32, 5}, {900, 1}, {3, 1}};
  for (const auto &[offset, bytes] : pieces) {
    shadow.add(Shadow::Direction::out, buffer.get() + offset, bytes);
  }
  std::fill_n(shadow.allocate(buffer.get()), 901, 'x');
  buffer.copy(expected.data(), buffer.get(), 1000);
  shadow.copy(Shadow::Direction::out);

  for (const auto &[offset, bytes] : pieces) {
    expected.replace(offset, bytes, bytes, 'x');
  }
  std::string found(1000, ' ');
  buffer.copy(buffer.get(), found.data(), 1000);
  EXPECT_EQ(found, expected);
}

} // namespace
