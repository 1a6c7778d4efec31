// Topology files, MSCCL schedules and tuning files in whole jobs.
#include "test/job/job.hpp"
#include "test/public_data.hpp"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace {

namespace fs = std::filesystem;

fs::path in_source(const std::string &path) { return fs::path(environment("SOURCE")) / path; }

fs::path empty_folder(const std::string &name) {
  fs::path folder = fs::path(environment("BUILD")) / "test-logs" / name;
  fs::remove_all(folder);
  fs::create_directories(folder);
  return folder;
}

Outcome run(int ranks, const std::string &parameters, const std::string &options) {
  Outcome job = shell(mpirun(ranks, with_gpuccl(parameters) + bench("-i 1 --csv " + options)));
  EXPECT_SUCCEEDS(job);
  return job;
}

TEST(Planning, ASwitchGetsDirectAndACubeMeshGetsRings) {
  const std::string machines = "layout=1x8 topology=" + in_source("test/topo/machines/").string();
  const char *large = "-c allreduce -m 8M";
  EXPECT_THAT(run(8, machines + "8xh100.xml", large).output, HasSubstr("Pass,direct "));
  EXPECT_THAT(run(8, machines + "dgx1.xml", large).output,
              ContainsRegex("Pass,ring .*transports=arena\n"));
}

TEST(Planning, ALargeAlltoallOnAPartialMeshPivots) {
  const fs::path machine = real_data() / "rccl/topo/topo_16p1h.xml";
  if (!fs::exists(machine)) {
    GTEST_SKIP() << "needs " << machine;
  }
  EXPECT_THAT(
      run(16, "device=cpu layout=1x16 topology=" + machine.string(), "-c alltoall -m 2M").output,
      HasSubstr("Pass,pivot "));
}

TEST(Planning, RingsGoRoundAPairOfGpusThatDropsWrites) {
  const Outcome job = run(4, "layout=1x4 fault=peer-write:0:2", "-c allreduce,alltoallv -m 4M");
  EXPECT_THAT(job.output, ContainsRegex("\nallreduce,[^\n]*Pass,ring [^\n]*transports=arena\n"));
  EXPECT_THAT(job.output, ContainsRegex("\nalltoallv,[^\n]*Pass,direct [^\n]*transports=shm\n"));
  EXPECT_THAT(job.output, HasSubstr("writes to the GPU memory of rank 3 do not arrive"));
}

std::string bridged_pairs(const std::string &layout) {
  return "layout=" + layout +
         " topology=" + in_source("test/job/machines/bridged-pairs.xml").string();
}

TEST(Planning, BridgedPairsKeepTheirLinksAndMeetInHostMemory) {
  for (const std::string form : {"blocking", "enqueued"}) {
    const Outcome job = run(4, bridged_pairs("1x4"), "-c allreduce,alltoall -m 64,1M -f " + form);
    EXPECT_EQ(occurrences(job.output, " transports=arena+shm"), 4U) << job.output;
    EXPECT_THAT(job.output, Not(HasSubstr("slower")));
  }
  EXPECT_THAT(run(4, bridged_pairs("1x4") + " peer_level=sockets", "-c allreduce -m 1M").output,
              HasSubstr(" transports=arena\n"));
  EXPECT_THAT(run(8, bridged_pairs("2x4"), "-c alltoall -m 256K -a pairwise").output,
              HasSubstr(" transports=arena+shm+"));
}

TEST(Planning, BuffersAreNotReadOverPcieUnlessTheUserSaysSo) {
  const std::string direct =
      bridged_pairs("1x4") + " peer_level=sockets allreduce_algorithm=direct";
  const char *persistent = "-c allreduce -m 1M -f persistent";
  EXPECT_THAT(run(4, direct, persistent).output, HasSubstr(" transports=arena\n"));
  EXPECT_THAT(run(4, direct + " zero_copy=1", persistent).output,
              HasSubstr(" transports=zero-copy\n"));
}

TEST(Planning, AScatterOnACubeMeshFillsAllTheRootsLinks) {
  const std::string machine = in_source("test/topo/machines/dgx1.xml");
  EXPECT_THAT(run(8, "layout=1x8 topology=" + machine, "-c scatter -m 4M").output,
              ContainsRegex("Pass,forest .*transports=arena\n"));
}

TEST(Planning, SchedulesUseHostMemoryWhereGpusCannotMapEachOther) {
  for (const std::string copied : {"0", "1"}) {
    const Outcome job =
        run(3, "layout=1x3 fault=import:1 allreduce_algorithm=ring copy_engine=" + copied,
            "-c allreduce -m 8,3M");
    EXPECT_EQ(occurrences(job.output, "Pass,ring "), 2U) << job.output;
    EXPECT_EQ(occurrences(job.output, copied == "1" ? "=shm+copy-engine\n" : "=shm\n"), 2U)
        << job.output;
  }
}

