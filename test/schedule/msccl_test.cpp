#include "plan/schedule/msccl_scheduler.hpp"
#include "test/schedule/interpreter.hpp"
#include "test/schedule/support.hpp"
#include "topo/xml.hpp"

#include <regex>
#include <thread>

namespace gpuccl::msccl {
namespace {

using namespace planner;
using testing::HasSubstr;

std::string allreduce() { return xml::read_text(fixture("allreduce-rccl.xml")); }
std::string scatter() { return xml::read_text(fixture("reduce-scatter-tools.xml")); }
std::string bcast() { return xml::read_text(fixture("bcast-both-ways.xml")); }

std::string verdict(const std::string &text) {
  return error_of<FileError>([&] { parse(text, "f"); });
}

uint64_t fingerprint(const std::string &text) {
  const TemporaryFolder folder;
  folder.write("a.xml", text);
  return Scheduler(folder.path()).fingerprint();
}

void expect_right_results(const std::vector<Program> &programs) {
  std::mt19937 random(3);
  for (const Program &program : programs) {
    EXPECT_TRUE(computes_its_collective(program.parts, random)) << program.file;
  }
}

TEST(Msccl, ReadsRcclsDialect) {
  const std::vector<Program> programs = parse(allreduce(), "f");
  ASSERT_EQ(programs.size(), 1);
  const Program &program = programs[0];
  EXPECT_EQ(program.name, "halves");
  EXPECT_EQ(program.protocol, Protocol::ll);
  EXPECT_EQ(std::pair(program.least_bytes, program.most_bytes), std::pair(1024UL, 4096UL));
  EXPECT_EQ(program.shape(), (ScheduleShape{gpuccl_allreduce, 2, 0, true, 2, 2, 1, 1}));
  EXPECT_TRUE(program.proof.same_bits);
  expect_right_results(programs);
}

TEST(Msccl, ReadsTheToolsDialectAndMovesTheResultWhereMpiWantsIt) {
  for (const bool in_place : {true, false}) {
    const std::vector<Program> programs =
        parse(replaced(scatter(), "inplace=\"1", in_place ? "inplace=\"1" : "inplace=\"0"), "f");
    ASSERT_EQ(programs.size(), 1);
    EXPECT_EQ(programs[0].shape().in_place, in_place);
    EXPECT_EQ(programs[0].most_bytes, SIZE_MAX);
    expect_right_results(programs);
  }
}

TEST(Msccl, ProvesEachPlacementThatAFileClaims) {
  const std::vector<Program> programs = parse(bcast(), "f");
  EXPECT_EQ(programs.size(), 2);
  expect_right_results(programs);
  EXPECT_EQ(verdict(replaced(allreduce(), "outofplace=\"0", "outofplace=\"1")),
            "f:8: rank 0, lane 0, step 4: it writes input chunk 1, but the input must stay (out of "
            "place)");
}

TEST(Msccl, IgnoresSpelling) {
  const uint64_t plain = fingerprint(allreduce());
  const auto all = [](const char *from, const char *to) {
    return fingerprint(std::regex_replace(allreduce(), std::regex(from), to));
  };
  EXPECT_EQ(fingerprint("\xEF\xBB\xBF<?xml version=\"1.0\"?>\n" + allreduce()), plain);
  EXPECT_EQ(all("\n", "\r\n"), plain);
  EXPECT_EQ(all("\n", "<!-- <step s=\"9\"/> -->"), plain);
  EXPECT_EQ(all("<(\\w+) (\\w+=\"\\w+\") ([^/>]*)", "<$1 $3 $2"), plain);
  EXPECT_EQ(all("<(\\w+) ", "<$1 colour='red' "), plain);
  EXPECT_NE(all("4096", "4097"), plain);
  EXPECT_NE(all("chan=\"0", "chan=\"1"), plain);
}

TEST(Msccl, NamesTheLineAndTheCause) {
  const std::vector<std::array<const char *, 3>> faults{
      {"ngpus=\"2", "ngpus=\"3", "f:1: ngpus is 3, but there are 2 <gpu>"},
      {"allreduce", "alltoallv", "f:1: <algo> has coll=\"alltoallv\", which is not one of"},
      {"proto=\"LL\"", "", "f:1: <algo> has no proto"},
      {"\"4096", "\"512", "f:1: minBytes is more than maxBytes"},
      {"inplace=\"1", "inplace=\"0", "f:1: it is neither in place nor out of place"},
      {"loop=\"2", "loop=\"9999999", "f:1: <algo> has nchunksperloop=\"9999999\""},
      {"i_chunks=\"2", "i_chunks=\"3", "f:2: i_chunks is more than nchunksperloop"},
      {"s_chunks=\"1", "s_chunks=\"0", "f:5: rank 0, lane 0, step 1: it goes out of bounds"},
      {"gpu id=\"1", "gpu id=\"0", "f:14: <gpu> has the same number as that of line 2"},
      {"s=\"4\"", "s=\"5\"", "f:8: <step> has s=\"5\""},
      {"\"rrcs", "\"rrx", "f:17: <step> has type=\"rrx\""},
      {"\"rrcs", "\"rcs", "f:8: rank 0, lane 0, step 4: output chunk 1 ends up without rank 1's"},
      {"cnt=\"1", "cnt=\"2", "f:4: rank 0, lane 0, step 0: a count of 2 from input chunk 1 is out"},
      {"hasdep=\"1", "hasdep=\"0", "f:11: rank 0, lane 1, step 0: it waits for lane 0, step 1"},
      {"depid=\"1", "depid=\"-1", "f:11: rank 0, lane 1, step 0: a race"},
      {"recv=\"0", "recv=\"-1", "f:4: rank 0, lane 0, step 0: it sends, but no lane receives"},
      {"send=\"-1", "send=\"1", "f:10: rank 0, lane 1: lane 0 has the same send and chan"},
      {"</algo>", "", "the file ends before the <algo> of line 1 is closed"}};
  for (const auto &[from, to, message] : faults) {
    EXPECT_THAT(verdict(replaced(allreduce(), from, to)), HasSubstr(message));
  }
  EXPECT_THAT(verdict("<system/>"), HasSubstr("f:1: an MSCCL schedule begins with <algo>"));
  EXPECT_THAT(verdict(allreduce() + std::string(limits::file_bytes, ' ')), HasSubstr("larger"));
}

TEST(Msccl, SurvivesMutatedFiles) {
  constexpr std::array values{"-1", "0", "1", "2", "3",   "1024", "65536", "99999999999",
                              "",   "i", "o", "s", "rrc", "nop",  "cpy",   "gather"};
  const std::array originals{allreduce(), scatter(), bcast()};
  std::mt19937 random(4);
  std::array<int, 2> verdicts{};
  for (int round = 0; round < 20000; ++round) {
    std::string text = originals.at(round % originals.size());
    for (int changes = 1 + round % 2; changes > 0 && !text.empty(); --changes) {
      const size_t at = random() % text.size();
      const size_t value = text.find("=\"", at) + 2;
      const size_t line = text.rfind('\n', at) + 1;
      switch (value < at + 2 ? 0 : random() % 12) {
      case 0: text.resize(at); break;
      case 1: text[at] = static_cast<char>(random()); break;
      case 2: text.erase(line, text.find('\n', line) - line); break;
      case 3: text.insert(line, text.substr(line, text.find('\n', line) - line)); break;
      default: text.replace(value, text.find('"', value) - value, values.at(random() % 16));
      }
    }
    const std::string result = verdict(text);
    ++verdicts.at(int{result == "no error"});
    if (result == "no error") {
      expect_right_results(parse(text, text));
    } else {
      ASSERT_TRUE(result.starts_with("f:") && std::isdigit(result[2]) != 0) << result;
    }
  }
  EXPECT_THAT(verdicts, testing::Each(testing::Gt(1000)));
}

TEST(Msccl, ProvesThePublishedSchedules) {
  if (!exists(real_data())) {
    GTEST_SKIP() << no_real_data;
  }
  size_t proven = 0;
  for (const char *folder :
       {"rccl/msccl", "azure-msccl-scheduler/ncv4", "azure-msccl-scheduler/ndv5"}) {
    for (const auto &entry : std::filesystem::directory_iterator(real_data() / folder)) {
      EXPECT_NO_THROW(expect_right_results(read(entry.path())));
      ++proven;
    }
  }
  EXPECT_EQ(proven, 12);
}

class MscclScheduler : public testing::Test {
protected:
  /// The name of the program that it picks.
  std::string pick(const Query &query, int ranks) const {
    const Scheduler scheduler(folder_.path());
    const Program *program = scheduler.shortlist(plan_, Placement::regular(1, ranks)).pick(query);
    return program != nullptr ? program->name : "none";
  }

