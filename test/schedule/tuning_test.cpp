#include "plan/algorithms/tuning.hpp"
#include "test/schedule/support.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"
#include "topo/xml.hpp"

#include <thread>

namespace gpuccl::planner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tuned allreduce(size_t least, size_t most, const Choice &choice) {
  return {"0123456789abcdef", gpuccl_allreduce, 8, least, most, choice};
}

class Tuning : public testing::Test {
protected:
  const Choice tree_{&tree_method, Protocol::ll, 2, 21.5, true};
  const Choice ring_{&ring_method, Protocol::ll128, 64, 0.25, true};
  const Tuned pivot_{"0123456789abcdef",
                     gpuccl_alltoall,
                     16,
                     1 << 20,
                     SIZE_MAX,
                     {&pivot_method, Protocol::simple, 12, 480, true}};
  const std::string first_version_ = xml::read_text(fixture("tuning-version-1.json"));
  TemporaryFolder folder_;
};

TEST_F(Tuning, OpensVersion1) {
  for (const std::string &text : {first_version_, "\xEF\xBB\xBF\r\n" + first_version_,
                                  replaced(replaced(first_version_, ": 8,", ": 8.0,"),
                                           "18446744073709551615", "1.8446744073709552e19")}) {
    EXPECT_THAT(read_tuning(folder_.write("t", text)),
                ElementsAre(allreduce(0, 65535, tree_), pivot_));
  }
}

TEST_F(Tuning, ReplacesOnlyTheSizesMeasuredAnew) {
  const std::string file = folder_.write("t", first_version_);
  write_tuning(file, std::array{allreduce(100, 199, ring_)});
  EXPECT_THAT(read_tuning(file), ElementsAre(allreduce(0, 99, tree_), allreduce(200, 65535, tree_),
                                             pivot_, allreduce(100, 199, ring_)));
  EXPECT_THAT(xml::read_text(file), testing::AllOf(HasSubstr("Every release"), HasSubstr("kept")));
  write_tuning(file, std::array{allreduce(0, SIZE_MAX, ring_)});
  EXPECT_THAT(read_tuning(file), ElementsAre(pivot_, allreduce(0, SIZE_MAX, ring_)));
}

TEST_F(Tuning, LosesNothingToWritersAtOnce) {
  const std::string file = folder_.path() + "/t";
  std::vector<std::jthread> writers;
  for (size_t size = 0; size < 16; ++size) {
    writers.emplace_back(
        [&, size] { write_tuning(file, std::array{allreduce(size, size, ring_)}); });
  }
  writers.clear();
  EXPECT_EQ(read_tuning(file).size(), 16);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder_.path())), 1);
}

TEST_F(Tuning, SaysWhatIsWrongAndLeavesTheFile) {
  const std::string deep = std::string(100000, '[') + std::string(100000, ']');
  const std::vector<std::array<std::string, 3>> faults{
      {"\"version\": 1", "\"version\": 2", "t: it has version 2, and this gpuccl reads up to 1"},
      {"version", "v", "t: \"version\" must be a whole number"},
      {"\"ranks\": 8,", "\"ranks\": 8", "t:9: this is not JSON"},
      {"\"pivot", "\"spiral", "t: choice 2: \"algorithm\" must be one of fused, direct, ring"},
      {"\"ll\"", "3", "t: choice 1: \"protocol\" must be a string"},
      {": 12", ": 65", "t: choice 2: \"channels\" must be a whole number from 1 to 64"},
      {": 0,", ": -1,", "t: choice 1: \"min_bytes\" must be"},
      {": 0,", ": 70000,", "t: choice 1: \"max_bytes\" must be a whole number from 70000"},
      {"480", "1e999", "number overflow"},
      {"[", "[7,", "t: choice 1: \"machine\" must be a string"},
      {"alltoall\",\n      \"ranks\": 16,\n      \"min_bytes\": 1048576",
       "allreduce\", \"ranks\": 8, \"min_bytes\": 65535",
       "t: choice 2: its sizes overlap choice 1"},
      {"\"kept\"", deep, "t: values nest more than 64 deep"}};
  for (const auto &[from, to, message] : faults) {
    const std::string text = replaced(first_version_, from, to);
    const std::string file = folder_.write("t", text);
    EXPECT_THAT(error_of<FileError>([&] { read_tuning(file); }), HasSubstr(message));
    EXPECT_THAT(error_of<FileError>([&] { write_tuning(file, {&pivot_, 1}); }), HasSubstr(message));
    EXPECT_EQ(xml::read_text(file), text);
  }
  EXPECT_THAT(error_of<FileError>([&] { write_tuning(folder_.path() + "/no/t", {}); }),
              HasSubstr("no/t: cannot be written"));
}

