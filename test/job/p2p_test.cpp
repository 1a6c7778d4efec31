// MPI's own sends and receives on device buffers, in jobs that are set up in other ways.
#include "test/job/job.hpp"

#include <filesystem>

namespace {

std::string mpi_tests(const std::string &filter) {
  return " \"$BUILD/bin/mpi-tests\" --gtest_filter='" + filter + "'";
}

/// Returns its output.
std::string expect_all_pass(const std::string &command) {
  const Outcome job = shell(command);
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, ContainsRegex("PASSED  . [1-9]"));
  return job.output;
}

std::string expect_long_ones_take(const std::string &transport, const std::string &parameters) {
  return expect_all_pass(
      "TEST_TRANSPORT=" + transport + " " +
      mpirun(2, with_gpuccl(parameters) + mpi_tests("MessageScenario.LongOnesArrive")));
}

TEST(Messages, OnPmlUcx) {
  if (!is_built("ucx")) {
    GTEST_SKIP() << "needs UCX";
  }
  const std::string ucx =
      with_gpuccl() +
      " --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=sm,self";
  expect_all_pass(mpirun_on_loopback(2, ucx + mpi_tests("Messages.*:Interposed.*")));
  expect_all_pass(
      mpirun_on_loopback(2, ucx + mpi_tests("MessageScenario.Threads*") + " --threads"));
  expect_all_pass(mpirun_on_loopback(2, ucx + mpi_tests("MessageScenario.AReceiveFromBefore*")));
}

TEST(Messages, FromThreads) {
  expect_all_pass(
      mpirun(2, with_gpuccl() + mpi_tests("MessageScenario.Threads*:Messages.*") + " --threads"));
}

// At full scale, as it counts the sends.
TEST(Messages, AcrossNodes) {
  const std::string output = expect_all_pass(
      "TEST_SCALE=1 " + mpirun(2, with_gpuccl("layout=2x1 net=pml report=1") +
                                      mpi_tests("Messages.Random*:Messages.Follow*")));
  EXPECT_THAT(output,
              ContainsRegex("gpuccl: send stock device=[a-z]+ transports=staged calls=[0-9]{3}"));
  EXPECT_THAT(output, Not(ContainsRegex("gpuccl: send direct [^\n]* calls=[0-9]{2}")));
}

TEST(Messages, RandomOnesTakeEveryPath) {
  const std::string output =
      expect_all_pass(mpirun(2, with_gpuccl("report=1") + mpi_tests("Messages.Random*")));
  for (const std::string transport : {"zero-copy", "arena", "staged"}) {
    EXPECT_THAT(output, ContainsRegex("gpuccl: recv [a-z]+ device=[a-z]+ transports=" + transport));
  }
}

TEST(Messages, RequestsFromBeforeTheGpu) {
  expect_all_pass(mpirun(2, with_gpuccl() + mpi_tests("MessageScenario.AReceiveFromBefore*")));
  expect_all_pass(
      mpirun(2, with_gpuccl() + mpi_tests("MessageScenario.APersistentSendFromBefore*")));
}

TEST(Messages, DeviceResets) {
  const Outcome job = shell(mpirun(2, with_gpuccl() + mpi_tests("MessageScenario.DeviceResets")));
  EXPECT_SUCCEEDS(job);
  if (job.output.find("needs a GPU") != std::string::npos) {
    GTEST_SKIP() << "needs a GPU";
  }
  EXPECT_THAT(job.output, HasSubstr("[  PASSED  ] 1 test"));
}

TEST(Messages, ABufferThatComesAgainIsMapped) {
  expect_long_ones_take("zero-copy", "zero_copy=auto");
  expect_long_ones_take("arena", "zero_copy=0");
}

TEST(Messages, StepDownWithOneWarningWhereAStepFails) {
  for (const auto &[fault, transport] : {std::pair{"segment:0", "staged"},
                                         {"device:1", "staged"},
                                         {"load:0", "staged"},
                                         {"allocate:0", "staged"},
                                         {"export:0", "staged"},
                                         {"export:0:1", "arena"},
                                         {"import:1", "staged"},
                                         {"import:1:1", "staged"},
                                         {"peer-write:1", "staged"}}) {
    SCOPED_TRACE(fault);
    const std::string output = expect_long_ones_take(transport, std::string("fault=") + fault);
    EXPECT_EQ(occurrences(output, "gpuccl warning"), 1U) << output;
  }
}

TEST(Messages, ALaunchThatFailsIsAnErrorOnBothRanks) {
  const Outcome job = shell(
      "TEST_TRANSPORT=zero-copy " +
      mpirun(2, with_gpuccl("fault=launch:1:3") + mpi_tests("MessageScenario.LongOnesArrive")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("fault: launch"));
  EXPECT_THAT(job.output, HasSubstr("the receive of a message to rank 1 has failed"));
}

TEST(Messages, OffLeavesThemToOpenMpi) {
  expect_all_pass(mpirun(1, with_gpuccl("p2p=0") + mpi_tests("MessageScenario.TheQueriesSayNo")));
  const Outcome job =
      shell("ulimit -c 0; " + mpirun(1, with_gpuccl("p2p=0") + mpi_tests("Messages.ShortSends*")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("Segmentation fault"));
}

/// An Open MPI that claims to be aware of CUDA, and is not.
class ClaimedAwareness : public testing::Test {
protected:
  void SetUp() override {
    if (!std::filesystem::exists(environment("CUDA_STUB"))) {
      GTEST_SKIP() << "needs the CUDA back end";
    }
    EXPECT_SUCCEEDS(shell("cc -shared -fPIC \"$SOURCE/test/rigs/claim_awareness.c\" -o " + claim_));
  }
  void TearDown() override { std::filesystem::remove(claim_); }

  [[nodiscard]] Outcome run(const std::string &parameters, const std::string &filter) const {
    const std::string preloads = claim_ + (has_gpu_ ? "" : ":$CUDA_STUB");
    return shell("ulimit -c 0; " + mpirun(2, with_gpuccl(parameters) +
                                                 " -x LD_PRELOAD=" + preloads + mpi_tests(filter)));
  }

  const std::string claim_ = environment("BUILD") + "/claims-awareness.so";
  const bool has_gpu_ = std::filesystem::exists("/dev/nvidiactl");
};

TEST_F(ClaimedAwareness, LeavesDeviceMessagesToOpenMpiUnlessForced) {
  if (!has_gpu_) {
    GTEST_SKIP() << "needs an NVIDIA GPU";
  }
  const Outcome aside = run("", "Messages.ShortSends*");
  EXPECT_FAILS(aside);
  EXPECT_THAT(aside.output, HasSubstr("Segmentation fault"));
  EXPECT_SUCCEEDS(run("p2p=1", "Messages.ShortSends*"));
}

// A receive that gpuccl does not watch shows by keeping the CPU back end's offers away.
TEST_F(ClaimedAwareness, LeavesHostReceivesUnwatchedUnlessForced) {
  if (has_gpu_) {
    GTEST_SKIP() << "needs the CUDA driver's stub, and no GPU";
  }
  EXPECT_SUCCEEDS(run("", "MessageScenario.AReceiveFromBefore*"));
  const Outcome forced = run("p2p=1", "MessageScenario.AReceiveFromBefore*");
  EXPECT_FAILS(forced);
  EXPECT_THAT(forced.output, HasSubstr("transports=zero-copy"));
}

} // namespace
