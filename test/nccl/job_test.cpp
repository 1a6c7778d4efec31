// Runs the scenarios of interface_test.c, and looks at what the two libraries export.
#include "test/job/job.hpp"

#include <filesystem>

namespace {

std::string nccl_scenario(const std::string &name) {
  const std::string directory = environment("BUILD") + "/test-logs/nccl";
  std::filesystem::remove_all(directory);
  std::filesystem::create_directories(directory);
  return " \"$BUILD/bin/nccl-interface-test\" " + name + " '" + directory + "'";
}

/// Returns the output, which has the report.
std::string run_nccl(const std::string &name, int ranks, const std::string &parameters = "",
                     const std::string &more = "") {
  const Outcome job = shell(mpirun_on_loopback(
      ranks, with_gpuccl(parameters) + " -x NCCL_DEBUG=INFO " + more + nccl_scenario(name)));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, " has passed\n"), static_cast<size_t>(ranks)) << job.output;
  return job.output;
}

TEST(Nccl, CallsInANode) {
  EXPECT_THAT(run_nccl("calls", 4, "layout=1x4"), HasSubstr("gpuccl: allreduce_enqueue direct"));
}

TEST(Nccl, CallsAsRings) {
  EXPECT_THAT(run_nccl("calls", 4,
                       "layout=1x4 reduce_scatter_block_algorithm=ring bcast_algorithm=ring "
                       "allreduce_algorithm=ring allgather_algorithm=ring"),
              testing::AllOf(HasSubstr("reduce_scatter_block_enqueue ring"),
                             HasSubstr("bcast_enqueue ring"), HasSubstr("allreduce_enqueue ring"),
                             HasSubstr("allgather_enqueue ring")));
}

TEST(Nccl, CallsAcrossNodes) {
  EXPECT_THAT(run_nccl("calls", 4, "layout=2x2"), ContainsRegex("allreduce_enqueue [^\n]*pml"));
}

TEST(Nccl, AnyRanksMakeACommunicatorWhileTheOthersAreElsewhere) { run_nccl("subsets", 4); }
TEST(Nccl, ASetUpCanBePolledAndAborted) { run_nccl("nonblocking", 2); }
TEST(Nccl, FailuresHaveTheirCauses) { run_nccl("failures", 2); }
TEST(Nccl, CountsPassAnInt) { EXPECT_THAT(run_nccl("big_count", 2), HasSubstr("reduce_enqueue")); }
TEST(Nccl, AProgramMayStartAndEndMpiItself) { run_nccl("late_mpi", 2); }

TEST(Nccl, RegisteredMemoryIsNotCopied) { run_nccl("registration", 2, "layout=1x2"); }

TEST(Nccl, TheOthersGoOnWithoutAKilledRank) {
  const Outcome job =
      shell(mpirun(3, with_gpuccl() + " --enable-recovery" + nccl_scenario("killed")));
  EXPECT_THAT(job.status, Not(testing::AnyOf(124, 137))) << job.output;
  EXPECT_EQ(occurrences(job.output, " has passed\n"), 2U) << job.output;
}

TEST(Nccl, PythonMayLoadItBeforeMpiOrAfter) {
  if (shell("/usr/bin/python3 -c 'import mpi4py'").status != 0) {
    GTEST_SKIP() << "needs mpi4py";
  }
  const std::string library = "\"$BUILD/lib/gpuccl/nccl/librccl.so.1\"";
  const std::string program = " /usr/bin/python3 \"$SOURCE/test/nccl/loading_test.py\" " + library;
  for (const std::string &preload : {" -x LD_PRELOAD=" + library, std::string()}) {
    const Outcome job = shell(mpirun(2, with_gpuccl().append(preload).append(program)));
    EXPECT_SUCCEEDS(job);
    EXPECT_EQ(occurrences(job.output, "The sum is 3\n"), 2U) << job.output;
  }
}

TEST(Nccl, TheNetworksNamePicksTheTransport) {
  if (!is_built("ucx")) {
    GTEST_SKIP() << "needs UCX";
  }
  EXPECT_THAT(run_nccl("network", 2, "layout=2x1"), ContainsRegex("allgather_enqueue [^\n]*ucx"));
  EXPECT_THAT(run_nccl("network", 2, "layout=2x1 net=ucx", "-x NCCL_NET=Socket"),
              ContainsRegex("allgather_enqueue [^\n]*pml"));
}

TEST(Nccl, AWrongLaunchIsToldTheRightOne) {
  EXPECT_SUCCEEDS(shell(nccl_scenario("no_launcher")));
  const Outcome job = shell(mpirun(2, nccl_scenario("nonblocking")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("mpirun --mca coll gpuccl"));
}

TEST(Nccl, BothLibrariesHaveEveryFunctionOfTheRealOne) {
  const std::string real = "/usr/local/cuda/lib64/libnccl.so.2";
  if (!std::filesystem::exists(real)) {
    GTEST_SKIP() << "needs " << real;
  }
  const auto names_in = [](const std::string &library) {
    return "<(nm -D --defined-only " + library + " | grep -Eo \" p?nccl\\w*\" | sort)";
  };
  for (const std::string own : {"libnccl.so.2", "librccl.so.1"}) {
    const Outcome lacking = shell("bash -c 'comm -23 " + names_in(real) + " " +
                                  names_in("\"$BUILD\"/lib/gpuccl/nccl/" + own) + "'");
    EXPECT_EQ(lacking.output, "") << own;
  }
}

} // namespace
