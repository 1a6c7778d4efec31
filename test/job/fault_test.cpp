// Field fault: a step fails on one rank, which then goes its own way.
#include "test/job/job.hpp"

namespace {

struct Fallback {
  const char *name;
  const char *parameters;
  const char *memory;
  const char *transports;
  const char *message;
};

void PrintTo(const Fallback &fallback, std::ostream *out) { *out << fallback.parameters; }

class OneRankFails : public testing::TestWithParam<Fallback> {};

TEST_P(OneRankFails, AndAllStepDownTogether) {
  const Fallback &fallback = GetParam();
  const Outcome job =
      shell(mpirun(3, with_gpuccl(std::string("zero_copy=eager ") + fallback.parameters) +
                          bench(std::string("-m 2M,3M -i 1 --csv -d ") + fallback.memory)));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, std::string("transports=") + fallback.transports + "\n"), 4U)
      << job.output;
  EXPECT_EQ(occurrences(job.output, "gpuccl warning"), 1U) << job.output;
  EXPECT_THAT(job.output, HasSubstr(fallback.message));
}

// A probe makes one allocation and one export on each rank, and an import of each other rank.
// That is the slab, which the arena is in too.
INSTANTIATE_TEST_SUITE_P(
    Fault, OneRankFails,
    testing::Values(
        Fallback{"CreatingSharedMemory", "fault=segment:0", "device", "staged", "fault: segment"},
        Fallback{"OpeningSharedMemory", "fault=segment:2:1", "device", "staged", "fault: segment"},
        Fallback{"OpeningTheDevice", "fault=device:1", "device", "staged", "fault: device"},
        Fallback{"LoadingKernels", "fault=load:0:1 layout=1x1", "device", "staged", "fault: load"},
        Fallback{"AllocatingForTheProbe", "fault=allocate:1", "device", "shm",
                 "without zero-copy+arena"},
        Fallback{"ExportingInTheProbe", "fault=export:2", "device", "shm", "fault: export"},
        Fallback{"ExportingABuffer", "fault=export:0:2 layout=1x1", "device", "zero-copy",
                 "fault: export"},
        Fallback{"ExportingAnyBuffer", "fault=export:1:1 layout=1x1", "device", "zero-copy+arena",
                 "fault: export"},
        Fallback{"OpeningInTheProbe", "fault=import:1", "device", "shm", "fault: import"},
        Fallback{"OpeningABuffer", "fault=import:0:2 layout=1x3", "device", "arena",
                 "without zero-copy"},
        Fallback{"WritingToPeers", "fault=peer-write:1", "device", "shm", "do not arrive"},
        Fallback{"ReleasingExports", "fault=release:0", "device", "arena", "does not give back"}),
    [](const auto &info) { return info.param.name; });

TEST(Fault, RegisteringTheHostWindowOnOneRankLeavesTheStockComponent) {
  const std::string arguments = "-m 8,3M -i 1 --csv -d ";
  const Outcome job = shell(mpirun(1, with_gpuccl("fault=pin:0") + bench(arguments + "device") +
                                          " : -np 2" + bench(arguments + "host")));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "transports=staged\n"), 4U) << job.output;
  EXPECT_THAT(job.output, HasSubstr("fault: pin"));
}

TEST(Fault, GpusThatWereProbedApartAreProbedTogether) {
  const Outcome job =
      shell(mpirun(2, with_gpuccl("fault=peer-write:1") + scenario("GpusMeetLate")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("do not arrive"));
}

TEST(Fault, ALaunchThatFailsIsAnErrorOnAllRanks) {
  for (const std::string parameters :
       {"fault=launch:0:5 layout=1x1", "fault=launch:1:5 layout=1x3 zero_copy=0"}) {
    const Outcome job = shell(mpirun(3, with_gpuccl(parameters) + scenario("ErrorOnAllRanks")));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("injected fault: launch"));
  }
}

} // namespace
