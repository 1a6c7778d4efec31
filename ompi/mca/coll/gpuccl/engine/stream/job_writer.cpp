#include "engine/stream/job_writer.hpp"

#include "algorithms/stream_round.hpp"
#include "engine/signature.hpp"

namespace gpuccl::stream {
namespace {

Signature signature_of(const RoundRequest &request) {
  const bool even = !has_private_counts(request.kind) && request.kind != gpuccl_allgatherv &&
                    request.kind != gpuccl_reduce_scatter;
  Signature signature{};
  signature.block_bytes = even ? (request.recv.empty() ? request.send : request.recv)[0].size() : 0;
  signature.kind = request.kind;
  signature.root = request.root;
  signature.element = request.reduction.element;
  signature.op = request.reduction.op;
  return signature;
}

/// For a reduction, whose elements may have holes.
size_t span_of(const Block &block) {
  return block.count > 0 ? (block.count - 1) * block.type.extent + block.type.span : 0;
}

} // namespace

size_t JobWriter::open_job() {
  const size_t start = words_.size();
  words_.resize(start + sizeof(Job) / sizeof(uint64_t));
  return start;
}

void JobWriter::close_job(size_t start, Endpoint &endpoint, Job::Type type, size_t count,
                          unsigned blocks) {
  Job job{endpoint.sentry.status(),
          static_cast<uint32_t>((words_.size() - start) * sizeof(uint64_t)), 0, 0, 0};
  job.count = count;
  job.blocks = blocks;
  job.type = static_cast<uint32_t>(type);
  std::memcpy(&words_[start], &job, sizeof job);
  blocks_ += blocks;
}

void JobWriter::add_rounds(Endpoint &endpoint, std::span<const Request *const> requests) {
  Endpoint::Way &way = endpoint.way(Link::everyone);
  const size_t start = open_job();
  append(std::span(&way.link.crew(), 1));
  unsigned lanes = 0;
  for (const Request *request : requests) {
    lanes = std::max(lanes, add_round(*request->collective, endpoint, way));
  }
  close_job(start, endpoint, Job::Type::rounds, requests.size(), lanes);
}

std::span<char> JobWriter::place(const Collective &collective, Side side, int index,
                                 Strand &strand) {
  Block block = (side == send_side ? collective.send : collective.recv).block(index);
  if (!reduces(collective.call.kind)) {
    return block.contiguous() || block.bytes() == 0
               ? std::span(block.first(), block.bytes())
               : detours_.pack(strand, block, side == send_side ? Detours::read : Detours::written);
  }
  // In place, the result would overwrite uneven blocks that other lanes have yet to read.
  if (collective.in_place && collective.call.kind == gpuccl_reduce_scatter && side == send_side &&
      block.count > 0) {
    block.type.size = span_of(block);
    block.type.solid = true;
    block.count = 1;
    return detours_.pack(strand, block, Detours::read);
  }
  return {block.first(), span_of(block)};
}

unsigned JobWriter::add_round(const Collective &collective, Endpoint &endpoint,
                              Endpoint::Way &way) {
  const Crew &crew = way.link.crew();
  const int sent = collective.send.blocks();
  std::pmr::vector<std::span<char>> blocks(sent + collective.recv.blocks(), words_.get_allocator());
  for (int index = 0; index < std::ssize(blocks); ++index) {
    blocks[index] = index < sent ? place(collective, send_side, index, way.strands[0])
                                 : place(collective, recv_side, index - sent, way.strands[0]);
  }
  const RoundRequest request{collective.call.kind,
                             collective.call.root,
                             *collective.reduction,
                             std::span(blocks).first(sent),
                             std::span(blocks).subspan(sent),
                             collective.facts};
  std::pmr::vector<Leg> legs(crew.ranks, words_.get_allocator());
  Round round = write_round(request, crew, legs);
  if (const Leg &own = legs[crew.rank];
      own.from != nullptr && own.to != nullptr && own.from_bytes != own.to_bytes) {
    throw misfit(signature_of(request), crew.rank, own.from_bytes, crew.rank, own.to_bytes);
  }
  for (int rank = 0; rank < crew.ranks; ++rank) {
    legs[rank].outbox = way.link.outbox(rank);
  }
  round.signature = same_bits<uint64_t>(signature_of(request));
  round.shown =
      way.link.shows() && !regions_.empty() && can_be_shown(round, legs) && show(way.link, legs);
  append(std::span(&round, 1));
  append(std::span(legs));
  collective.note(
      {Algorithm::direct, endpoint.device->runtime().backend(),
       static_cast<uint16_t>(round.shown ? unsigned{zero_copy} : way.link.transport())});
  return round.lanes;
}

bool JobWriter::show(const Link &link, std::span<Leg> legs) {
  bool all = true;
  for (int rank = 0; all && rank < std::ssize(legs); ++rank) {
    Leg &leg = legs[rank];
    leg.shown_from = regions_.shown_to(link.process_of(rank), leg.from, leg.from_bytes);
    leg.shown_to = regions_.shown_to(link.process_of(rank), leg.to, leg.to_bytes);
    all = (leg.shown_from != 0 || leg.from_bytes == 0) && (leg.shown_to != 0 || leg.to_bytes == 0);
  }
  return all;
}

// As in the `pairwise` schedule, a pair's distance from sender to receiver gives its channels.
void JobWriter::add_mail(Endpoint &endpoint, std::span<const Post> posts) {
  const gpuccl_communicator &communicator = endpoint.sentry.communicator;
  std::vector<Chute> chutes;
  std::vector<Letter> letters;
  unsigned parts = 0;
  unsigned most_blocks = 0;
  for (const Post &post : posts) {
    Endpoint::Way &way = endpoint.way(post.peer);
    if (chutes.empty() || chutes.back().peer != post.peer || chutes.back().sends != post.sends) {
      if (chutes.size() == Chute::most_in_job) {
        add_mail(endpoint, posts.subspan(letters.size()));
        break;
      }
      chutes.emplace_back(way.link.chute(post.sends)).first_letter = letters.size();
      parts += chutes.back().parts;
      most_blocks = std::max<unsigned>(most_blocks, way.link.crew().lanes);
    }
    ++chutes.back().letters;
    const Block &block = post.block;
    const std::span<char> data =
        block.contiguous() || block.bytes() == 0
            ? std::span(block.first(), block.bytes())
            : detours_.pack(way.strands[post.sends ? 1 : 0], block, Detours::use_of(post.sends));
    // A shown send ends only when it has been received, which a short one need not wait for.
    const bool shows = post.sends && way.link.shows() && data.size() > Mailbox::slot_bytes;
    const int receiver = way.link.process_of(post.peer > communicator.rank ? 1 : 0);
    letters.push_back({data.data(), data.size(),
                       shows ? regions_.shown_to(receiver, data.data(), data.size()) : 0,
                       post.tag});
  }
  const unsigned blocks = std::min(parts, most_blocks);
  for (Chute &chute : chutes) {
    const int ahead = (chute.peer - communicator.rank) * (chute.sends ? 1 : -1);
    chute.channel = (ahead + communicator.size) % communicator.size * chute.parts % blocks;
  }
  const size_t start = open_job();
  append(std::span(chutes));
  append(std::span(letters));
  close_job(start, endpoint, Job::Type::mail, chutes.size(), blocks);
}

void JobWriter::add_gate(Endpoint &endpoint, Gate *gate) {
  const size_t start = open_job();
  const Stay stay{gate, endpoint.guard()};
  append(std::span(&stay, 1));
  close_job(start, endpoint, Job::Type::gate, 1, 1);
}

} // namespace gpuccl::stream
