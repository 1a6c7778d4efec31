// Runs gpuccl-info as a user would.
#include "test/job/job.hpp"
#include "test/topo/support.hpp"

#include <nlohmann/json.hpp>

namespace {

using Json = nlohmann::json;

Outcome run_info(const std::string &arguments) { return shell("'" GPUCCL_INFO "' " + arguments); }

std::string on(const std::string &name) { return "--topology '" + fixture_path(name) + "' "; }

Json json_of(const std::string &arguments) {
  const Outcome outcome = run_info(arguments + " --json");
  EXPECT_SUCCEEDS(outcome);
  return Json::parse(outcome.output);
}

Json largest(const Json &report, const std::string &collective) {
  Json last;
  for (const Json &choice : report["choices"]) {
    last = choice["collective"] == collective ? choice : last;
  }
  return last;
}

TEST(Info, DescribesThisMachine) {
  const Outcome outcome = run_info("");
  EXPECT_SUCCEEDS(outcome);
  EXPECT_THAT(outcome.output, ContainsRegex("cpu +usable"));
  EXPECT_THAT(outcome.output, HasSubstr("What would slow gpuccl down"));
  EXPECT_EQ(json_of("")["back_ends"].size(), 3);
  EXPECT_THAT(shell("HIP_LAUNCH_BLOCKING=1 '" GPUCCL_INFO "'").output,
              HasSubstr("HIP_LAUNCH_BLOCKING is set"));
}

TEST(Info, SaysFirstWhetherItWorksHere) {
  const std::string path = "OMPI_MCA_mca_base_component_path=";
  const std::string built = std::filesystem::path(GPUCCL_INFO).parent_path() / "../lib/openmpi";
  const Outcome found = shell(path + "'" + built + "' '" GPUCCL_INFO "'");
  EXPECT_THAT(
      found.output,
      ContainsRegex(
          "^gpuccl [0-9.]+\n\nWill it work here\\? (Yes|Only on host)[^\n]*\n +MPI +Open MPI v"));
  EXPECT_THAT(shell(path + "/none '" GPUCCL_INFO "'").output,
              HasSubstr("No: Open MPI does not find the component"));
}

TEST(Info, PredictsOnRequest) {
  const std::string here = "HWLOC_XMLFILE='" + fixture_path("hwloc-hive") + "' '" GPUCCL_INFO "'";
  EXPECT_THAT(shell(here).output, Not(HasSubstr("predicted times")));
  EXPECT_THAT(shell(here + " --predict").output, HasSubstr("predicted times"));
}

TEST(Info, PrintsRingsTreesNicsAndChoices) {
  const Outcome outcome = run_info(on("dgx1") + "--nodes 4 --rank 9");
  EXPECT_SUCCEEDS(outcome);
  for (const char *line :
       {"4 nodes of 8 GPUs and 4 NICs", "Rings: 4 of 12.0 GB/s", "mlx5_0( > [0-7]){8} > mlx5_0",
        "mlx5_3( - [0-7]){8}", "Rank 9, on node 1", "parent 3, children 0 and 2",
        "allreduce +1 GiB +(ring|tree) +simple", "alltoall +8 B"}) {
    EXPECT_THAT(outcome.output, ContainsRegex(line));
  }
}

TEST(Info, ListsRingsByTheMachinesNumbersWithinItsLinks) {
  const Json report = json_of(on("dgx1") + "--gpus 7,4,6,5");
  EXPECT_EQ(json_of(on("dgx1") + "--gpus '0-2, 6'")["gpus"], 4);
  EXPECT_EQ(report["gpus"], 4);
  std::map<std::pair<int, int>, double> spare;
  for (const Json &link : report["links"]) {
    spare[{link["from"], link["to"]}] = spare[{link["to"], link["from"]}] = link["capacity"];
  }
  ASSERT_GE(report["rings"].size(), 4);
  for (const std::vector<int> ring : report["rings"]) {
    EXPECT_THAT(ring, testing::UnorderedElementsAre(4, 5, 6, 7));
    for (size_t hop = 0; hop < ring.size(); ++hop) {
      double &left = spare[{ring[hop], ring[(hop + 1) % ring.size()]}];
      EXPECT_GE(left -= report["ring_bandwidth"].get<double>(), -1e-6);
    }
  }
}

TEST(Info, PredictsThePublishedRingBandwidths) {
  for (const auto &[name, published] : {std::pair{"8xmi300x", 315.0}, {"8xh100", 370.0}}) {
    const Json report = json_of(on(name));
    const double ring_us = report["rank"]["allreduce"]["microseconds"];
    EXPECT_EQ(report["rank"]["allreduce"]["algorithm"], "ring");
    EXPECT_NEAR(1.75 * (1 << 30) / ring_us / 1000, published, 0.15 * published);
    EXPECT_NEAR(largest(report, "allreduce")["bus_bandwidth"], published, 0.15 * published);
    EXPECT_EQ(largest(report, "alltoall")["algorithm"], "direct");
  }
}

TEST(Info, PicksPivotOnARealPartialMesh) {
  NEEDS_REAL_DATA();
  const Json report = json_of("--topology '" + real_data().string() + "/rccl/topo/topo_16p1h.xml'");
  EXPECT_EQ(largest(report, "alltoall")["algorithm"], "pivot");
}

TEST(Info, PlansOneRankOfManyNodes) {
  const Json rank = json_of(on("8xmi300x") + "--nodes 16384 --rank 131071")["rank"];
  EXPECT_EQ(rank["node"], 16383);
  EXPECT_GT(rank["allreduce"]["steps"], 0);
}

TEST(Info, EscapesNamesInPicturesAndJson) {
  const Scratch scratch;
  const std::string text =
      replaced(xml::read_text(fixture_path("dgx1")), "mlx5_0", "&lt;&amp;&quot;\\");
  const std::string file = scratch.write("odd.xml", replaced(text, "mlx5_1", "aéééééééé"));
  const std::string picture = scratch.path + "/odd.svg";
  EXPECT_EQ(json_of("-n 2 --topology " + file + " --svg " + picture)["nics"][0]["name"], "<&\"\\");
  std::vector<std::string> labels;
  for (const xml::Element &element : xml::read(picture).children) {
    labels.push_back(element.content);
  }
  EXPECT_THAT(labels, testing::IsSupersetOf({"<&\"\\", "aééé…", "GPU 7", "ring 3", "chain 0"}));
}

TEST(Info, VerifiesSchedulesAndNamesTheFault) {
  const auto gpu = [](const std::string &id, const std::string &peer) {
    const std::string rest = R"(" cnt="1" depid="-1" deps="-1" hasdep="0"/>)";
    return "<gpu id=\"" + id + R"(" i_chunks="0" o_chunks="2" s_chunks="0"><tb id="0" send=")" +
           peer + "\" recv=\"" + peer + R"(" chan="0">)" +
           R"(<step s="0" type="s" srcbuf="o" dstbuf="o" srcoff=")" + id + "\" dstoff=\"" + id +
           rest + R"(<step s="1" type="r" srcbuf="o" dstbuf="o" srcoff=")" + peer + "\" dstoff=\"" +
           peer + rest + "</tb></gpu>\n";
  };
  const std::string head = R"(<algo name="swap" proto="Simple" nchannels="1" nchunksperloop="2"
    ngpus="2" coll="allgather" inplace="1">)";
  const Scratch scratch;
  const std::string good =
      scratch.write("good.xml", head + gpu("0", "1") + gpu("1", "0") + "</algo>");
  EXPECT_THAT(run_info("--verify " + good).output, HasSubstr("a correct allgather of 2 ranks"));
  EXPECT_EQ(json_of("--verify " + good)["programs"][0]["name"], "swap");

  const std::string wrong = replaced(gpu("1", "0"), R"(dstoff="0")", R"(dstoff="2")");
  const Outcome bad =
      run_info("--verify " + scratch.write("bad.xml", head + gpu("0", "1") + wrong + "</algo>"));
  EXPECT_FAILS(bad);
  EXPECT_THAT(bad.output, ContainsRegex("bad.xml:3: rank 1, lane 0, step 1"));
}

TEST(Info, ExplainsMistakes) {
  for (const auto &[arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"--topology /none.xml", "/none.xml: cannot be read: No such file"},
           {"--topology ''", "--topology takes one file"},
           {on("dgx1") + "--nodes 0", "--nodes must be from 1 to"},
           {on("dgx1") + "--rank 8", "--rank must be from 0 to 7"},
           {on("dgx1") + "--gpus 1,8", "8 GPUs, each named once"},
           {on("dgx1") + "--gpus 3-1", "ranges such as 0-3,6"},
           {on("dgx1") + "--svg /none/a.svg", "/none/a.svg: cannot be written"},
           {on("dgx1") + "--verify a.xml", "--verify goes with no option"},
           {"dgx1.xml", "is not an option"}}) {
    const Outcome outcome = run_info(arguments);
    EXPECT_FAILS(outcome);
    EXPECT_THAT(outcome.output, HasSubstr(message));
  }
}

} // namespace
