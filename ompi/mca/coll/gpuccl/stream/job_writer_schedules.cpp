// The part of a JobWriter that gives collectives to the executor.
#include "stream/job_writer.hpp"

namespace gpuccl::stream {

// NCCL lets each rank choose. gpuccl's own Allreduce and Allgather send the same messages either
// way, but an MSCCL file is for one.
Signature JobWriter::with_placing(Signature signature, bool in_place) const {
  const auto kind = static_cast<gpuccl_kind>(signature.kind);
  const bool may_differ = (kind == gpuccl_allreduce || kind == gpuccl_allgather) &&
                          communicator_.node.settings.schedules_digest == 0;
  if (!planner::has_root(kind) && !may_differ) {
    signature.root = in_place ? 1 : 0;
  }
  return signature;
}

// Blocks that are in pieces go through scratch.
ScheduleCall JobWriter::place_for_schedule(const Collective &collective, const ScheduleShape &shape,
                                           size_t block_bytes) {
  StagingCopies &copies = launch_.copies;
  const int rank = communicator_.mpi.rank;
  const int sent = collective.send.blocks();
  const int received = collective.recv.blocks();
  const bool overwritten = !shape.in_place && collective.in_place && reduces(shape.kind);
  // A schedule may write its output before it has read this rank's own block.
  const bool overlaid = !collective.in_place && shape.kind == gpuccl_reduce_scatter_block &&
                        collective.recv.block(0).first() == collective.send.block(rank).first();
  if (auto own = overwritten || overlaid ? std::nullopt
                                         : ScheduleCall::in_own_buffers(collective, block_bytes)) {
    own->place_roots_output(shape, rank);
    return *own;
  }
  char *input = overwritten ? nullptr : collective.even_blocks(send_side, block_bytes);
  char *output = overlaid ? nullptr : collective.even_blocks(recv_side, block_bytes);
  bool packs = sent > 0 && input == nullptr;
  bool unpacks = received > 0 && output == nullptr;
  if (shape.in_place && (packs || unpacks)) {
    packs = unpacks = true;
    output = copies.take_scratch(serializer(), std::max(sent, received) * block_bytes);
    input = output + (shape.kind == gpuccl_allgather ? rank * block_bytes : 0);
  } else {
    input = packs ? copies.take_scratch(serializer(), sent * block_bytes) : input;
    output = unpacks ? copies.take_scratch(serializer(), received * block_bytes) : output;
  }
  if (packs) {
    copies.pack(serializer(), collective.send, StagingCopies::read, input, block_bytes);
  }
  if (unpacks) {
    copies.pack(serializer(), collective.recv, StagingCopies::written, output, block_bytes);
  }
  ScheduleCall call{*collective.reduction, input, output, block_bytes};
  call.place_roots_output(shape, rank);
  return call;
}

void JobWriter::add_schedule(const ScheduleLaunch &schedule, const Signature &signature,
                             uint32_t proxy_operation) {
  launch_.holdings.insert(launch_.holdings.end(),
                          {schedule.table, schedule.spans, schedule.scratch});
  Execution execution = schedule.execution;
  execution.proxy_operation = proxy_operation;
  Round round{};
  round.signature = same_bits<uint64_t>(signature);
  round.kind = signature.kind;
  open_rounds();
  launch_.writer.add_round(round, execution);
}

bool JobWriter::add_node_schedule(const Collective &collective) {
  const Signature signature = collective.signature();
  const bool in_place = collective.is_in_place_everywhere();
  const std::optional<NodeSchedule> found =
      signature.block_bytes > 0 ? communicator_.node.schedule(connections(), signature, in_place,
                                                              Node::Buffers::on_stream)
                                : std::nullopt;
  if (found) {
    const ScheduleProgram &program = *found->scheduled.program;
    add_schedule({context_.gpu(), connections().executor(), program, found->slot_options,
                  place_for_schedule(collective, program.shape, signature.block_bytes)},
                 with_placing(signature, in_place), 0);
    note(collective, found->path);
  }
  return found.has_value();
}

} // namespace gpuccl::stream
