#include "device/device.hpp"
#include "transport/control_segment.hpp"

#include <csignal>
#include <gtest/gtest.h>
#include <sys/wait.h>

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

TEST(SharedSegment, OpensOnlyByItsKeyAndWhileOnOffer) {
  SharedSegment old("test", 4096);
  const SegmentAddress address = old.address();
  EXPECT_NO_THROW(SharedSegment{address});
  EXPECT_THROW(SharedFile::open(address.process, address.key + 2), DeviceError);
  old.withdraw();
  const SharedSegment successor("test", 4096);
  EXPECT_THROW(SharedSegment{address}, DeviceError);
}

TEST(SharedSegment, IsClosedToOtherUsers) {
  if (geteuid() != 0) {
    GTEST_SKIP() << "needs root, to become another user";
  }
  const SharedSegment segment("test", 4096);
  const auto open_as = [&](uid_t user) {
    if (setuid(user) == 0) {
      try {
        const SharedSegment opened(segment.address());
        _exit(0);
      } catch (const DeviceError &) {
        _exit(1);
      }
    }
  };
  for (const uid_t user : {0, 1}) {
    const pid_t child = fork();
    if (child == 0) {
      open_as(user);
      _exit(2);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), user);
  }
}

TEST(Processes, AreAliveWhenStoppedAndNotThroughTheirChildren) {
  std::array<int, 2> news{};
  std::array<int, 2> hold{};
  ASSERT_EQ(pipe(news.data()) | pipe(hold.data()), 0);
  ProcessId process = this_process();
  const pid_t child = fork();
  if (child == 0) {
    process = this_process();
    close(hold[1]);
    const bool speaks = fork() == 0;
    _exit(speaks && write(news[1], &process, sizeof process) < 0 ? 1 : read(hold[0], &process, 1));
  }
  ASSERT_GT(read(news[0], &process, sizeof process), 0);
  EXPECT_NE(process, this_process());
  kill(child, SIGSTOP);
  waitpid(child, nullptr, WUNTRACED);
  EXPECT_TRUE(is_alive(process));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_FALSE(is_alive(process));
  for (const int end : {news[0], news[1], hold[0], hold[1]}) {
    close(end);
  }
}

} // namespace
