// Turning gpuccl on, and what it says.
#include "test/job/job.hpp"

#include <filesystem>
#include <fstream>

namespace {

const char *const on_host = "-d host -m 8 -i 3 --csv";

TEST(Component, StaysOutUnlessAskedFor) {
  for (const std::string arguments :
       {"", "--mca coll ^han", "--mca coll_gpuccl_report 1 --mca coll_gpuccl_layout nonsense"}) {
    const Outcome job = shell(mpirun(2, arguments + bench(on_host)));
    EXPECT_SUCCEEDS(job);
    EXPECT_EQ(occurrences(job.output, "Pass,not gpuccl\n"), 2U) << job.output;
    EXPECT_EQ(occurrences(job.output, "\n"), 4U) << job.output;
  }
}

TEST(Component, StartsAloneInAListOrByParameter) {
  for (const std::string arguments :
       {"--mca coll gpuccl", "--mca coll basic,libnbc,gpuccl,self,inter",
        "--mca coll_gpuccl_enable 1", "--mca coll gpuccl --mca coll_han_priority 50"}) {
    const Outcome job = shell(
        mpirun(2, arguments + " --mca coll_gpuccl_zero_copy eager" + bench("-m 8 -i 3 --csv")));
    EXPECT_SUCCEEDS(job);
    EXPECT_EQ(occurrences(job.output, "transports=zero-copy\n"), 2U) << job.output;
    EXPECT_EQ(occurrences(job.output, "\n"), 4U) << job.output;
  }
}

TEST(Component, ShowsItsParametersInOmpiInfo) {
  const Outcome info = shell("\"$OMPI_INFO\" --param coll gpuccl --level 9");
  EXPECT_SUCCEEDS(info);
  for (const std::string name :
       {"enable", "device", "layout", "allreduce_algorithm", "alltoall_algorithm", "report"}) {
    EXPECT_THAT(info.output, HasSubstr("coll_gpuccl_" + name));
  }
}

TEST(Component, ReportsEachCollectiveAndPathOnce) {
  const Outcome job = shell(mpirun(3, with_gpuccl("report=1 layout=1x1 zero_copy=eager") +
                                          bench("-c alltoall,scan -m 1K -i 4")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(
      job.output,
      ContainsRegex(
          "\ngpuccl: alltoall fused device=[a-z]+ transports=zero-copy calls=9 bytes=27648 "));
  EXPECT_THAT(
      job.output,
      ContainsRegex("\ngpuccl: scan fused device=[a-z]+ transports=zero-copy calls=9 bytes=9216 "));
  EXPECT_EQ(occurrences(job.output, "gpuccl: alltoall"), 1U);
}

TEST(Component, RunsHostBuffersInItsKernelsOnTheCpuDevice) {
  const Outcome job =
      shell(mpirun(3, with_gpuccl("device=cpu") + bench("-d host -m 4,5M -i 1 --csv")));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "Pass,fused device=cpu transports=shm\n"), 4U) << job.output;
}

TEST(Component, StopsTheJobOnABadParameter) {
  for (const std::string setting :
       {"device=tpu", "layout=2by4", "allreduce_algorithm=fastest", "report=loud", "enable=perhaps",
        "timeout=2weeks", "timeout=nan"}) {
    const Outcome job = shell(mpirun(2, with_gpuccl(setting) + bench(on_host)));
    const size_t sign = setting.find('=');
    EXPECT_FAILS(job);
    EXPECT_THAT(job.output, HasSubstr("coll_gpuccl_" + setting.substr(0, sign) + " is \"" +
                                      setting.substr(sign + 1) + "\", but must be"));
  }
}

TEST(Component, TakesValuesAsPeopleTypeThem) {
  const Outcome job = shell(
      mpirun(2, with_gpuccl("reproducible=disabled zero_copy=OFF timeout=2m stall_notice=30.5") +
                    " --mca coll_gpuccl_report ' on ' --mca coll_gpuccl_layout '1 x 1'" +
                    bench("-c allreduce -m 1M -i 1")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, ContainsRegex("gpuccl: allreduce fused device=[a-z]+ transports=arena "));
  EXPECT_THAT(job.output, Not(HasSubstr("gpuccl warning")));
}

TEST(Component, WarnsOnceOfEachSettingWithNoEffect) {
  const std::string folder = environment("BUILD") + "/test-logs/no-effect";
  std::filesystem::create_directories(folder);
  std::ofstream(folder + "/tuning.json") << R"({"version": 1, "choices": [{"machine": "elsewhere",
    "collective": "allreduce", "ranks": 2, "min_bytes": 0, "max_bytes": 8192,
    "algorithm": "ring", "protocol": "ll", "channels": 1, "microseconds": 9}]})";
  const Outcome job = shell(mpirun(2, with_gpuccl("layout=1x2 timeuot=5 schedules=" + folder +
                                                  " tuning=" + folder + "/tuning.json") +
                                          bench("-c allreduce -m 4K -i 1")));
  EXPECT_SUCCEEDS(job);
  for (const char *warning :
       {"coll_gpuccl_timeuot is ignored", "coll_gpuccl_schedules has no effect",
        "coll_gpuccl_tuning had no effect"}) {
    EXPECT_EQ(occurrences(job.output, warning), 1U) << job.output;
  }
}