  TemporaryFolder folder_;
  topo::Plan plan_ = plan_of(Wiring::mesh, 4);
};

TEST_F(MscclScheduler, PicksTheFirstThatFitsByFileName) {
  folder_.write("b.xml", replaced(replaced(allreduce(), "halves", "wide"), "4096", "8192"));
  folder_.write("a.xml", allreduce());
  folder_.write("c.xml", replaced(scatter(), "inplace", "maxBytes=\"300\" inplace"));
  folder_.write("README", "not a schedule");
  EXPECT_EQ(pick({gpuccl_allreduce, 1023, 0, true}, 2), "none");
  EXPECT_EQ(pick({gpuccl_allreduce, 1024, 0, true}, 2), "halves");
  EXPECT_EQ(pick({gpuccl_allreduce, 4096, 0, true}, 2), "halves");
  EXPECT_EQ(pick({gpuccl_allreduce, 4097, 0, true}, 2), "wide");
  EXPECT_EQ(pick({gpuccl_allreduce, 2048, 0, false}, 2), "none");
  EXPECT_EQ(pick({gpuccl_allreduce, 2048, 0, true}, 3), "none");
  EXPECT_EQ(pick({gpuccl_reduce_scatter_block, 100, 0, true}, 3), "ring_of_three");
  EXPECT_EQ(pick({gpuccl_reduce_scatter_block, 101, 0, true}, 3), "none");
}

TEST_F(MscclScheduler, MindsTheMachine) {
  folder_.write("a.xml", bcast());
  EXPECT_EQ(pick({gpuccl_bcast, 8, 2}, 3), "none");
  plan_.abilities.whole_lines = true;
  EXPECT_EQ(pick({gpuccl_bcast, 8, 2}, 3), "line");
  EXPECT_EQ(pick({gpuccl_bcast, 8, 1}, 3), "none");
  plan_ = plan_of(Wiring::circle, 4);
  plan_.abilities.whole_lines = true;
  EXPECT_EQ(pick({gpuccl_bcast, 8, 2}, 3), "none");
}

TEST_F(MscclScheduler, UsesOneThatRoundsUnequallyOnlyForExactOperations) {
  std::ostringstream text;
  text << "<algo name='laps' proto='LL' nchunksperloop='1' ngpus='3' coll='allreduce'>";
  for (int rank = 0; rank < 3; ++rank) {
    text << "<gpu id='" << rank << "'><tb id='0' send='" << (rank + 1) % 3 << "' recv='"
         << (rank + 2) % 3 << R"('>
      <step s='0' type='s' srcbuf='i' srcoff='0'/>
      <step s='1' type='rrs' srcbuf='i' srcoff='0'/>
      <step s='2' type='rrc' srcbuf='i' srcoff='0' dstbuf='o' dstoff='0'/></tb></gpu>)";
  }
  folder_.write("a.xml", text.str() + "</algo>");
  EXPECT_EQ(pick({.needs_same_bits = true}, 3), "none");
  EXPECT_EQ(pick({.needs_same_bits = false}, 3), "laps");
}

TEST_F(MscclScheduler, RefusesFaultsAndTooMuch) {
  const auto load = [](const std::string &path, size_t memory) {
    return error_of<FileError>([&] { return Scheduler(path, memory); });
  };
  folder_.write("a.xml", allreduce());
  EXPECT_THAT(load(folder_.path(), 500), HasSubstr("a.xml: with this file"));
  EXPECT_THAT(load(folder_.path() + "/gone", 1 << 20), HasSubstr("gone: cannot be read"));
  folder_.write("b.xml", replaced(allreduce(), "\"rrcs", "\"rcs"));
  EXPECT_THAT(load(folder_.path(), 1 << 20), HasSubstr("b.xml:8: rank 0, lane 0, step 4"));
}

TEST_F(MscclScheduler, AnswersThreadsAlike) {
  folder_.write("a.xml", allreduce());
  const Scheduler scheduler(folder_.path());
  std::vector<std::jthread> threads(4);
  for (std::jthread &thread : threads) {
    thread = std::jthread([&] {
      const Shortlist list = scheduler.shortlist(plan_, Placement::regular(1, 2));
      for (size_t bytes = 1024; bytes <= 4096; ++bytes) {
        EXPECT_EQ(list.pick({gpuccl_allreduce, bytes, 0, true}), scheduler.programs().data());
      }
    });
  }
}

} // namespace
} // namespace gpuccl::msccl