TEST(Planning, KernelsThatDoNotLoadOnOneRankLeaveTheStockComponent) {
  const Outcome job =
      run(3, "layout=1x3 fault=load:2:1 allreduce_algorithm=ring", "-c allreduce -m 8");
  EXPECT_THAT(job.output, HasSubstr("without schedules: injected fault: load"));
  EXPECT_THAT(job.output, HasSubstr("Pass,stock "));
}

TEST(Planning, HostBuffersRunSchedulesOnTheCpuDevice) {
  const Outcome job =
      run(3, "device=cpu report=1 allreduce_algorithm=tree", "-c allreduce -m 1M -d host");
  EXPECT_THAT(job.output, HasSubstr("gpuccl: allreduce tree device=cpu protocol="));
}

TEST(Planning, AnMscclScheduleRunsWhereItFits) {
  const fs::path folder = empty_folder("schedules");
  fs::copy(in_source("test/schedule/fixtures/allreduce-rccl.xml"), folder);
  const std::string parameters = "report=1 schedules=" + folder.string();
  const Outcome job = run(2, parameters, "-c allreduce,bcast -m 4K --in-place");
  EXPECT_THAT(job.output, HasSubstr("gpuccl: allreduce msccl "));
  EXPECT_THAT(job.output, Not(HasSubstr("gpuccl: bcast msccl")));
  EXPECT_THAT(run(3, parameters, "-c allreduce -m 4K --in-place").output, Not(HasSubstr("msccl")));
}

TEST(Planning, ABadFileStopsTheJobAndIsNamed) {
  const fs::path file = empty_folder("bad") / "cut.xml";
  std::ofstream(file) << "<system version=\"1\">\n<cpu";
  for (const std::string &setting : {"topology=" + file.string(), "tuning=" + file.string(),
                                     "schedules=" + file.parent_path().string()}) {
    const Outcome job = shell(mpirun(2, with_gpuccl(setting) + bench("-m 8")));
    EXPECT_FAILS(job);
    EXPECT_THAT(job.output, ContainsRegex("coll_gpuccl_[a-z]+: [^\n]*cut.xml:[12]: "));
  }
}

TEST(Planning, RanksWithOtherSchedulesGetAnError) {
  const Outcome job = shell(
      mpirun(1, with_gpuccl() + bench("-m 8") + " : -np 1 env OMPI_MCA_coll_gpuccl_schedules=" +
                    in_source("test/schedule/fixtures").string() + bench("-m 8")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("coll_gpuccl_schedules differs between ranks 0 and 1"));
}

TEST(Planning, RanksWithOtherTopologiesSettleOnOnePlan) {
  const auto on = [](const std::string &machine) {
    return " env OMPI_MCA_coll_gpuccl_topology=" +
           in_source("test/topo/machines/" + machine).string() +
           bench("-c allreduce -m 1M -i 1 --csv");
  };
  const Outcome job = shell(mpirun(4, with_gpuccl("layout=1x8 allreduce_algorithm=ring") +
                                          on("dgx1.xml") + " : -np 4" + on("8xh100.xml")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("Pass,ring "));
}

TEST(Planning, ATuningFileOverridesTheModelAtItsSizes) {
  const fs::path file = empty_folder("tuning") / "tuned.json";
  const Outcome tuning = run(2, "layout=1x2", "-c allreduce -m 1K --tune " + file.string());
  EXPECT_THAT(tuning.output, HasSubstr("allreduce 512 to 2048 bytes: "));

  // Whatever was quickest, this choice is one that the model would not make.
  auto tuned = nlohmann::json::parse(std::ifstream(file));
  tuned["choices"][0].update({{"algorithm", "tree"}, {"protocol", "ll"}, {"channels", 3}});
  std::ofstream(file) << tuned;
  const Outcome job = run(2, "layout=1x2 tuning=" + file.string(), "-c allreduce -m 600,4K");
  EXPECT_THAT(job.output, ContainsRegex(",600,[^\n]*Pass,tree [^\n]*protocol=ll channels=3 "));
  EXPECT_THAT(job.output, ContainsRegex(",4096,[^\n]*Pass,direct "));
  EXPECT_THAT(job.output, Not(HasSubstr("had no effect")));

  // The warning gives the hash with which the choices can be carried over.
  const std::string machine = tuned["choices"][0]["machine"];
  tuned["choices"][0]["machine"] = "misread";
  std::ofstream(file) << tuned;
  const Outcome other = run(2, "layout=1x2 tuning=" + file.string(), "-c allreduce -m 600");
  EXPECT_THAT(other.output, HasSubstr("than this one, which is " + machine));
  EXPECT_THAT(other.output, ContainsRegex(",600,[^\n]*Pass,direct "));
}

TEST(Planning, FollowsATuningFileOfTheFirstRelease) {
  const fs::path file = empty_folder("released-tuning") / "tuned.json";
  // Release 0.1.0 wrote this hash for the same job.
  std::ofstream(file) << R"({"version": 1, "choices": [{"machine": "1e21c18b2b7bf228",
    "collective": "allreduce", "ranks": 2, "min_bytes": 512, "max_bytes": 2048,
    "algorithm": "tree", "protocol": "ll", "channels": 3, "microseconds": 13.5}]})";
  const Outcome job =
      run(2, "device=cpu layout=1x2 tuning=" + file.string(), "-c allreduce -m 600");
  EXPECT_THAT(job.output, ContainsRegex(",600,[^\n]*Pass,tree [^\n]*protocol=ll channels=3 "));
}

