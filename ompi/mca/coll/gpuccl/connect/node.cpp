#include "connect/node.hpp"

namespace gpuccl {

void Node::lose(unsigned lost, bool knows_cause, const std::string &cause) {
  if (knows_cause && (lost & transports) != 0) {
    process.warn("Collectives will be slower, without " + transport_names(lost & transports),
                 cause);
  }
  transports &= ~lost;
  ++changes;
}

Connections::Request Node::request_for(Connections::Use use, int own_rank,
                                       uint32_t network_room) const {
  Connections::Request request{use, {}, settings, network_room};
  // Without a control segment, some of them may have no members.
  for (const Member &member : control ? std::span(members) : std::span<const Member>()) {
    request.ranks.push_back(member.rank);
  }
  request.ranks.resize(std::max<size_t>(request.ranks.size(), 1), own_rank);
  return request;
}

bool Node::connect(gpuccl_communicator &communicator, Gpu &gpu, uint32_t network_room) {
  if (connections == nullptr) {
    Connections::Request request =
        request_for(Connections::Use::plain_calls, communicator.rank, network_room);
    request.transports = transports;
    connections = std::make_unique<Connections>(process, communicator, gpu.shared_device(),
                                                std::move(request));
  } else if (connections->settled()) {
    return true;
  }
  if (!connections->connect()) {
    return false;
  }
  const std::string &cause = connections->cause();
  const unsigned lost = connections->transport() == 0      ? executor
                        : connections->has(Medium::device) ? 0
                                                           : arena;
  lose(lost, !cause.empty(), cause);
  return true;
}

std::optional<NodeSchedule> Node::schedule(const Connections &over, const Signature &signature,
                                           bool in_place, Buffers buffers) const {
  const auto kind = static_cast<gpuccl_kind>(signature.kind);
  Planner *const planning = over.planning();
  const bool by_model = planning != nullptr && planning->placement.gpus() > 1 &&
                        planner::has_schedules(kind) &&
                        settings.algorithms[kind] == Algorithm::automatic;
  if (!by_model && !wants_schedules(kind)) {
    return {};
  }
  const auto found = planning != nullptr && ScheduleLaunch::supports(signature.reduction())
                         ? planning->choose({kind, signature.reduction(), signature.block_bytes,
                                             static_cast<int>(signature.root), in_place,
                                             buffers != Buffers::ordinary, over.spinning_blocks()},
                                            settings)
                         : std::nullopt;
  if (!found) {
    warn_of_unused(kind, rank);
    return {};
  }
  if (!found->same_bits && facts_of(signature.reduction()).rounds && rank == 0) {
    process.warn("The ranks' results may differ in their last bits",
                 "an MSCCL schedule groups its operands in another way on each");
  }
  // A kernel on a stream would wait for copies that only the runtime can start.
  const bool by_copy_engine = settings.copy_engine && buffers != Buffers::on_stream;
  SlotOptions slot_options{
      found->protocol, over.has(Medium::device) ? Medium::device : Medium::host, by_copy_engine};
  const Backend backend = over.device()->runtime().backend();
  slot_options.protocol = protocol_for(slot_options, backend);
  slot_options.room = over.slot_room();
  if (!ScheduleLayout::fits(found->program->shape, slot_options)) {
    warn_of_unused(kind, rank);
    return {};
  }
  const auto used = static_cast<uint16_t>(over.transports_of(*found->program) |
                                          (by_copy_engine ? copy_engine : 0));
  return NodeSchedule{*found,
                      slot_options,
                      {found->algorithm, backend, used, slot_options.protocol,
                       static_cast<uint8_t>(std::min(found->channels, UINT8_MAX))}};
}

void Node::post_failure(const Error &error) {
  if (control) {
    control->fail(error.elsewhere().kind(), error.what());
  }
}

void Node::warn_of_unused(gpuccl_kind kind, int speaker) const {
  if (const Algorithm forced = settings.algorithms[kind];
      forced != Algorithm::automatic && speaker == 0) {
    process.warn("Some calls of " + std::string(name_of(kind)) + " do not use " +
                     std::string(name_of(forced)),
                 "it cannot do them on this machine with these parameters");
  }
}

} // namespace gpuccl
