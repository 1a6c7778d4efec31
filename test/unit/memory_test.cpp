#include "device/allocation.hpp"
#include "device/cpu/cpu_runtime.hpp"
#include "device/runtimes.hpp"
#include "device/shared_segment.hpp"
#include "memory/imports.hpp"
#include "memory/pool.hpp"
#include "memory/slab.hpp"

#include <filesystem>
#include <gtest/gtest.h>
#include <list>
#include <random>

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

  void close_withdrawn() {
    std::vector<Mapping> withdrawn;
    imports.take_withdrawn(withdrawn);
  }

  std::shared_ptr<Device> device = cpu::runtime().open(0, nullptr);
  std::shared_ptr<ExportTable> table = std::make_shared<ExportTable>();
  Exports exports{*device, *table};
  Imports imports{device, table};
};

using GuardedMemoryDeathTest = Mappings;

TEST_F(GuardedMemoryDeathTest, FaultsWhenTheProgramTouchesIt) {
  const Allocation allocation(*device, 100);
  EXPECT_DEATH(*static_cast<volatile char *>(allocation.get()) = 1, "");
}

TEST_F(Mappings, AreKeyedByAllocationAndNotByAddress) {
  for (char round = 0; round < 5; ++round) {
    exports.sweep({});
    close_withdrawn();
    const Allocation allocation(*device, mib);
    allocation.copy(&round, allocation.get(), 1);
    const ExportSlot slot = exports.acquire(allocation.location(), Term::kept).value();
    EXPECT_EQ(*imports.acquire(slot), round);
    exports.release(slot);
    EXPECT_GE(exports.kept_bytes(), 2 * mib);
  }
  exports.sweep({});
  EXPECT_GT(exports.kept_bytes(), 0U) << "the peer still maps it";
  close_withdrawn();
  exports.sweep({});
  EXPECT_EQ(exports.kept_bytes(), 0U);
}

TEST_F(Mappings, AreOfPlainMemoryOnly) {
  EXPECT_FALSE(use({*device, mib, MemoryKind::pool}));
  EXPECT_FALSE(use({*device, mib, MemoryKind::managed}));
}

TEST_F(Mappings, CoverASixteenthOfTheGpuAtMost) {
  exports.set_sharers(32);
  const Allocation first(*device, 20 * mib);
  const Allocation second(*device, 20 * mib);
  EXPECT_TRUE(use(first));
  EXPECT_FALSE(use(second));
  EXPECT_TRUE(exports.acquire(second.location(), Term::registered));
}

TEST_F(Mappings, CoverAQuarterOfWhatIsFreeAsMemoryFills) {
  const Allocation first(*device, 100 * mib);
  const Allocation second(*device, 100 * mib);
  EXPECT_TRUE(use(first));
  const Allocation ballast(*device, device->free_bytes() - 600 * mib);
  EXPECT_FALSE(use(second));
  exports.sweep(device->free_bytes());
  EXPECT_GT(exports.kept_bytes(), 0U);
  const Allocation more(*device, 300 * mib);
  exports.sweep(device->free_bytes());
  EXPECT_EQ(exports.kept_bytes(), 0U);
}

TEST_F(Mappings, AreNotMadeWhileAGraphWouldKeepThemOpen) {
  const Allocation allocation(*device, mib);
  ++*device->deferred_free.graphs;
  EXPECT_FALSE(use(allocation));
  --*device->deferred_free.graphs;
  EXPECT_TRUE(use(allocation));
}

TEST_F(Mappings, NeverShareAnAddressWithOneThatIsYetToBeClosed) {
  std::optional<Allocation> allocation(std::in_place, *device, 4 * mib);
  Location later = allocation->location();
  later.allocation = UINT64_MAX;
  const ExportSlot slot = exports.acquire(allocation->location(), Term::kept).value();
  imports.acquire(slot);
  exports.release(slot);
  allocation.emplace(*device, 4 * mib);

  std::shared_ptr<void> kernels = device->deferred_free.put_off([] { return true; });
  EXPECT_TRUE(exports.is_blocked(later));
  EXPECT_FALSE(exports.repays(later, true, 0, 0));
  close_withdrawn();
  EXPECT_TRUE(exports.is_blocked(later)) << "the closing is put off";
  const Allocation own = exports.allocate(1, MemoryKind::plain);
  EXPECT_TRUE(exports.acquire(own.location(), Term::own));
  device->deferred_free.catch_up();
  EXPECT_FALSE(exports.is_blocked(later));
  EXPECT_TRUE(use(*allocation));
  kernels.reset();
}

