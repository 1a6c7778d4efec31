#include "test/topo/support.hpp"

#include <fstream>
#include <numeric>

namespace {

/// The links that a channel crosses. A chain crosses them both ways.
std::vector<int> links_of(const Plan &plan, const Channel &channel, bool ring) {
  std::vector<int> links;
  const auto add = [&](const Path &path) {
    links.insert(links.end(), path.links.begin(), path.links.end());
  };
  const std::vector<int> &order = channel.gpus;
  for (size_t hop = 1; hop < order.size(); ++hop) {
    add(plan.unrelayed(order[hop - 1], order[hop]));
    add(ring ? Path{} : plan.unrelayed(order[hop], order[hop - 1]));
  }
  if (channel.entry_nic != none) {
    add(plan.from_nic.at(order.front()).at(channel.entry_nic));
    add(plan.to_nic.at(ring ? order.back() : order.front()).at(channel.exit_nic));
  } else if (ring) {
    add(plan.unrelayed(order.back(), order.front()));
  }
  return links;
}

void expect_channels_fit(const Plan &plan, bool rings, bool several_nodes) {
  const std::vector<Channel> &channels = rings ? plan.rings : plan.trees;
  ASSERT_THAT(channels.size(), testing::AllOf(testing::Ge(1), testing::Le(most_channels)));
  std::vector<int> all(plan.gpus);
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> load(plan.links.size());
  for (const Channel &channel : channels) {
    ASSERT_TRUE(std::ranges::is_permutation(channel.gpus, all));
    EXPECT_EQ(channel.bandwidth, channels.front().bandwidth);
    EXPECT_EQ(channel.bandwidth > 0, plan.gpus > 1 || several_nodes);
    EXPECT_EQ(channel.entry_nic != none, several_nodes);
    for (const int link : links_of(plan, channel, rings)) {
      load.at(link) += channel.bandwidth;
    }
  }
  for (size_t link = 0; link < load.size(); ++link) {
    EXPECT_LE(load[link], plan.links[link].capacity * 1.0001) << (rings ? "rings" : "chains");
  }
}

} // namespace

std::string fixture_path(const std::string &name) {
  return GPUCCL_SOURCE_DIRECTORY "/test/topo/machines/" + name + ".xml";
}

Machine fixture(const std::string &name) { return read_machine(fixture_path(name)); }

std::string replaced(std::string text, const std::string &old, const std::string &with) {
  EXPECT_THAT(text, HasSubstr(old));
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size())) {
    text.replace(at, old.size(), with);
  }
  return text;
}

double total(const std::vector<Channel> &channels) {
  return channels.front().bandwidth * static_cast<double>(channels.size());
}

void expect_sound(const Plan &plan, bool several_nodes) {
  expect_channels_fit(plan, true, several_nodes);
  expect_channels_fit(plan, false, several_nodes);
  EXPECT_LE(total(plan.rings), plan.ring_bound * 1.0001);
}

Scratch::Scratch() : path(testing::TempDir() + "gpuccl-XXXXXX") {
  EXPECT_NE(mkdtemp(path.data()), nullptr);
}

std::string Scratch::write(const std::string &name, const std::string &text) const {
  const std::filesystem::path file = path + "/" + name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file) << text;
  return file;
}