TEST(MachineFingerprint, TellsMachinesApartButNotTheirChannels) {
  topo::Plan plan = plan_of(Wiring::mesh, 4);
  const Placement placement = Placement::regular(1, 4);
  const std::string usual = machine_fingerprint(plan, placement, "H100");
  // Tuning files hold these, so they may never change.
  EXPECT_EQ(usual, "c310be39b49d2df8");
  EXPECT_NE(machine_fingerprint(plan, placement, "H200"), usual);
  EXPECT_NE(machine_fingerprint(plan, Placement::regular(2, 2), "H100"), usual);
  EXPECT_NE(machine_fingerprint(plan_of(Wiring::circle, 4), placement, "H100"), usual);
  plan.rings.pop_back();
  EXPECT_EQ(machine_fingerprint(plan, placement, "H100"), usual);
}

TEST(MachineFingerprint, PicksTheEntriesForTheseLinksAndRanks) {
  topo::Plan plan = plan_of(Wiring::mesh, 4);
  const Placement placement = Placement::regular(1, 4);
  const Placement across = Placement::regular(2, 2);
  const auto entry = [&](const Placement &where, const char *model, int ranks) {
    return Tuned{machine_fingerprint(plan, where, model), gpuccl_allreduce, ranks, 0, 99, {}};
  };
  std::vector entries{entry(placement, "H100", 4), entry(placement, "H200", 4),
                      entry(placement, "H100", 5), entry(across, "H100", 4)};
  EXPECT_THAT(entries_for(entries, plan, across, "H100"), ElementsAre(entries[3]));
  --plan.nics;
  entries.push_back(entry(placement, "H100", 4));
  EXPECT_THAT(entries_for(entries, plan, placement, "H100"), ElementsAre(entries[4], entries[0]));
  EXPECT_THAT(entries_for(entries, plan, across, "H100"), testing::IsEmpty());
}

void expect_to_fit(const std::string &file, const std::string &released_hash) {
  const topo::Plan plan = topo::plan_node(topo::read_machine(file), false);
  const std::vector<Tuned> entries{{released_hash, gpuccl_allreduce, plan.gpus, 0, 99, {}}};
  EXPECT_EQ(entries_for(entries, plan, Placement::regular(1, plan.gpus), "GPU"), entries) << file;
}

// Release 0.1.0 computed these.
TEST(MachineFingerprint, OfTheFirstReleaseStillFits) {
  expect_to_fit(own_machine("8xh100.xml"), "f5ec693e66adf77f");
  expect_to_fit(own_machine("8xmi300x.xml"), "a6929249cb4871ef");
  expect_to_fit(own_machine("dgx1.xml"), "32a98205f1192e63");
  expect_to_fit(own_machine("hwloc-hive.xml"), "ffb48812fb954325");
}

TEST(MachineFingerprint, OfTheFirstReleaseStillFitsRealMachines) {
  if (!exists(real_data())) {
    GTEST_SKIP() << no_real_data;
  }
  expect_to_fit(real_data() / "azure-azhpc-images/ndv4-topo.xml", "625653ff110139ef");
  expect_to_fit(real_data() / "hwloc/nvidiaDGX2.xml", "05d072722d58b846");
  expect_to_fit(real_data() / "llnl-mpibind/eas-tioga.xml", "985734785f54c963");
  expect_to_fit(real_data() / "llnl-mpibind/g4dnmetal.xml", "1f981afd827f79c6");
  expect_to_fit(real_data() / "rccl/topo/topo_16p1h.xml", "cadafd18a50b9943");
  // It counted a NIC more here.
  expect_to_fit(real_data() / "rccl/topo/topo_4p1h_1.xml", "5ba110a082f31825");
}

} // namespace
} // namespace gpuccl::planner