TEST_F(Mappings, CostNoMoreThanTheySaveBeyondAFirstGrant) {
  constexpr double saved_us = 5;
  constexpr double cost_us = 500;
  constexpr int allocations = 2000;
  int mapped = 0;
  const auto start = std::chrono::steady_clock::now();
  for (uint64_t id = 1; id <= allocations; ++id) {
    const Location location{.allocation = id, .bytes = mib};
    EXPECT_FALSE(exports.repays(location, false, saved_us, cost_us));
    const bool repays = exports.repays(location, false, saved_us, cost_us);
    EXPECT_TRUE(repays || id > 2);
    mapped += repays ? 1 : 0;
  }
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  const double earned_us = 10000 + allocations * saved_us;
  EXPECT_GE(mapped, earned_us / cost_us - 1);
  EXPECT_LE(mapped, (earned_us + taken.count() / 100) / cost_us);
}

class SlabTest : public testing::Test {
protected:
  static constexpr size_t mib = size_t{1} << 20;

  std::unique_ptr<Device> device_ = load_runtime(Backend::cpu).open(0, nullptr);
  std::unique_ptr<LoanCounts> counts_ = std::make_unique<LoanCounts>();
  size_t allocated_ = 0;
  Slab slab_{[this](size_t bytes) {
               allocated_ += bytes;
               return Allocation(*device_, bytes);
             },
             *counts_};
};

TEST_F(SlabTest, GivesWhatIsLeftAndGrowsOnlyForTheLeast) {
  const Slab::Handle most = slab_.take(Slab::first_bytes - 3 * mib);
  const Slab::Handle rest = slab_.take(mib, 48 * mib);
  EXPECT_EQ(rest->bytes, 3 * mib);
  EXPECT_EQ(allocated_, Slab::first_bytes);
  EXPECT_EQ(slab_.take(4 * mib, 48 * mib)->bytes, 4 * mib);
  EXPECT_EQ(allocated_, Slab::first_bytes + 4 * mib);
}

TEST_F(SlabTest, BlocksNeverOverlapAndJoinAgain) {
  std::mt19937 random(3);
  std::map<char *, Slab::Handle> held;
  for (int step = 0; step < 2000; ++step) {
    const Slab::Handle block = slab_.take(1 + random() % (mib / 2));
    const auto place = held.emplace(block->data(), block).first;
    ASSERT_EQ(place->second, block);
    ASSERT_TRUE(std::next(place) == held.end() ||
                block->data() + block->bytes <= std::next(place)->first);
    ASSERT_TRUE(place == held.begin() ||
                std::prev(place)->first + std::prev(place)->second->bytes <= block->data());
    if (held.size() > 40) {
      held.erase(std::next(held.begin(), static_cast<ptrdiff_t>(random() % held.size())));
    }
  }
  held.clear();
  EXPECT_EQ(slab_.take(1, Slab::first_bytes)->bytes, Slab::first_bytes);
}

TEST_F(SlabTest, KeepsALentBlockUntilItsPeersAreDone) {
  const uint16_t loan = slab_.lend(slab_.take(mib), 2);
  --counts_->at(loan);
  EXPECT_EQ(slab_.lent_bytes(), mib);
  EXPECT_EQ(slab_.take(1, Slab::first_bytes)->bytes, Slab::first_bytes - mib);
  --counts_->at(loan);
  EXPECT_EQ(slab_.take(1, Slab::first_bytes)->bytes, Slab::first_bytes);
}

TEST(Pool, KeepsWhatItLendsOrLendsNothing) {
  Pool pool(cpu::runtime().open(0, nullptr), MemoryKind::pinned, 4 * mib);
  const char *const first = pool.take_kept(3 * mib)->data();
  EXPECT_EQ(pool.take_kept(mib), nullptr);
  EXPECT_EQ(pool.take_kept(4 * mib)->data(), first);
}

TEST(SharedSegments, ShareDescriptorsButNotBytes) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  this_process(); // Its socket stays.
  const auto before = descriptors();
  std::list<SharedSegment> segments;
  for (int index = 0; index < 2000; ++index) {
    *reinterpret_cast<int *>(segments.emplace_back("gpuccl-test", 100).data()) = index;
  }
  EXPECT_LE(descriptors() - before, 40);
  int index = 0;
  for (SharedSegment &segment : segments) {
    EXPECT_EQ(*reinterpret_cast<int *>(SharedSegment(segment.address()).data()), index++);
    segment.withdraw();
  }
  // The thread that answered may not have closed the last request's socket and file yet.
  EXPECT_LE(descriptors() - before, 2);
}

} // namespace
