// Starts the scenarios of test/mpi, each in the setting that it needs.
#include "test/job/job.hpp"

#include <filesystem>

namespace {

void expect_passes(const std::string &command) {
  const Outcome job = shell(command);
  EXPECT_SUCCEEDS(job);
  if (const size_t skip = job.output.find("Skipped\n"); skip != std::string::npos) {
    GTEST_SKIP() << job.output.substr(skip + 8, job.output.find('\n', skip + 8) - skip - 8);
  }
  EXPECT_THAT(job.output, HasSubstr("[  PASSED  ] 1 test"));
}

void expect_scenario(int ranks, const std::string &name, const std::string &arguments = "") {
  expect_passes(mpirun(ranks, with_gpuccl() + " " + arguments + scenario(name)));
}

TEST(Scenario, GpuChosenLate) { expect_scenario(3, "GpuChosenLate"); }
TEST(Scenario, AllocatedBeforeInit) { expect_scenario(2, "AllocatedBeforeInit --allocate-first"); }
TEST(Scenario, FullGpu) { expect_scenario(2, "FullGpu"); }
TEST(Scenario, ManyCommunicators) { expect_scenario(2, "ManyCommunicators"); }
TEST(Scenario, Threads) { expect_scenario(3, "ThreadsOnTheirOwnCommunicators --threads"); }
TEST(Scenario, DeviceReset) { expect_scenario(2, "DeviceReset"); }
TEST(Scenario, DeviceResetAfterACallOnAStream) {
  expect_scenario(2, "DeviceResetAfterACallOnAStream --threads",
                  "--mca coll_gpuccl_layout 2x1 --mca coll_gpuccl_net pml");
}
TEST(Scenario, FloatingPointTraps) {
  expect_scenario(4, "FloatingPointTraps",
                  "--mca coll_gpuccl_layout 2x2 --mca coll_gpuccl_net pml");
}
TEST(Scenario, BesideAResidentKernel) { expect_scenario(2, "BesideAResidentKernel"); }
TEST(Scenario, BesideTheProgramsCapture) {
  expect_scenario(2, "BesideTheProgramsCapture --threads");
}
TEST(Scenario, FinalizeAtExit) { expect_scenario(2, "GpuChosenLate --finalize-at-exit"); }
TEST(Scenario, WaitingYields) {
  expect_scenario(3, "WaitingYields", "--mca mpi_yield_when_idle 0");
}

std::string growth(const std::string &name) {
  return " \"$BUILD/bin/mpi-tests\" --gtest_filter=GrowthScenario." + name;
}

TEST(Growth, FortyThousandRequestsAcrossNodes) {
  expect_passes(mpirun(2, with_gpuccl("layout=2x1 net=pml") + growth("FortyThousandRequests")));
}

TEST(Growth, TwoThousandCommunicators) {
  for (const std::string parameters : {"", "layout=2x1 net=pml"}) {
    expect_passes(mpirun(2, with_gpuccl(parameters) + growth("TwoThousandCommunicators")));
  }
}

TEST(Growth, EarlyRanks) {
  expect_passes(mpirun(6, with_gpuccl("layout=6x1 net=pml") + growth("EarlyRanks")));
}

TEST(Growth, MoreCallsThanTags) {
  if (shell("(\"$OMPI_INFO\" | grep 'pml: ucx')").status != 0) {
    GTEST_SKIP() << "needs pml ucx";
  }
  expect_passes(mpirun_on_loopback(2, with_gpuccl() +
                                          " --mca pml_ucx_tls any --mca pml_ucx_devices any"
                                          " --mca pml ucx -x UCX_TLS=sm,self" +
                                          growth("MoreCallsThanTags")));
}

TEST(Growth, SpawnedWorkers) {
  expect_passes(mpirun_on_loopback(1, with_gpuccl() + " --mca btl_tcp_if_include lo" +
                                          growth("SpawnedWorkers")));
}

TEST(WholePrograms, RunOnTheCpuDeviceAndWithThreads) {
  for (const std::string &arguments :
       {with_gpuccl("device=cpu"), with_gpuccl() + " -x TEST_SEED=2"}) {
    const Outcome job = shell(mpirun_on_loopback(
        3, arguments + " \"$BUILD/bin/mpi-tests\" --threads --gtest_filter=WholeProgram.*"));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("[  PASSED  ] 3 tests"));
  }
}

