// What a job says of its own speed.
#include "test/job/job.hpp"

#include <filesystem>
#include <regex>

namespace {

struct ReportLine {
  std::string call;
  int calls, ranks;
  double time, skew;
  int quickest;
};

std::vector<ReportLine> report_in(const std::string &output) {
  const std::regex pattern("gpuccl: (\\w+) .* calls=(\\d+) bytes=\\d+ ranks=(\\d+) time=(\\S+) "
                           "skew=(\\S+) quickest=(\\d+)\n");
  std::vector<ReportLine> lines;
  for (std::sregex_iterator next(output.begin(), output.end(), pattern), end; next != end; ++next) {
    const std::smatch &found = *next;
    lines.push_back({found[1], std::stoi(found[2]), std::stoi(found[3]), std::stod(found[4]),
                     std::stod(found[5]), std::stoi(found[6])});
  }
  return lines;
}

std::string report_scenario(const std::string &name) {
  return " \"$BUILD/bin/mpi-tests\" --gtest_filter=ReportScenario." + name;
}

void expect_late_rank_shows(const Outcome &job) {
  SCOPED_TRACE(job.output);
  EXPECT_EQ(job.status, 0);
  const std::vector<ReportLine> lines = report_in(job.output);
  EXPECT_TRUE(std::ranges::is_sorted(lines, std::greater(), &ReportLine::time));
  std::map<std::string, ReportLine> calls;
  for (const ReportLine &line : lines) {
    calls.emplace(line.call, line);
  }
  using testing::Key;
  ASSERT_THAT(calls,
              testing::UnorderedElementsAre(Key("scan"), Key("allreduce_enqueue"), Key("bcast"),
                                            Key("send_enqueue"), Key("recv_enqueue")));
  EXPECT_EQ(calls["bcast"].ranks, 2);
  EXPECT_EQ(calls["allreduce_enqueue"].calls, 3);
  for (const ReportLine &line : {calls["scan"], calls["allreduce_enqueue"]}) {
    EXPECT_EQ(line.ranks, 3);
    EXPECT_EQ(line.quickest, 1);
    EXPECT_GT(line.skew, 0.2);
    EXPECT_GE(line.time, line.skew);
  }
  EXPECT_THAT(job.output, Not(HasSubstr("covers only")));
}

TEST(Report, CoversAllRanksAndNamesTheLateOne) {
  expect_late_rank_shows(
      shell(mpirun(3, with_gpuccl("report=1") + report_scenario("RankOneIsLate"))));
}

TEST(Report, IsRankZerosToAskFor) {
  const std::string program = report_scenario("RankOneIsLate");
  const std::string asking = " env OMPI_MCA_coll_gpuccl_report=1" + program;
  expect_late_rank_shows(shell(mpirun(1, with_gpuccl() + asking + " : -np 2" + program)));
  const Outcome job = shell(mpirun(1, with_gpuccl() + program + " : -np 2" + asking));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(report_in(job.output), testing::IsEmpty());
}

TEST(Report, HearsOfARankThatEndsMuchLater) {
  for (const std::string late : {"0", "1"}) {
    const Outcome job = shell(mpirun(2, with_gpuccl("report=1") + " -x TEST_LAST_TO_END=" + late +
                                            report_scenario("OneRankEndsLate")));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, ContainsRegex("gpuccl: allreduce [^\n]* ranks=2 "));
  }
}

TEST(SlowPaths, AreToldOnceWithTheCure) {
  if (!std::filesystem::exists("/dev/nvidiactl")) {
    GTEST_SKIP() << "needs an NVIDIA GPU";
  }
  for (const std::string name : {"RankOneIsLate", "ManyCallsOnUnmappedBuffers"}) {
    const Outcome job = shell(mpirun(3, with_gpuccl() + report_scenario(name)));
    EXPECT_SUCCEEDS(job);
    const bool has_mps = shell("echo get_server_list | nvidia-cuda-mps-control").status == 0;
    EXPECT_EQ(occurrences(job.output, "Start nvidia-cuda-mps-control -d"), has_mps ? 0U : 1U)
        << job.output;
  }
}

} // namespace
