#include "core/error.hpp"
#include "core/parameters.hpp"
#include "plan/algorithms/serve.hpp"
#include "plan/schedule/cost_model.hpp"

#include <algorithm>
#include <gtest/gtest.h>

namespace {

using namespace gpuccl;

std::vector<int> server_of_each(Algorithm wanted, const std::vector<uint64_t> &gpus,
                                Algorithm named) {
  const Servers servers = choose_servers(wanted, gpus);
  EXPECT_EQ(servers.algorithm, named);
  std::vector<int> result;
  for (size_t rank = 0; rank < gpus.size(); ++rank) {
    result.push_back(servers.ranks.at(servers.of_rank.at(rank)));
  }
  return result;
}

TEST(Servers, AreTheLowestRankOnEachGpu) {
  using enum Algorithm;
  EXPECT_EQ(server_of_each(automatic, {9, 9, 9}, fused), (std::vector{0, 0, 0}));
  EXPECT_EQ(server_of_each(automatic, {9, 8, 7}, direct), (std::vector{0, 1, 2}));
  EXPECT_EQ(server_of_each(automatic, {9, 8, 9, 8}, fused_direct), (std::vector{0, 1, 0, 1}));
  EXPECT_EQ(server_of_each(automatic, {no_gpu, 8, 8}, fused), (std::vector{1, 1, 1}));
  EXPECT_EQ(server_of_each(fused, {9, 8, 7}, fused), (std::vector{0, 0, 0}));
  EXPECT_EQ(server_of_each(direct, {9, 9, no_gpu}, direct), (std::vector{0, 1, 0}));
}

/// Whether that rank has any part of a Bcast from rank 2, among four GPUs.
bool serves_a_bcast(int rank) {
  struct Counter : BatchWriter {
    Counter() : BatchWriter({}) {}
    void launch(Reduction /*reduction*/, const Batch & /*batch*/) override { launched = true; }
    bool launched = false;
  } writer;
  constexpr size_t bytes = size_t{1} << 20;
  Servers servers = choose_servers(Algorithm::automatic, std::vector<uint64_t>{1, 2, 3, 4});
  servers.spared = 2;
  std::vector<View> views;
  for (uintptr_t owner = 1; owner <= 4; ++owner) {
    views.push_back({View::Order::even, same_bits<char *>(owner << 32), bytes, 0, nullptr});
  }
  const Transfer bcast{Shape::fan, {2, 1, 0}, {0, 4, 0}, bytes};
  serve({&bcast, 1}, servers, rank, {views, views, 0, bytes}, writer);
  writer.flush();
  return writer.launched;
}

TEST(Servers, LeaveARootNoSlice) {
  for (int rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(serves_a_bcast(rank), rank != 2);
  }
}

TEST(Blocks, GrowWithTheGpuAndItsLinks) {
  const size_t room = cost::inbox_room(0);
  for (const auto &[multiprocessors, pair_gbps, lanes, parts] :
       {std::tuple{132U, 369.0, 33U, 23U}, {148U, 738.0, 37U, 32U}, {304U, 46.0, 64U, 8U}}) {
    EXPECT_EQ(cost::most_team_lanes(multiprocessors, 0, true), lanes);
    EXPECT_EQ(cost::send_parts(pair_gbps, lanes, room), parts);
  }
  EXPECT_EQ(cost::send_parts(738, 4, room), 4U);
  EXPECT_EQ(cost::send_parts(738, 37, cost::inbox_room(SIZE_MAX)), 2U);
}

Settings settings_with(std::string_view name, std::string value) {
  gpuccl_parameter *parameter = gpuccl_parameters();
  while (parameter->name != name) {
    ++parameter;
  }
  const std::shared_ptr<void> restore(nullptr, [&](void *) { parameter->value = nullptr; });
  parameter->value = value.data();
  return Settings::read();
}

TEST(Parameters, ReadGoodValues) {
  EXPECT_EQ(settings_with("layout", "2x4").layout, (Layout{2, 4}));
  EXPECT_EQ(settings_with("alltoall_algorithm", "Direct").algorithms[gpuccl_alltoall],
            Algorithm::direct);
  EXPECT_EQ(settings_with("zero_copy", "false").zero_copy, ZeroCopy::nowhere);
  EXPECT_EQ(settings_with("zero_copy", "1").zero_copy, ZeroCopy::anywhere);
  EXPECT_EQ(settings_with("zero_copy", "Auto").zero_copy, ZeroCopy::on_one_gpu);
}

TEST(Parameters, RefuseBadValues) {
  for (const char *layout :
       {"2", "x", "2x", "0x1", "1x-1", "2x4x1", "99999999999x1", "2x4 x", "%s%n"}) {
    EXPECT_THROW(settings_with("layout", layout), Error) << layout;
  }
  EXPECT_THROW(settings_with("allreduce_algorithm", "inline"), Error);
  EXPECT_THROW(settings_with("device", ""), Error);
  EXPECT_THROW(settings_with("peer_level", "self"), Error);
}

TEST(Parameters, LayoutSpreadsRanksInOrder) {
  std::vector<int> gpus(8);
  std::ranges::generate(gpus, [rank = 0]() mutable { return Layout{2, 2}.gpu_of(rank++, 8); });
  EXPECT_EQ(gpus, (std::vector{0, 0, 1, 1, 2, 2, 3, 3}));
}

} // namespace
