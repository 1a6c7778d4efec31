#include "algorithms/serve.hpp"

#include "schedule/cost_model.hpp"

namespace gpuccl {
namespace {

uint64_t *list_blocks(uint64_t *word, std::span<const View> views, const Blocks &blocks,
                      size_t offset) {
  for (const View &view : views.subspan(blocks.first_rank, blocks.ranks)) {
    *word++ = word_of(view.block(blocks.block) + offset);
  }
  return word;
}

uint64_t *list_rows(uint64_t *word, std::span<const View> views, const Blocks &blocks) {
  for (const View &view : views.subspan(blocks.first_rank, blocks.ranks)) {
    *word++ = word_of(view.block(blocks.block));
    *word++ = static_cast<uint64_t>(view.stride);
  }
  return word;
}

void fan(const Blocks &sources, const Blocks &targets, const Round &round, size_t offset,
         size_t bytes, BatchWriter &writer) {
  if (sources.ranks == 1 && targets.ranks == 1) {
    writer.copy(round.send[sources.first_rank].block(sources.block) + offset,
                round.recv[targets.first_rank].block(targets.block) + offset, bytes);
    return;
  }
  uint64_t *words = writer.add(Shape::fan, sources.ranks, targets.ranks, bytes);
  list_blocks(list_blocks(words, round.send, sources, offset), round.recv, targets, offset);
}

void swap(const Transfer &transfer, const Round &round, size_t bytes, BatchWriter &writer) {
  uint64_t *words = writer.add(Shape::swap, 2, 2, bytes);
  words = list_blocks(words, round.send, transfer.sources, 0);
  words = list_blocks(words, round.send, transfer.targets, 0);
  words = list_blocks(words, round.recv, transfer.targets, 0);
  list_blocks(words, round.recv, transfer.sources, 0);
}

/// The part of a transpose that goes from one run of ranks to another.
void transpose(Shape shape, Blocks sources, Blocks targets, const Round &round, size_t bytes,
               BatchWriter &writer) {
  sources.block = targets.first_rank;
  targets.block = sources.first_rank;
  uint64_t *words = writer.add(shape, sources.ranks, targets.ranks, bytes);
  list_rows(list_rows(words, round.send, sources), round.recv, targets);
}

/// A server reads its own ranks' blocks and writes to everyone, as links prefer writes.
void push_transpose(const Transfer &transfer, const Servers &servers, int server,
                    const Round &round, size_t bytes, BatchWriter &writer) {
  for (int first = 0; first < transfer.sources.ranks; ++first) {
    int end = first;
    while (end < transfer.sources.ranks && servers.of_rank[end] == server) {
      ++end;
    }
    if (end > first) {
      transpose(servers.linked ? Shape::spread_transpose : Shape::transpose,
                {first, end - first, 0}, transfer.targets, round, bytes, writer);
      first = end;
    }
  }
}

bool includes(const Blocks &blocks, int rank) {
  return rank >= blocks.first_rank && rank < blocks.first_rank + blocks.ranks;
}

} // namespace

void serve(std::span<const Transfer> transfers, const Servers &servers, int rank,
           const Round &round, BatchWriter &writer) {
  const int server = servers.of_rank[rank];
  for (const Transfer &transfer : transfers) {
    const size_t bytes = round.bytes_of(transfer.bytes);
    const bool sliced = transfer.owner == Transfer::sliced;
    if (bytes == 0 || (!sliced && servers.of_rank[transfer.owner] != server)) {
      continue;
    }
    if (transfer.shape == Shape::transpose) {
      push_transpose(transfer, servers, server, round, bytes, writer);
    } else if (transfer.shape == Shape::swap) {
      swap(transfer, round, bytes, writer);
    } else {
      const size_t slice = sliced ? cost::slice_bytes(bytes, servers.count) : bytes;
      const size_t offset = sliced ? server * slice : 0;
      if (offset < bytes) {
        fan(transfer.sources, transfer.targets, round, offset, smaller(slice, bytes - offset),
            writer);
      }
    }
  }
}

void deliver(std::span<const Transfer> transfers, int rank, const Round &round,
             BatchWriter &writer) {
  for (const Transfer &transfer : transfers) {
    if (!includes(transfer.targets, rank)) {
      continue;
    }
    const Blocks target{rank, 1, transfer.targets.block};
    if (transfer.shape == Shape::transpose) {
      transpose(Shape::transpose, transfer.sources, target, round, transfer.bytes, writer);
    } else {
      fan(transfer.sources, target, round, 0, transfer.bytes, writer);
    }
  }
}

} // namespace gpuccl
