// Which lanes of one rank use each chunk.
#pragma once

#include "plan/schedule/buffers.hpp"

#include <unordered_map>

namespace gpuccl {

class ChunkUsers {
public:
  struct User {
    uint32_t lane;
    uint32_t last_step;
    bool writes;
  };

  explicit ChunkUsers(const Schedule &schedule) : cells_(schedule.shape, schedule.rank) {
    for (uint32_t lane = 0; lane < schedule.lanes.size(); ++lane) {
      const std::vector<Step> &steps = schedule.lanes[lane].steps;
      for (uint32_t index = 0; index < steps.size(); ++index) {
        for_each_chunk(steps[index], [&](ChunkIndex chunk, bool writes) {
          std::vector<User> &users = users_[cells_.of(chunk)];
          if (users.empty() || users.back().lane != lane) {
            users.push_back({lane, index, writes});
          }
          users.back() = {lane, index, writes || users.back().writes};
        });
      }
    }
  }

  /// Calls `visit(chunk, writes, user)` for the other lanes that use a chunk of the step.
  template <class Visitor>
  void for_each_rival(uint32_t lane, const Step &step, Visitor visit) const {
    for_each_chunk(step, [&](ChunkIndex chunk, bool writes) {
      for (const User &user : users_.at(cells_.of(chunk))) {
        if (user.lane != lane) {
          visit(chunk, writes, user);
        }
      }
    });
  }

private:
  template <class Visitor> static void for_each_chunk(const Step &step, Visitor visit) {
    for (uint32_t piece = 0; piece < step.count; ++piece) {
      if (step.reads) {
        visit(ChunkIndex{step.source.area, step.source.index + piece}, false);
      }
      if (step.accumulates || step.writes) {
        visit(ChunkIndex{step.target.area, step.target.index + piece}, step.writes);
      }
    }
  }

  planner::Cells cells_;
  std::unordered_map<size_t, std::vector<User>> users_;
};

} // namespace gpuccl
