#include "stream/job_writer.hpp"

namespace gpuccl::stream {
namespace {

/// For a reduction, whose elements may have holes.
size_t span_of(const Block &block) {
  return block.count > 0 ? (block.count - 1) * block.type.extent + block.type.span : 0;
}

P2pWork p2p_of(std::span<char> data, int64_t tag = 0) { return {data.data(), data.size(), 0, tag}; }

} // namespace

void JobWriter::add(const Request &request) {
  if (request.factor) {
    return add_scaled(*request.collective, *request.factor);
  }
  if (request.is_for_everyone()) {
    return add_collective(*request.collective);
  }
  unsigned transports = 0;
  for (const Post &post : request.posts) {
    transports |= add_post(post);
  }
  if (request.collective) {
    note(*request.collective, {Algorithm::exchange, backend(), static_cast<uint16_t>(transports)});
  } else if (!request.posts.empty()) {
    const Post &post = request.posts.front();
    note(ReportKey::of_message(post.sends, gpuccl_enqueued,
                               {Algorithm::direct, backend(), static_cast<uint16_t>(transports)}),
         post.block.bytes());
  }
}

void JobWriter::note(const Collective &collective, Path path) {
  note(ReportKey::of(collective.call, path),
       collective.process.report.counting() ? collective.bytes() : 0);
}

void JobWriter::note(ReportKey key, size_t bytes) {
  Report &report = communicator_.process.report;
  report.note(key, bytes, {});
  if (report.counting() && !launch_.in_graph) {
    launch_.reported.push_back(key);
  }
}

void JobWriter::finish() {
  if (has_rounds_) {
    launch_.writer.close_rounds();
  }
  p2p_.write(launch_.writer, context_.status_page.status_for_kernels(), communicator_.mpi);
}

void JobWriter::open_rounds() {
  if (!std::exchange(has_rounds_, true)) {
    launch_.writer.open_rounds(context_.status_page.status_for_kernels(), connections().team(),
                               connections().inboxes());
  }
}

void JobWriter::expect(ProxyTask &task) {
  task.expect(launch_.in_graph, launch_.holdings);
  launch_.needs_proxy = true;
}

void JobWriter::add_collective(const Collective &collective) {
  const Node &node = communicator_.node;
  const bool in_kernels = to_everyone_.connections && collective.reduction;
  if (const Algorithm forced = node.settings.algorithms[collective.call.kind];
      in_kernels ? forced == Algorithm::fused || forced == Algorithm::stock
                 : forced != Algorithm::stock) {
    node.warn_of_unused(collective.call.kind, communicator_.mpi.rank);
  }
  if (in_kernels && communicator_.cluster() != nullptr) {
    add_across_nodes(collective);
  } else if (!in_kernels || connections().transport() == 0) {
    add_host_task(collective);
  } else if (!add_node_schedule(collective)) {
    return add_all_pairs(collective);
  }
  if (copies_at_root(collective)) {
    const Block block = collective.send.block(0);
    launch_.copies.copy_before(block.first(), static_cast<char *>(collective.call.recv.base),
                               block.bytes());
  }
}

void JobWriter::add_scaled(const Collective &collective, const gpuccl_factor &factor) {
  const auto scaling = [&](const Buffer &buffer, char *to) {
    return Scaling{buffer.block(0).first(),
                   to,
                   buffer.bytes() / collective.facts.element_bytes,
                   collective.reduction.value_or(Reduction{}).element,
                   factor.divisor,
                   static_cast<const char *>(factor.address),
                   factor.bits};
  };
  if (factor.divisor != 0) {
    if (collective.recv.blocks() > 0) {
      launch_.copies.scale_last(scaling(collective.recv, collective.recv.block(0).first()));
    }
    return add_collective(collective);
  }
  char *const input = launch_.copies.take_scratch(serializer(), collective.send.bytes());
  launch_.copies.scale_first(scaling(collective.send, input));
  gpuccl_call call = collective.call;
  call.send.base = input;
  Collective scaled(collective.process, collective.communicator, call);
  Locator locator(collective.process.runtimes);
  scaled.locate(locator);
  add_collective(scaled);
}

std::span<char> JobWriter::place_for_round(const Collective &collective, Side side, int index) {
  Block block = collective.buffer(side).block(index);
  if (!reduces(collective.call.kind)) {
    return launch_.copies.place(serializer(), block, StagingCopies::use_of(side));
  }
  // In place, the result would overwrite uneven blocks that other lanes have yet to read.
  if (collective.in_place && collective.call.kind == gpuccl_reduce_scatter && side == send_side &&
      block.count > 0) {
    block.type.size = span_of(block);
    block.type.solid = true;
    block.count = 1;
    return launch_.copies.pack(serializer(), block, StagingCopies::read);
  }
  return {block.first(), span_of(block)};
}

void JobWriter::add_all_pairs(const Collective &collective) {
  std::array<std::array<std::span<char>, max_ranks>, 2> blocks;
  for (const Side side : {send_side, recv_side}) {
    for (int index = 0; index < collective.buffer(side).blocks(); ++index) {
      blocks[side][index] = place_for_round(collective, side, index);
    }
  }
  int received = collective.recv.blocks();
  if (copies_at_root(collective)) {
    blocks[recv_side][received++] = {static_cast<char *>(collective.call.recv.base),
                                     collective.send.bytes()};
  }
  const RoundRequest request{collective.call.kind,
                             collective.call.root,
                             *collective.reduction,
                             std::span(blocks[send_side]).first(collective.send.blocks()),
                             std::span(blocks[recv_side]).first(received),
                             collective.facts};
  note(collective, {Algorithm::direct, backend(),
                    static_cast<uint16_t>(add_round(request, collective.signature()))});
}

unsigned JobWriter::add_round(const RoundRequest &request, const Signature &signature) {
  const DeviceTeam &team = connections().team();
  std::array<Leg, max_ranks> room;
  const std::span legs = std::span(room).first(team.ranks);
  Round round = write_round(request, team, legs);
  if (const Leg &own = legs[team.rank];
      own.from != nullptr && own.to != nullptr && own.from_bytes != own.to_bytes) {
    throw misfit(signature, communicator_.mpi.rank, own.from_bytes, communicator_.mpi.rank,
                 own.to_bytes);
  }
  // In two shots, peers send nothing back to the root of a Bcast.
  if (request.kind == gpuccl_bcast && round.has_two_shots() && !request.send.empty() &&
      !request.recv.empty()) {
    launch_.copies.copy_before(request.send[0].data(), request.recv[0].data(),
                               request.send[0].size());
  }
  round.signature = same_bits<uint64_t>(signature);
  round.kind = signature.kind;
  round.registered = !launch_.regions.empty() && connections().shows() &&
                     can_work_in_place(round, legs) && show(legs);
  open_rounds();
  launch_.writer.add_round(round, legs);
  return round.registered ? unsigned{zero_copy} : connections().transport();
}

bool JobWriter::show(std::span<Leg> legs) const {
  bool all = true;
  for (size_t member = 0; all && member < legs.size(); ++member) {
    Leg &leg = legs[member];
    const ProcessId process = connections().peer(member).process;
    leg.mapped_from = launch_.regions.mapped_to(process, leg.from, leg.from_bytes);
    leg.mapped_to = launch_.regions.mapped_to(process, leg.to, leg.to_bytes);
    all =
        (leg.mapped_from != 0 || leg.from_bytes == 0) && (leg.mapped_to != 0 || leg.to_bytes == 0);
  }
  return all;
}

void JobWriter::add_host_task(const Collective &collective) {
  if (collective.is_empty()) {
    return note(collective, {});
  }
  HostTask &task = context_.host_task();
  const auto kept =
      std::make_shared<const KeptCall>(collective.host, collective.communicator, collective.call);
  launch_.holdings.push_back(kept);
  const gpuccl_kind kind = collective.call.kind;
  p2p_.add(task.connection(true), kind, p2p_of({}, task.calls.add(kept)));
  for (const Side side : {send_side, recv_side}) {
    for (int index = 0; index < collective.buffer(side).blocks(); ++index) {
      if (const Block block = collective.buffer(side).block(index); block.bytes() > 0) {
        p2p_.add(task.connection(side == send_side), kind,
                 p2p_of(launch_.copies.place(serializer(), block, StagingCopies::use_of(side))));
      }
    }
  }
  p2p_.add(task.connection(false), kind, p2p_of({}));
  expect(task);
}

unsigned JobWriter::add_post(const Post &post) {
  StreamContext::Target &target = context_.target(post.peer);
  const uint8_t in = post.sends ? Wait::sending : Wait::receiving;
  P2pWork work = p2p_of(launch_.copies.place(target.serializers[post.sends ? 1 : 0], post.block,
                                             StagingCopies::use_of(post.sends)),
                        post.tag);
  if (!target.connections || target.connections->transport() == 0) {
    P2pRelay &relay = context_.relay(post.peer);
    p2p_.add(relay.connection(post.sends), in, work);
    expect(relay);
    return transport_of(net::Kind::pml);
  }
  const Connections &pair = *target.connections;
  // A send that is read in place ends only when it has been received, which a short one need not
  // wait for.
  if (post.sends && work.bytes > P2pFifo::slot_bytes && pair.shows()) {
    const ProcessId receiver = pair.peer(post.peer > communicator_.mpi.rank ? 1 : 0).process;
    work.registered = launch_.regions.mapped_to(receiver, work.data, work.bytes);
  }
  p2p_.add(pair.connection(post.sends), in, work, pair.team().lanes);
  return pair.transport();
}

} // namespace gpuccl::stream
