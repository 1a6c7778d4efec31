#include "exec/schedule_program.hpp"

#include "exec/average_marks.hpp"
#include "exec/chunk_users.hpp"

#include <algorithm>
#include <atomic>
#include <map>

namespace gpuccl {
namespace {

using I = Instruction;

/// Until all lanes are written, `after_instruction` holds a step.
class LaneCompiler {
public:
  LaneCompiler(const Schedule &schedule, const ChunkUsers &users, const AverageMarks &marks,
               uint32_t lane, Connection from, Connection to)
      : block_chunks_(schedule.shape.block_chunks), users_(users), marks_(marks), lane_(lane),
        from_(from), to_(to) {
    for (const Step &step : schedule.lanes[lane].steps) {
      await_last_scratch_users(step);
      add(step);
      last_of_step.push_back(instructions.size() - 1);
      from_.earlier_messages += step.receives ? 1 : 0;
      to_.earlier_messages += step.sends ? 1 : 0;
    }
  }

  std::vector<Instruction> instructions;
  std::vector<uint32_t> last_of_step;

private:
  /// The schedule orders the steps of one slice, and says nothing of an earlier slice's.
  void await_last_scratch_users(const Step &step) {
    std::map<uint32_t, uint32_t> last_steps;
    users_.for_each_rival(lane_, step, [&](ChunkIndex chunk, bool writes, ChunkUsers::User user) {
      if (writes && chunk.area == Area::scratch && !follows_last(user)) {
        last_steps[user.lane] = std::max(last_steps[user.lane], user.last_step);
      }
    });
    for (const auto &[lane, last_step] : last_steps) {
      Instruction &wait = instructions.emplace_back();
      wait.flags = I::follows | I::follows_last_user;
      wait.after_lane = lane;
      wait.after_instruction = last_step;
      followed_[lane] = last_step;
    }
  }

  [[nodiscard]] bool follows_last(ChunkUsers::User user) const {
    const auto known = followed_.find(user.lane);
    return known != followed_.end() && known->second >= user.last_step;
  }

  /// Between a message and a use of what another lane writes, and between a write of what another
  /// lane uses and a message. A step's own message does not count, as its parts may overlap.
  bool needs_fence(const Step &step) {
    bool uses_theirs = false;
    bool writes_theirs = false;
    users_.for_each_rival(lane_, step, [&](ChunkIndex, bool writes, ChunkUsers::User user) {
      uses_theirs |= user.writes;
      writes_theirs |= writes;
    });
    const bool fences = (received_unfenced_ && uses_theirs) || (wrote_unfenced_ && step.sends);
    received_unfenced_ = (received_unfenced_ && !fences) || step.receives;
    wrote_unfenced_ = (wrote_unfenced_ && !fences) || writes_theirs;
    return fences;
  }

  [[nodiscard]] Operand operand(bool used, ChunkIndex first, uint32_t piece) const {
    const uint32_t index = first.index + piece;
    return !used ? Operand{}
           : first.area == Area::scratch
               ? Operand{0, index, first.area}
               : Operand{index / block_chunks_, index % block_chunks_, first.area};
  }

  void add(const Step &step) {
    const uint32_t every = (step.receives ? I::receives : 0U) | (step.reads ? I::reads : 0U) |
                           (step.accumulates ? I::accumulates : 0U) |
                           (step.writes ? I::writes : 0U) | (step.sends ? I::sends : 0U);
    const bool follows = step.after_lane != Step::no_lane;
    const uint32_t first =
        I::opens | (follows ? I::follows : 0U) | (needs_fence(step) ? I::fenced : 0U);
    const uint32_t pieces = every != 0 ? step.count : 1;
    // LL and LL128 work on a message while it arrives, but a schedule may count on its sender
    // having read all its chunks. So an instruction that only receives the last one goes first.
    if (step.receives && pieces > 1) {
      Instruction &whole = instructions.emplace_back();
      whole.flags = I::receives;
      whole.piece = pieces - 1;
      whole.from = from_;
    }
    for (uint32_t piece = 0; piece < pieces; ++piece) {
      const uint32_t flags = every | (piece == 0 ? first : 0U) |
                             (piece == pieces - 1 ? I::closes : 0U) |
                             marks_.of(lane_, last_of_step.size(), piece);
      instructions.push_back({flags, piece, follows ? static_cast<uint32_t>(step.after_lane) : 0,
                              step.after_step, operand(step.reads, step.source, piece),
                              operand(step.accumulates || step.writes, step.target, piece), from_,
                              to_});
    }
  }