TEST(Planning, AJobAcrossNodesTakesWhatGpucclInfoPrints) {
  for (const std::string name : {"8xh100.xml", "dgx1.xml"}) {
    const std::string machine = in_source("test/topo/machines/" + name);
    const Outcome info =
        shell("\"$BUILD/bin/gpuccl-info\" --json --nodes 2 --gpus 0,1,2 --topology " + machine);
    const Outcome job = run(6, "layout=2x3 topology=" + machine,
                            "-c allreduce,allgather,alltoall,bcast,reduce_scatter_block -m "
                            "64,32K,2M --time-limit 0.01");
    size_t compared = 0;
    const auto printed = nlohmann::json::parse(info.output);
    for (const auto &choice : printed["choices"]) {
      const std::string row = "\n" + choice["collective"].get<std::string>() + ",[^\n]*," +
                              choice["bytes"].dump() + ",[^\n]*Pass,";
      if (testing::Value(job.output, ContainsRegex(row))) {
        EXPECT_THAT(job.output,
                    ContainsRegex(row + choice["algorithm"].get<std::string>() +
                                  " [^\n]*channels=" + choice["channels"].dump() + " "));
        ++compared;
      }
    }
    EXPECT_EQ(compared, 15U);
  }
}

TEST(Planning, TheBenchmarkAllowsASchedulesRounding) {
  for (const std::string op : {"sum", "avg"}) {
    const Outcome job =
        run(4, "layout=2x2", "-c allreduce -t bfloat16,float8_e4m3 -m 64,1M -o " + op);
    EXPECT_EQ(occurrences(job.output, "protocol="), 4U) << job.output;
  }
}

TEST(Planning, TheUsersFilesDecideCallsAcrossNodesInEveryForm) {
  const fs::path folder = empty_folder("across");
  const fs::path file = folder / "tuned.json";
  const std::string nodes =
      "layout=2x1 topology=" + in_source("test/topo/machines/8xh100.xml").string();
  run(2, nodes, "-c allreduce -m 1K,512K --tune " + file.string());
  auto tuned = nlohmann::json::parse(std::ifstream(file));
  // The second range begins among the small calls, which have a machine of their own.
  ASSERT_EQ(tuned["choices"].size(), 3U);
  EXPECT_EQ(tuned["choices"][1]["machine"], tuned["choices"][0]["machine"]);
  EXPECT_EQ(tuned["choices"][1]["max_bytes"], 32767);
  EXPECT_EQ(tuned["choices"][2]["min_bytes"], 32768);
  tuned["choices"][0].update({{"algorithm", "ring"}, {"channels", 5}, {"max_bytes", 2048}});
  tuned["choices"][2].update({{"algorithm", "tree"}, {"channels", 3}, {"max_bytes", 2 << 20}});
  std::ofstream(file) << tuned;
  std::ostringstream text;
  text << std::ifstream(in_source("test/schedule/fixtures/allreduce-rccl.xml")).rdbuf();
  std::string schedule = text.str();
  std::ofstream(folder / "halves.xml") << schedule.replace(schedule.find("4096"), 4, "1048576");

  for (const std::string form : {"blocking", "persistent", "enqueued"}) {
    const Outcome job = run(2, nodes + " tuning=" + file.string() + " schedules=" + folder.string(),
                            "-c allreduce -m 600,4K,1M,2M,3M --in-place -f " + form);
    EXPECT_THAT(job.output, ContainsRegex(",600,[^\n]*Pass,ring [^\n]*channels=5 "));
    EXPECT_THAT(job.output, ContainsRegex(",4096,[^\n]*Pass,msccl "));
    EXPECT_THAT(job.output, ContainsRegex(",1048576,[^\n]*Pass,msccl "));
    EXPECT_THAT(job.output, ContainsRegex(",2097152,[^\n]*Pass,tree [^\n]*channels=3 "));
    EXPECT_THAT(job.output, Not(ContainsRegex(",3145728,[^\n]*channels=3 ")));
  }
}

} // namespace