// Like ucc and hcoll, adapt has nonblocking calls of its own.
TEST(Scenario, AboveAnotherNonblockingComponent) {
  expect_passes(mpirun(3, with_gpuccl() + " --mca coll_adapt_priority 80 \"$BUILD/bin/mpi-tests\" "
                                          "--gtest_filter=Requests.ThatGoToTheStock*"));
}

TEST(Scenario, OwnHandlesWithGpucclOff) {
  for (const std::string arguments : {"", "--mca coll ^gpuccl"}) {
    expect_passes(mpirun(3, arguments + scenario("OwnHandlesWithGpucclOff")));
  }
}

// Field fault: kernels that wait for each other deadlock where streams do not run together.
TEST(Scenario, OneHardwareQueueAndBlockingLaunches) {
  expect_passes(mpirun(2, with_gpuccl() +
                              " -x CUDA_LAUNCH_BLOCKING=1 -x CUDA_DEVICE_MAX_CONNECTIONS=1"
                              " -x HIP_LAUNCH_BLOCKING=1 -x GPU_MAX_HW_QUEUES=1"
                              " \"$BUILD/bin/mpi-tests\" --gtest_filter=Requests.RunInAnyOrder*"));
}

TEST(Scenario, SplitAndFree) { expect_scenario(8, "SplitAndFree"); }

TEST(Scenario, CollectiveDuringFinalize) {
  const Outcome job = shell(mpirun(3, with_gpuccl() + scenario("CollectiveDuringFinalize")));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "In MPI_Finalize: right"), 3U) << job.output;
}

TEST(Scenario, OneQueryForEachHostBuffer) {
  const std::string stub = environment("CUDA_STUB");
  const bool use_stub = !std::filesystem::exists("/dev/nvidiactl") && std::filesystem::exists(stub);
  expect_scenario(2, "OneQueryForEachHostBuffer", use_stub ? "-x LD_PRELOAD=\"$CUDA_STUB\"" : "");
}

TEST(Scenario, NoBackEnd) {
  if (!std::filesystem::exists(environment("CUDA_STUB"))) {
    GTEST_SKIP() << "needs the CUDA driver's stub";
  }
  const std::string copy = environment("BUILD") + "/test-logs/no-back-end";
  const Outcome job = shell(
      "mkdir -p " + copy + "/bin && cp -a \"$BUILD/lib\" " + copy +
      " && cp \"$BUILD/bin/mpi-tests\" " + copy + "/bin && rm " + copy +
      "/lib/gpuccl/gpuccl_cuda.so && " +
      mpirun(2, with_gpuccl() + " -x LD_PRELOAD=\"$CUDA_STUB\" --mca mca_base_component_path " +
                    copy + "/lib/openmpi:SYSTEM_DEFAULT " + copy +
                    "/bin/mpi-tests --gtest_filter=Scenario.NoBackEnd"));
  std::filesystem::remove_all(copy);
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("built without its cuda back end"));
}

// Field fault: large named segments fill /dev/shm, and stay after a kill.
class SmallSharedMemory : public testing::Test {
protected:
  void SetUp() override {
    if (within("1m", "true").status != 0) {
      GTEST_SKIP() << "needs the right to make a mount namespace";
    }
  }

  static Outcome within(const std::string &size, const std::string &command) {
    return shell("unshare --mount sh -c 'mount -t tmpfs -o size=" + size + " none /dev/shm && " +
                 command + "'");
  }
};

TEST_F(SmallSharedMemory, HoldsEightRanks) {
  const Outcome job =
      within("64m", mpirun(8, with_gpuccl("device=cpu") + bench("-d host -m 3M -i 1 --csv")));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "Pass,fused device=cpu transports=shm\n"), 2U) << job.output;
}

TEST_F(SmallSharedMemory, MayBeFullAndHoldsNothingAfterAKill) {
  const std::string elsewhere = " --mca btl_vader_backing_directory /tmp";
  const Outcome job =
      within("4k", "head -c 4096 /dev/zero >/dev/shm/ballast; " +
                       mpirun(8, with_gpuccl() + elsewhere + scenario("KilledInMidRun")) +
                       "; echo status $? left: $(ls /dev/shm)");
  EXPECT_THAT(job.output, HasSubstr("status 137 left: ballast\n"));
  EXPECT_THAT(job.output, HasSubstr("signal 9"));
  EXPECT_THAT(job.output, Not(HasSubstr("gpuccl warning")));
}

} // namespace