  uint32_t block_chunks_;
  const ChunkUsers &users_;
  const AverageMarks &marks_;
  uint32_t lane_;
  Connection from_;
  Connection to_;
  /// By lane: the step of an earlier slice that this lane has waited for.
  std::map<uint32_t, uint32_t> followed_;
  bool received_unfenced_ = false;
  bool wrote_unfenced_ = false;
};

Connection connect(std::vector<int> &peers, LaneAddress address, size_t messages,
                   std::optional<std::span<const int>> linkable) {
  if (messages == 0) {
    return {.link = Connection::to_proxy};
  }
  size_t link = address.rank;
  if (linkable) {
    link = std::ranges::find(*linkable, address.rank) - linkable->begin();
    link = link < linkable->size() ? link : Connection::to_proxy;
  }
  if (link != Connection::to_proxy && std::ranges::count(peers, address.rank) == 0) {
    peers.push_back(address.rank);
  }
  return {static_cast<uint16_t>(link), static_cast<uint16_t>(address.lane), 0,
          static_cast<uint32_t>(messages)};
}

ScheduleProgram::LaneTraffic traffic_of(const Lane &lane) {
  ScheduleProgram::LaneTraffic traffic{lane.to, lane.from};
  for (const Step &step : lane.steps) {
    if (step.sends) {
      traffic.message_chunks.push_back(step.count);
    }
    if (step.receives) {
      traffic.received_chunks.push_back(step.count);
    }
  }
  return traffic;
}

/// Down from the top, as the tables of datatypes count up from 1.
std::atomic<uint64_t> next_id = UINT64_MAX;

} // namespace

ScheduleProgram::ScheduleProgram(const Schedule &schedule,
                                 std::optional<std::span<const int>> linkable)
    : shape(schedule.shape), id(next_id--) {
  const ChunkUsers users(schedule);
  const AverageMarks marks(schedule);
  std::vector<LaneCompiler> compiled;
  for (uint32_t lane = 0; lane < schedule.lanes.size(); ++lane) {
    LaneTraffic &traffic = lanes.emplace_back(traffic_of(schedule.lanes[lane]));
    const Connection from = connect(peers, traffic.from, traffic.received_chunks.size(), linkable);
    const Connection to = connect(peers, traffic.to, traffic.message_chunks.size(), linkable);
    traffic.from_end = from;
    traffic.to_end = to;
    compiled.emplace_back(schedule, users, marks, lane, from, to);
    lane_instructions = std::max<uint32_t>(lane_instructions, compiled.back().instructions.size());
  }
  // A rank with nothing to do still counts the call.
  lane_instructions = std::max(lane_instructions, 1U);
  lanes.resize(std::max<size_t>(lanes.size(), 1),
               {{}, {}, {}, {}, {Connection::to_proxy}, {Connection::to_proxy}});
  table.resize(lanes.size() * lane_instructions);
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const auto first = table.begin() + lane * lane_instructions;
    if (lane < compiled.size()) {
      std::ranges::copy(compiled[lane].instructions, first);
    }
    // It speaks for the lane, even if it only waits.
    first->from = lanes[lane].from_end;
    first->to = lanes[lane].to_end;
  }
  for (Instruction &waiter : table) {
    if (waiter.has(I::follows)) {
      waiter.after_instruction = compiled[waiter.after_lane].last_of_step[waiter.after_instruction];
      table[size_t{waiter.after_lane} * lane_instructions + waiter.after_instruction].flags |=
          I::awaited;
    }
  }
}

} // namespace gpuccl
