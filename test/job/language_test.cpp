// Programs in C and Fortran, built as users build them.
#include "test/job/job.hpp"

#include <filesystem>

namespace {

TEST(Languages, FortranReducesItsOwnTypesOnTheDevice) {
  if (!std::filesystem::exists(environment("BUILD") + "/bin/fortran-reductions")) {
    GTEST_SKIP() << "needs a Fortran compiler";
  }
  const Outcome job =
      shell(mpirun(3, with_gpuccl("report=1 layout=1x1") + " \"$BUILD/bin/fortran-reductions\""));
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

} // namespace
