// Calls on streams in whole jobs: across nodes, with faults, from Python, and the examples.
#include "test/job/job.hpp"

#include <filesystem>

namespace {

constexpr const char *tests = " \"$BUILD/bin/mpi-tests\" --gtest_filter=";

bool has_nvidia_gpu() { return std::filesystem::exists("/dev/nvidiactl"); }

TEST(StreamJobs, WorkAcrossNodesWithAThread) {
  const Outcome job = shell(
      mpirun_on_loopback(4, with_gpuccl() + tests +
                                "'Streams.*:StreamFailures.*:Graphs.*Outside*:Graphs.MayFork*:"
                                "Property.*StreamsAcross*:Across.GatherAnd*' --threads"));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("OK ] Property.EveryCollectiveOnStreamsAcrossNodes"));
}

TEST(StreamJobs, TakeThePlainCallsPathsAcrossNodes) {
  for (const int ranks : {2, 4}) {
    const Outcome job =
        shell(mpirun_on_loopback(ranks, with_gpuccl() + tests +
                                            "'Forms.*Nodes*:StreamFailures.*AcrossNodes*:"
                                            "Independence.ANonblocking*-*WithinANode' --threads"));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("OK ] Forms.ChooseAlikeAcrossNodes"));
    EXPECT_THAT(job.output, HasSubstr("OK ] Forms.ExchangeLong"));
  }
}

TEST(StreamJobs, CrossNodesAfterAPlainInit) {
  for (const std::string net : {"net=pml", is_built("ucx") ? "net=ucx" : "net=auto"}) {
    const Outcome job = shell(mpirun_on_loopback(
        3, with_gpuccl("layout=2x2 " + net) + " --mca osc ^ucx" + tests + "'FormsScenario.*'"));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("OK ] FormsScenario."));
  }
}

TEST(StreamJobs, ShareADeviceMemoryBudgetWithPlainCalls) {
  for (const std::string layout : {"1x4", "2x2"}) {
    const Outcome job = shell(mpirun_on_loopback(4, with_gpuccl("layout=" + layout) + tests +
                                                        "'IndependenceScenario.*'"));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("OK ] IndependenceScenario."));
  }
}

TEST(StreamJobs, LeavePlainCallsNothingToLoadBehindAWaitingKernel) {
  const Outcome job = shell(mpirun(2, with_gpuccl() + tests + "'BesideAWaitingKernel.*FirstTime'"));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("OK ] BesideAWaitingKernel."));
}

TEST(StreamJobs, StepDownToSharedMemory) {
  for (const std::string fault : {"export", "import", "peer-write"}) {
    const Outcome job = shell(
        mpirun(3, with_gpuccl("fault=" + fault + ":1") + bench("-f enqueued -m 64,3M -i 2 --csv")));
    EXPECT_SUCCEEDS(job);
    EXPECT_EQ(occurrences(job.output, " transports=shm host_us"), 4U) << job.output;
    EXPECT_THAT(job.output, HasSubstr("Calls on streams will be slower, without arena"));
  }
}

TEST(StreamJobs, NeedGpucclToBeOn) {
  const Outcome job = shell(mpirun(2, bench("-f enqueued -m 64")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("need mpirun --mca coll gpuccl"));
}

TEST(StreamJobs, ADeadPeerIsFatalBeforeTheStreamGoesOn) {
  if (!environment("CUDA_MPS_PIPE_DIRECTORY").empty()) {
    GTEST_SKIP()
        << "would leave MPS refusing its next clients, as a process ends with a kernel running";
  }
  const Outcome job =
      shell(mpirun(2, with_gpuccl() + " --enable-recovery" + tests + "StreamScenario.APeerDies"));
  EXPECT_THAT(job.output, ContainsRegex("in allreduce_enqueue, rank 1 on .* is lost"));
  EXPECT_THAT(job.output, Not(HasSubstr("The stream went on")));
}

void expect_example(const std::string &name, const std::string &result) {
  const std::string program = " \"$BUILD/test-logs/" + name + "\"";
  const std::string compiler =
      has_nvidia_gpu() ? "nvcc -x cu -std=c++17 -arch=native" : "cc -Wall -Werror";
  const Outcome built =
      shell("mkdir -p \"$BUILD/test-logs\" && " + compiler + " \"$SOURCE/contrib/examples/" + name +
            ".c\" -o" + program +
            " -I\"$SOURCE/ompi/mca/coll/gpuccl/api\" $(pkg-config --cflags --libs ompi-c) -lm"
            " -L\"$BUILD/lib\" -l:libgpuccl.so.0 -Xlinker -rpath=\"$BUILD/lib\"");
  ASSERT_EQ(built.status, 0) << built.output;
  for (const std::string layout : {"1x3", "2x2"}) {
    const Outcome job = shell(mpirun(3, with_gpuccl("report=1 layout=" + layout).append(program)));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr(result));
    EXPECT_THAT(job.output,
                ContainsRegex(layout == "1x3" ? "_enqueue direct" : "_enqueue [^\n]*pml"));
  }
}

TEST(Examples, Solver) { expect_example("solver", "As a graph: solved"); }
TEST(Examples, Fft) { expect_example("fft", "The spectrum is one peak"); }

class Python : public testing::Test {
protected:
  /// The first interpreter that has those modules, or none.
  static std::string with(const std::string &modules) {
    const std::string probe = " -c 'import " + modules + "'";
    for (const std::string python : {"python3", "/usr/bin/python3"}) {
      if (shell(python + probe).status == 0) {
        return " " + python;
      }
    }
    return "";
  }

  static void expect_module_works(const std::string &library) {
    const std::string python =
        library == "numpy" || has_nvidia_gpu() ? with("mpi4py, " + library) : "";
    if (python.empty()) {
      GTEST_SKIP() << "needs mpi4py and " << library << (library == "numpy" ? "" : ", and a GPU");
    }
    const Outcome job = shell(
        mpirun(3, with_gpuccl() + python + " \"$SOURCE/test/python/module_test.py\" " + library));
    EXPECT_SUCCEEDS(job);
    EXPECT_EQ(occurrences(job.output, "Ran 14 tests"), 3U) << job.output;
  }

  /// Runs a program of PyTorch's through NCCL's interface.
  static void expect_pytorch_runs(const std::string &program) {
    const std::string python = has_nvidia_gpu() ? with("torch") : "";
    if (python.empty()) {
      GTEST_SKIP() << "needs torch, and a GPU";
    }
    const Outcome job = shell(mpirun(2, with_gpuccl("report=1") +
                                            " -x LD_PRELOAD=\"$BUILD/lib/gpuccl/nccl/libnccl.so.2\""
                                            " -x MASTER_ADDR=127.0.0.1 -x MASTER_PORT=29517" +
                                            python + " \"$SOURCE/" + program + "\""));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("gpuccl: allreduce_enqueue direct device=cuda"));
  }
};

TEST_F(Python, WithNumPy) { expect_module_works("numpy"); }
TEST_F(Python, WithCuPy) { expect_module_works("cupy"); }
TEST_F(Python, WithPyTorch) { expect_module_works("torch"); }

TEST_F(Python, TrainingExample) { expect_pytorch_runs("contrib/examples/train.py"); }
TEST_F(Python, PyTorchsOwnBackEnd) { expect_pytorch_runs("test/nccl/pytorch_test.py"); }

} // namespace
