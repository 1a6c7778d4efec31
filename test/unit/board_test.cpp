#include "device/device.hpp"
#include "transport/control_segment.hpp"

#include <gtest/gtest.h>

namespace {

using namespace gpuccl;

TEST(ControlSegment, KeepsABallotReadableWhileItsOwnerVotesAgain) {
  ControlSegment first(2);
  ControlSegment second(2, 1, first.segment().address());
  *first.next_attachment(true) = 'a';
  first.post(10);
  EXPECT_FALSE(first.everyone_posted());
  second.post(11);
  ASSERT_TRUE(first.everyone_posted());
  *first.next_attachment(true) = 'b';
  first.post(20);
  ASSERT_TRUE(second.everyone_posted());
  EXPECT_EQ(second.ballot<int>(0), 10);
  EXPECT_EQ(*second.attachment(0, true), 'a');
}

TEST(ControlSegment, KeepsTheFirstFailure) {
  ControlSegment first(2);
  ControlSegment second(2, 1, first.segment().address());
  EXPECT_FALSE(first.failed());
  second.fail(7, "first");
  first.fail(8, std::string(1000, 'x'));
  EXPECT_TRUE(first.failed());
  EXPECT_EQ(first.failure(), "first");
}

TEST(SharedSegment, RefusesAnAddressThatNowMeansAnotherFile) {
  SharedSegment old("test", 4096);
  const SegmentAddress address = old.address();
  old.withdraw();
  const SharedSegment successor("test", 4096);
  ASSERT_EQ(successor.address().descriptor, address.descriptor);
  EXPECT_THROW(SharedSegment{address}, DeviceError);
}

} // namespace
