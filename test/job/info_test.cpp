// gpuccl-info as the ranks of a job, and the version that each part gives.
#include "test/job/job.hpp"

#include <nlohmann/json.hpp>

namespace {

const std::string info_tool = " \"$BUILD/bin/gpuccl-info\"";

TEST(InfoInAJob, ShowsWhatEachRankGets) {
  const Outcome job = shell(mpirun(4, with_gpuccl("layout=2x2") + info_tool + " --json"));
  EXPECT_SUCCEEDS(job);
  const auto ranks = nlohmann::json::parse(job.output.substr(job.output.find('{')))["ranks"];
  ASSERT_EQ(ranks.size(), 4);
  for (const auto &rank : ranks) {
    EXPECT_THAT(rank["large_path"], ContainsRegex(" channels=[0-9]+ transports="));
    EXPECT_THAT(rank["plan"], ContainsRegex("^machine [0-9a-f]{16} .* nodes 2 "));
  }
}

TEST(InfoInAJob, PrintsOnceAndSaysIfGpucclIsOff) {
  const Outcome on = shell(mpirun(2, with_gpuccl() + info_tool));
  EXPECT_SUCCEEDS(on);
  EXPECT_EQ(occurrences(on.output, "An Allreduce on every rank"), 1);
  const Outcome off = shell(mpirun(2, "--mca coll ^gpuccl" + info_tool));
  EXPECT_SUCCEEDS(off);
  EXPECT_EQ(occurrences(off.output, "Not in this job, where gpuccl is off"), 1);
}

TEST(Version, IsTheSameInTheHeaderAndBothTools) {
  const Outcome header = shell(R"((sed -n 's/^#define GPUCCL_VERSION_[A-Z]* //p' )"
                               R"("$SOURCE/ompi/mca/coll/gpuccl/api/gpuccl.h" | paste -sd.))");
  EXPECT_EQ(shell(info_tool + " --version").output, "gpuccl " + header.output);
  EXPECT_EQ(shell(mpirun(1, "\"$BUILD/bin/gpuccl-bench\" --version")).output,
            "gpuccl " + header.output);
}

} // namespace
