// Ranks in namespaces of their own, as Apptainer starts them.
#include "test/job/job.hpp"

namespace {

class Containers : public testing::TestWithParam<const char *> {
protected:
  void SetUp() override {
    if (const Outcome trial = shell(unshare_ + " true"); trial.status != 0) {
      GTEST_SKIP() << "needs user namespaces: " << trial.output;
    }
  }

  [[nodiscard]] Outcome run(int ranks, const std::string &parameters,
                            const std::string &program) const {
    // Open MPI's own shared memory crashes where two ranks have the same pid.
    const char *by_tcp = " --mca btl self,tcp --mca btl_tcp_if_include lo";
    return shell(mpirun(ranks, with_gpuccl(parameters) + by_tcp + unshare_ + program));
  }

  /// CUDA takes a handle from an equal pid for the process's own, and refuses it.
  [[nodiscard]] bool may_refuse_mappings(const Outcome &job) const {
    return unshare_.find("--pid") != std::string::npos &&
           job.output.find("IpcOpenMemHandle failed") != std::string::npos;
  }

private:
  std::string unshare_ = std::string(" unshare --user --map-current-user ") + GetParam();
};

// In the second, every rank's pid is 1.
INSTANTIATE_TEST_SUITE_P(EachRank, Containers,
                         testing::Values("", "--pid --fork --kill-child --mount-proc"),
                         [](const auto &info) { return info.index == 0 ? "User" : "UserAndPid"; });

TEST_P(Containers, KeepTheKernels) {
  for (const std::string form : {"blocking", "enqueued"}) {
    const Outcome job = run(3, "layout=1x3 report=1", bench("-c allreduce -m 64K -i 1 -f " + form));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, Not(HasSubstr("staged")));
    const std::string transport = may_refuse_mappings(job) ? "shm" : "arena";
    EXPECT_THAT(job.output,
                ContainsRegex("gpuccl: allreduce(_enqueue)? direct [^\n]*transports=" + transport));
  }
}

TEST_P(Containers, TellTheirPeersMappingsApart) {
  const Outcome job = run(2, "",
                          " \"$BUILD/bin/mpi-tests\" --gtest_filter=Mapping.OfRegisteredMemory*:"
                          "Streams.ShownMemory*:Messages.EachMemoryTakesItsPath");
  if (may_refuse_mappings(job)) {
    GTEST_SKIP() << "needs a runtime that maps memory between equal pids";
  }
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("[  PASSED  ] 3 tests"));
}

} // namespace
