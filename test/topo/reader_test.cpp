#include "test/topo/support.hpp"

#include <random>
#include <regex>

namespace {

std::string text_of(const std::string &name) { return xml::read_text(fixture_path(name)); }

std::string error_of(const std::string &text) {
  try {
    parse_machine(text, "t.xml");
  } catch (const FileError &error) {
    return error.what();
  }
  return "no error";
}

std::string repeated(const std::string &text, int times) {
  std::string all;
  for (int time = 0; time < times; ++time) {
    all += text;
  }
  return all;
}

TEST(HwlocReader, FindsGpusLinksAndNics) {
  const Machine machine = fixture("hwloc-hive");
  ASSERT_EQ(machine.gpus.size(), 4);
  EXPECT_EQ(machine.devices[machine.gpus[0].device].id, "0000:13:00.0");
  EXPECT_EQ(machine.gpus[0].architecture, "gfx90a");
  EXPECT_NEAR(machine.devices[machine.gpus[3].device].uplink_rate, 15.75, 0.01);
  EXPECT_EQ(machine.bonds.size(), 4);
  ASSERT_EQ(machine.nics.size(), 2);
  EXPECT_EQ(machine.nics[1].name, "mlx5_1");
  EXPECT_EQ(machine.nics[0].device, machine.nics[1].device);
}

TEST(HwlocReader, PassesOverPortsThatAreDown) {
  const Machine machine =
      parse_machine(replaced(text_of("hwloc-hive"), R"(value="4")", R"(value="1")"), "");
  EXPECT_THAT(machine.nics, ElementsAre(testing::Field(&Nic::name, "eno1")));
}

TEST(HwlocReader, CountsNoMoreNvlinksThanAGpuHas) {
  std::string text = replaced(text_of("hwloc-hive"), "0380 [1002:740f]", "0302 [10de:20b0]");
  text = replaced(replaced(text, "XGMIHops", "NVLinkBandwidth"), "0 1 2 1 1 0 1 2 2 1 0 1 1 2 1 0",
                  "0" + repeated(" 200000 200000 200000 200000 0", 3));
  const Machine machine = parse_machine(text, "");
  EXPECT_EQ(machine.bonds.size(), 6);
  EXPECT_THAT(machine.bonds, testing::Each(testing::Field(&Bond::count, 4)));
}

TEST(NcclReader, NumbersGpusByDev) {
  const Machine machine =
      parse_machine(replaced(text_of("dgx1"), R"(gpu dev="0")", R"(gpu dev="12")"), "");
  EXPECT_EQ(machine.devices[machine.gpus.back().device].id, "0000:11:00.0");
}

TEST(NcclReader, TakesASkeletonsDevicesFromTheirClasses) {
  const Machine machine = parse_machine(R"(<system><cpu numaid="0">
    <pci busid="0002:00:00.0" class="0x030200" link_speed="32 GT/s PCIe/s" link_width="8"/>
    <pci busid="0001:00:00.0" class="0x120000" link_speed="Unknown" link_width="0"/>
    <pci busid="0101:00:00.0" class="0x020700"/><pci busid="0102:00:00.0"/></cpu></system>)",
                                        "");
  ASSERT_EQ(machine.gpus.size(), 2);
  EXPECT_NEAR(machine.devices[machine.gpus[0].device].uplink_rate, 15.75, 0.01);
  EXPECT_NEAR(machine.devices[machine.gpus[1].device].uplink_rate, 31.51, 0.01);
  EXPECT_EQ(machine.nics.size(), 1);
  EXPECT_THAT(machine.notes, testing::Contains(HasSubstr("only PCIe")));
}

TEST(NcclReader, FollowsLinksToTheCpuAndLeavesOutThoseToAbsentGpus) {
  const Machine machine = parse_machine(R"(<system><cpu><pci busid="0004:04:00.0">
    <gpu dev="0" sm="70"><nvlink target="0006:00:00.0" count="3" tclass="0x068001"/>
    <nvlink target="0004:05:00.0" count="3" tclass="0x030200"/></gpu></pci></cpu></system>)",
                                        "");
  EXPECT_EQ(machine.devices[machine.gpus[0].device].uplink_rate, 75);
  EXPECT_THAT(machine.bonds, testing::IsEmpty());
  EXPECT_THAT(machine.notes, testing::Contains(HasSubstr("left out")));
}

TEST(Readers, IgnoreHowAFileIsWritten) {
  for (const std::string name : {"dgx1", "hwloc-hive"}) {
    const std::string text = text_of(name);
    const std::regex two_attributes(R"((<\w+) (\w+="[^"]*") (\w+="[^"]*"))");
    for (const std::string &variant :
         {"\xEF\xBB\xBF" + text, replaced(text, "\n", "\r\n"), replaced(text, "\"", "'"),
          replaced(text, ">\n", "><!-- <gpu/> -->\n"), replaced(text, "\"/>", R"(" new="1"/>)"),
          std::regex_replace(text, two_attributes, "$1 $3\n\t$2")}) {
      EXPECT_TRUE(plan_node(parse_machine(variant, ""), true) == plan_node(fixture(name), true));
    }
  }
}

