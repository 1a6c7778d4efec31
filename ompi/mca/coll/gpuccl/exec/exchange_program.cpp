#include "exec/exchange_program.hpp"

#include "plan/schedule/blocks.hpp"
#include "plan/schedule/cost_model.hpp"
#include "plan/schedule/schedule_layout.hpp"

namespace gpuccl {

ExchangeProgram::ExchangeProgram(const std::array<std::vector<Flow>, 2> &flows) {
  using I = Instruction;
  constexpr Connection unused{Connection::to_proxy};
  std::vector<std::vector<const char *>> addresses;
  for (const Side side : {send_side, recv_side}) {
    const size_t first_lane = lanes.size();
    size_t pieces = 0;
    for (const auto &[rank, block] : flows[side]) {
      // A block's message 0 is the one that announces it.
      for (size_t at = 0, index = 1; at < block.size();
           at += cost::most_network_message_bytes, ++index) {
        const size_t lane = first_lane + pieces++ % cost::exchange_lanes;
        const size_t bytes = std::min(cost::most_network_message_bytes, block.size() - at);
        lanes.resize(std::max(lanes.size(), lane + 1), {{}, {}, {}, {}, unused, unused});
        addresses.resize(lanes.size());
        addresses[lane].push_back(&block[at]);
        lanes[lane].listed.push_back(
            {rank, 0, static_cast<uint32_t>(index), static_cast<uint32_t>(bytes)});
        const uint32_t messages =
            ++(side == send_side ? lanes[lane].to_end : lanes[lane].from_end).messages;
        lane_instructions = std::max(lane_instructions, messages);
        longest_piece = std::max(longest_piece, bytes);
      }
    }
  }
  lanes.resize(std::max<size_t>(lanes.size(), 1), {{}, {}, {}, {}, unused, unused});
  lane_instructions = std::max(lane_instructions, 1U);
  shape = {.kind = gpuccl_alltoallv, .most_lanes = static_cast<uint32_t>(lanes.size())};
  shape.most_network_lanes = cost::exchange_lanes;
  static_assert(cost::most_network_message_bytes * messages_in_flight * cost::exchange_lanes <=
                    most_network_room,
                "a piece must fit one slot");
  table.resize(lanes.size() * lane_instructions,
               {.source = {}, .target = {}, .from = unused, .to = unused});
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    const LaneTraffic &traffic = lanes[lane];
    const bool sends = traffic.to_end.messages > 0;
    for (uint32_t index = 0; index < traffic.listed.size(); ++index) {
      Instruction &piece = table[lane * lane_instructions + index];
      piece.flags = I::opens | I::closes | (sends ? I::reads | I::sends : I::receives | I::writes);
      piece.set_range(addresses[lane][index], traffic.listed[index].bytes);
      piece.from = traffic.from_end;
      piece.to = traffic.to_end;
      (sends ? piece.to : piece.from).earlier_messages = index;
    }
  }
}

} // namespace gpuccl
