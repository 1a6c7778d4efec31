// What compilers make: programs built as users build them, and the kernels for AMD.
#include "test/job/job.hpp"

#include <filesystem>

namespace {

TEST(Languages, FortranReducesItsOwnTypesOnTheDevice) {
  if (!std::filesystem::exists(environment("BUILD") + "/bin/fortran-reductions")) {
    GTEST_SKIP() << "needs a Fortran compiler";
  }
  const Outcome job = shell(mpirun(3, with_gpuccl("report=1 layout=1x1 zero_copy=eager") +
                                          " \"$BUILD/bin/fortran-reductions\""));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, " right\n"), 3U * 11) << job.output;
  EXPECT_THAT(job.output, ContainsRegex("allreduce fused [^\n]*zero-copy calls=10 "));
  EXPECT_THAT(job.output, ContainsRegex("allreduce stock [^\n]*staged calls=1 "));
}

TEST(Languages, CBuildsAgainstAnInstallationWithPkgConfig) {
  if (!std::filesystem::exists(environment("BUILD") + "/Makefile")) {
    GTEST_SKIP() << "needs the build tree";
  }
  const std::string root = environment("BUILD") + "/test-logs/installed";
  const Outcome built =
      shell("(root=" + root +
            "; make -C \"$BUILD\" install DESTDIR=$root && "
            "export PKG_CONFIG_PATH=$(dirname $(find $root -name gpuccl.pc)) && "
            "cc -Wall -Werror \"$SOURCE/contrib/examples/average.c\" -o $root/average "
            "$(pkg-config --define-prefix --cflags --libs gpuccl) "
            "-Wl,-rpath-link,$(dirname $(find $root -name mca_coll_gpuccl.so)):$BUILD/lib/gpuccl)");
  ASSERT_EQ(built.status, 0) << built.output;
  // The files are not where they were built for, so the loader needs help.
  const std::string program =
      " -x LD_LIBRARY_PATH=\"$BUILD/lib/openmpi:$LD_LIBRARY_PATH\" " + root + "/average";
  for (const std::string &arguments : {with_gpuccl("report=1"), std::string()}) {
    const Outcome job = shell(mpirun(4, arguments + program));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("The average is 2.5\n"));
    EXPECT_EQ(occurrences(job.output, "gpuccl: allreduce inline"), arguments.empty() ? 0U : 1U);
  }
  const Outcome left = shell("(make -s -C \"$BUILD\" uninstall DESTDIR=" + root +
                             " >/dev/null && find " + root + " ! -type d ! -name average)");
  EXPECT_EQ(left.output, "");
}

void expect_served_as_built(const std::string &probe, const std::string &build) {
  if (shell(probe).status != 0) {
    GTEST_SKIP() << "needs this to work: " << probe;
  }
  const Outcome built = shell("cd \"$SOURCE/test/rigs/plain\" && mkdir -p \"$BUILD/test-logs\" && "
                              "out=\"$BUILD/test-logs/plain\" && " +
                              build);
  ASSERT_EQ(built.status, 0) << built.output;
  const Outcome job =
      shell(mpirun(2, with_gpuccl("report=1 device=cpu") + " \"$BUILD/test-logs/plain\""));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "sum 42\n"), 2U) << job.output;
  EXPECT_THAT(job.output, HasSubstr("gpuccl: allreduce fused device=cpu transports=shm calls=1 "));
}

TEST(NoRelinking, C) { expect_served_as_built("mpicc --version", "mpicc sum.c -o \"$out\""); }
TEST(NoRelinking, Cpp) { expect_served_as_built("mpicxx --version", "mpicxx sum.c -o \"$out\""); }
TEST(NoRelinking, Fortran2008) {
  expect_served_as_built("mpifort --version", "mpifort sum.f90 -o \"$out\"");
}
TEST(NoRelinking, Mpi4py) {
  expect_served_as_built("/usr/bin/python3 -c 'import mpi4py'",
                         R"(sed '1i #!/usr/bin/python3' sum.py >"$out" && chmod +x "$out")");
}

TEST(AmdKernels, HaveTheRightInstructions) {
  if (environment("HIPCC").empty()) {
    GTEST_SKIP() << "needs hipcc";
  }
  const Outcome check = shell(
      R"("$SOURCE/test/rigs/check_isa.py" --hipcc "$HIPCC" "$BUILD/lib/gpuccl/gpuccl_hip.so")");
  EXPECT_SUCCEEDS(check);
}

} // namespace