TEST(Readers, NameTheLineAndTheCause) {
  struct Case {
    std::string fixture, old, with, error;
  };
  for (const auto &[name, old, with, error] : std::vector<Case>{
           {"dgx1", "</system>", "", ": the file ends before the <system> of line 3 is closed"},
           {"dgx1", "</gpu>", "</pci>", ":12: this is not well-formed XML: mismatched tag"},
           {"dgx1", R"(version="1")", R"(version="9")", R"(:3: <system> has version="9")"},
           {"dgx1", R"(gpu dev="0")", R"(gpu dev="a")", R"(:7: <gpu> has dev="a")"},
           {"dgx1", R"(count="1")", R"(count="-1")",
            R"(:8: <nvlink> has count="-1", which is not)"},
           {"dgx1", R"(busid="0000:12)", R"(busid="0000:11)", ":15: two GPUs have the bus id"},
           {"dgx1", R"(busid="0000:11:00.0)", R"(busid="x)", R"(:6: <pci> has busid="x")"},
           {"dgx1", R"(12:00.0" count="1")", R"(12:00.0" count="3")",
            ":8: this GPU has 3 nvlink to 0000:12:00.0, which has 1 back"},
           {"dgx1", "8.0 GT", "1e9 GT", ":5: <pci> has link_speed"},
           {"dgx1", "system", "graphs", ":3: <graphs> holds the results of NCCL's search"},
           {"dgx1", "system", "algo", ":3: a topology starts with <system> or <topology>"},
           {"hwloc-hive", R"(version="2.0")", R"(version="4.0")",
            R"(:4: hwloc's format "4.0" is not)"},
           {"hwloc-hive", "0 1 2 1 1", "0 1 2 1", ": the matrix of 4 objects has 4 indexes and 15"},
           {"hwloc-hive", "0 1 2 1 1", "0 1 1 1 1", ": row 0 and column 0 of the matrix differ"},
           {"hwloc-hive", "100 101", "99 101", ": the matrix names object 99"},
           {"hwloc-hive", "31.507692", "nan", R"(: pci_link_speed="nan" is not a rate)"}}) {
    EXPECT_THAT(error_of(replaced(text_of(name), old, with)),
                testing::AllOf(testing::ContainsRegex("^t.xml:[0-9]+: "), HasSubstr(error)));
  }
}

TEST(Readers, StopAtTheirLimits) {
  EXPECT_THAT(error_of(""), HasSubstr("t.xml:1: this is not well-formed XML: the file is empty"));
  EXPECT_THAT(error_of(repeated("<a>", 65)), HasSubstr("nest more than 64 deep"));
  EXPECT_THAT(error_of("<a>" + repeated("<b/>", 200000)), HasSubstr("more than 200000 elements"));
  EXPECT_THAT(error_of(std::string(topology_limits.bytes + 1, ' ')), HasSubstr("is larger than"));
  EXPECT_THAT(error_of(R"(<!DOCTYPE a [<!ENTITY b "c">]><a/>)"), HasSubstr("entities"));
  std::string gpus;
  for (int gpu = 0; gpu <= most_gpus; ++gpu) {
    gpus += R"(<pci class="0x030200" busid=")" + std::to_string(gpu) + ":0:0.0\"/>\n";
  }
  EXPECT_EQ(error_of("<system><cpu>" + gpus + "</cpu></system>"),
            "t.xml:65: a node can have at most 64 GPUs");
  EXPECT_THROW(read_machine("/dev/zero"), FileError);
  EXPECT_THROW(read_machine("/"), FileError);
}

/// Most changes keep the XML well-formed, so that they reach the readers.
void mutate(std::string &text, std::mt19937 &random) {
  const std::array values{
      "",    "0",     "-1",       "1",      "64",           "99999999999999999999",
      "nan", "1e308", "0x068000", "Bridge", "0000:11:00.0", "0x068001"};
  const size_t at = random() % text.size();
  const size_t line = text.rfind('\n', at) + 1;
  const std::string whole_line = text.substr(line, text.find('\n', at) + 1 - line);
  const size_t value = text.find("=\"", at);
  switch (random() % 8) {
  case 0: text[at] = static_cast<char>(random()); break;
  case 1: text.erase(line, whole_line.size()); break;
  case 2: text.insert(text.rfind('\n', random() % text.size()) + 1, whole_line); break;
  case 3:
  case 4:
    if (const size_t digit = text.find_first_of("0123456789", at); digit != std::string::npos) {
      text[digit] = static_cast<char>('0' + random() % 10);
    }
    break;
  default:
    if (value != std::string::npos) {
      text.replace(value + 2, text.find('"', value + 2) - value - 2,
                   values.at(random() % values.size()));
    }
  }
}

TEST(Readers, GiveASoundPlanOrAnErrorForMutatedFiles) {
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  int planned = 0;
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text = text_of(std::array{"dgx1", "hwloc-hive", "8xh100"}.at(round % 3));
    for (unsigned changes = 1 + random() % 3; changes > 0; --changes) {
      mutate(text, random);
    }
    SCOPED_TRACE(text);
    try {
      const Machine machine = parse_machine(text, "t.xml");
      if (round % 5 == 0 && !machine.gpus.empty()) {
        expect_sound(plan_node(machine, round % 2 == 0), round % 2 == 0);
        ++planned;
      }
    } catch (const FileError &error) {
      EXPECT_THAT(error.what(), testing::ContainsRegex("^t.xml:[0-9]+: "));
      ++refused;
    }
  }
  EXPECT_GT(planned, 50);
  EXPECT_GT(refused, 300);
}

} // namespace
