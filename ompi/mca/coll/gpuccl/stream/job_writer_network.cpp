// The part of a JobWriter that takes collectives across nodes.
#include "exec/exchange_program.hpp"
#include "exec/host_run.hpp"
#include "plan/schedule/cost_model.hpp"
#include "stream/job_writer.hpp"

namespace gpuccl::stream {

void JobWriter::add_across_nodes(const Collective &collective) {
  if (collective.is_empty()) {
    return note(collective, {});
  }
  if (!connections().has_counters()) {
    throw DeviceError("its connections have no device memory: " + connections().cause());
  }
  const bool in_place = collective.is_in_place_everywhere();
  const NetworkPlan plan = NetworkPlan::of(communicator_, collective, Description(collective));
  const std::optional<Scheduled> scheduled = ScheduleLaunch::supports(*collective.reduction)
                                                 ? plan.on_device(communicator_, in_place)
                                                 : std::nullopt;
  if (!scheduled) {
    return !plan.stock && !reduces(collective.call.kind) ? add_exchange(collective, plan)
                                                         : add_host_task(collective);
  }
  const unsigned transports = add_carried(
      {scheduled->program, {}, {}, with_placing(plan.signature, in_place), plan.root, !plan.large},
      place_for_schedule(collective, scheduled->program->shape, plan.signature.block_bytes),
      network_slots(connections(), *communicator_.cluster()), plan.large);
  note(collective, {scheduled->algorithm, backend(), static_cast<uint16_t>(transports),
                    Protocol::simple, static_cast<uint8_t>(scheduled->channels)});
}

unsigned JobWriter::add_carried(ScheduleCarrier::Operation operation, const ScheduleCall &call,
                                const SlotOptions &slot_options, bool may_go_direct) {
  ScheduleCarrier &carrier = context_.carrier();
  Gpu &gpu = context_.gpu();
  net::Transport &transport = *communicator_.cluster()->transport;
  ScheduleLaunch::DirectMemory direct;
  if (may_go_direct && transport.suits_streams(gpu.device().facts())) {
    direct = [&](size_t bytes) {
      return communicator_.process.network.direct_memory(transport, gpu, bytes);
    };
  }
  const ScheduleProgram &program = *operation.program;
  const ScheduleLaunch schedule(gpu, connections().executor(), program, slot_options, call, direct);
  uint32_t name = 0;
  if (schedule.boxes != nullptr) {
    operation.execution = schedule.execution;
    operation.boxes = schedule.boxes;
    const auto kept = std::make_shared<const ScheduleCarrier::Operation>(operation);
    name = carrier.operations.add(kept);
    launch_.holdings.push_back(kept);
    expect(carrier);
  }
  add_schedule(schedule, operation.signature, name);
  return transports_of(schedule, program, connections()) | transport_of(transport.kind());
}

// The blocks for other nodes go through the proxy. Those for this one then go in a round.
void JobWriter::add_exchange(const Collective &collective, const NetworkPlan &plan) {
  const std::span<const int> team = connections().transport() != 0
                                        ? connections().ranks()
                                        : std::span(&communicator_.mpi.rank, 1);
  std::array<std::array<std::span<char>, max_ranks>, 2> blocks;
  std::array<std::vector<ExchangeProgram::Flow>, 2> flows;
  ScheduleCarrier::Operation operation{{}, {}, {}, plan.signature, plan.root, false};
  const bool overwritten = collective.in_place && collective.send.blocks() > 1;
  bool proxies_mates = false;
  for (const Side side : {send_side, recv_side}) {
    // An Allgather sends one block to all, which is packed once.
    std::pair<int, std::span<char>> last{-1, {}};
    for (const PeerBlock &entry : peer_blocks_of(collective, side)) {
      const Block block = collective.buffer(side).block(entry.block);
      const size_t member = std::ranges::find(team, entry.rank) - team.begin();
      if (overwritten && side == send_side && member == team.size()) {
        last = {entry.block, launch_.copies.pack(serializer(), block, StagingCopies::read)};
      } else if (last.first != entry.block) {
        last = {entry.block,
                launch_.copies.place(serializer(), block, StagingCopies::use_of(side))};
      }
      if (member < team.size()) {
        blocks[side][member] = last.second;
        continue;
      }
      flows[side].push_back({entry.rank, last.second});
      proxies_mates |= communicator_.cluster()->is_mate(entry.rank);
      if (!collective.has_even_blocks()) {
        operation.announced[side].push_back(entry);
      }
    }
  }
  const auto program = std::make_shared<const ExchangeProgram>(flows);
  operation.program = program;
  const unsigned across = add_carried(
      std::move(operation), {.reduction = {}, .block_bytes = program->longest_piece},
      network_slots(UINT32_MAX), !proxies_mates && cost::direct_pays(program->longest_piece));
  const unsigned in_node = add_round({gpuccl_alltoallv,
                                      0,
                                      {},
                                      std::span(blocks[send_side]).first(team.size()),
                                      std::span(blocks[recv_side]).first(team.size()),
                                      collective.facts},
                                     collective.signature());
  note(collective, {Algorithm::exchange, backend(),
                    static_cast<uint16_t>((team.size() > 1 ? in_node : 0) | across)});
}

} // namespace gpuccl::stream