TEST(Component, StopsTheJobIfOneRankHasABadParameter) {
  const Outcome job =
      shell(mpirun(1, with_gpuccl() + bench(on_host) +
                          " : -np 1 env OMPI_MCA_coll_gpuccl_layout=0x0" + bench(on_host)));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("coll_gpuccl_layout is \"0x0\""));
}

// Field fault: a component that only some ranks have.
TEST(Component, StopsTheJobIfOneRankLacksItOrWantsOtherBits) {
  for (const auto &[setting, complaint] : std::map<std::string, std::string>{
           {"coll_gpuccl_enable=0", "is off or not installed on rank 2"},
           {"mca_base_component_path=SYSTEM_DEFAULT OMPI_MCA_coll=^gpuccl",
            "is off or not installed on rank 2"},
           {"coll_gpuccl_reproducible=1", "coll_gpuccl_reproducible differs"}}) {
    const Outcome job = shell(mpirun(2, "--mca coll_gpuccl_enable 1" + bench(on_host) +
                                            " : -np 1 env OMPI_MCA_" + setting + bench(on_host)));
    EXPECT_FAILS(job);
    EXPECT_THAT(job.output, HasSubstr(complaint));
  }
}

TEST(Component, RefusesAnotherOpenMpi) {
  const auto under = [](const std::string &change, const std::string &arguments) {
    return shell(mpirun(
        2, arguments + " -x LD_PRELOAD=\"$BUILD/lib/gpuccl/rig_other_open_mpi.so\" -x RIG_CHANGE=" +
               change + bench(on_host)));
  };
  const Outcome grown = under("struct", with_gpuccl());
  EXPECT_FAILS(grown);
  EXPECT_THAT(grown.output, ContainsRegex("mca_coll_base_module_t has [0-9]+ bytes here"));
  const Outcome newer = under("version", with_gpuccl());
  EXPECT_FAILS(newer);
  EXPECT_THAT(newer.output, HasSubstr("this is Open MPI v4.10.2"));
  const Outcome unasked = under("struct", "");
  EXPECT_SUCCEEDS(unasked);
  EXPECT_THAT(unasked.output, Not(HasSubstr("built for")));
}

TEST(Component, ShowsEachCallAsOneRangeToAProfiler) {
  if (std::filesystem::exists("/dev/nvidiactl")) {
    GTEST_SKIP() << "stands in for rocprof, and this GPU's ranges go to Nsight";
  }
  for (const auto &[form, title] : {std::pair{"blocking", "scatter"},
                                    {"nonblocking", "iscatter"},
                                    {"persistent", "scatter_init"},
                                    {"enqueued", "scatter_enqueue"}}) {
    const Outcome job = shell(mpirun(1, with_gpuccl("report=1") +
                                            " -x LD_PRELOAD=\"$BUILD/lib/gpuccl/rig_roctx.so\"" +
                                            bench(std::string("-c scatter -m 8 -i 2 -f ") + form)));
    const std::string name = std::string("gpuccl: ") + title;
    const size_t ranges = occurrences(job.output, "range <" + name + ">");
    EXPECT_THAT(job.output, ContainsRegex(name + " [^\n]* calls=" + std::to_string(ranges) + " "));
  }
}

TEST(Bench, SweepsSizesTypesAndAlgorithms) {
  const Outcome job = shell(mpirun(
      2, with_gpuccl() + bench("-c allreduce -m 1:4,1K -t int8,float -a fused,direct -i 2 --csv")));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, ",Pass,fused "), 6U) << job.output;
  EXPECT_EQ(occurrences(job.output, ",Pass,direct "), 6U) << job.output;
  EXPECT_THAT(job.output, HasSubstr("\nallreduce,int8,direct,device,2,1024,"));
}

TEST(Bench, TimesATransposeBesideTheEvenAlltoall) {
  const Outcome job = shell(mpirun(2, with_gpuccl() + bench("--transpose 8 -i 2 --csv")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output,
              ContainsRegex("\ntranspose,[a-z_,]+2,2048,.*,Pass,.*\nalltoall,[a-z_,]+2,2048,"));
}

TEST(Bench, RefusesDisplacementsThatAnIntCannotHold) {
  const Outcome job = shell(mpirun(2, with_gpuccl() + bench("-c alltoallw -m 2G")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("a displacement is more than an int"));
}

TEST(Bench, NamesABadOption) {
  for (const auto &[arguments, complaint] :
       std::map<std::string, std::string>{{"-m 12Q", "\"12Q\" is not a size"},
                                          {"-m 8:4", "run backwards"},
                                          {"-t quad", "no type \"quad\""},
                                          {"-o band", "no band for float"},
                                          {"-m 64G", "more than an int"},
                                          {"--time-limit 0", "above 0"},
                                          {"--peer nccl --tune file", "does not tune"},
                                          {"--colour", "colour"}}) {
    const Outcome job = shell(bench(arguments));
    EXPECT_EQ(job.status, 2);
    EXPECT_THAT(job.output, HasSubstr(complaint));
  }
}

} // namespace
