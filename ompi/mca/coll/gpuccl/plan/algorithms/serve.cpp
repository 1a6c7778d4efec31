#include "plan/algorithms/serve.hpp"

#include "plan/schedule/cost_model.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

uint64_t *list_blocks(uint64_t *word, std::span<const View> views, const Blocks &blocks,
                      size_t offset) {
  for (const View &view : views.subspan(blocks.first_rank, blocks.ranks)) {
    *word++ = word_of(view.spot(blocks.block, offset).address);
  }
  return word;
}

uint64_t *list_rows(uint64_t *word, std::span<const View> views, const Blocks &blocks) {
  for (const View &view : views.subspan(blocks.first_rank, blocks.ranks)) {
    *word++ = word_of(view.spot(blocks.block).address);
    *word++ = view.stride;
  }
  return word;
}

/// One move for all contiguous targets, so that the source is fetched once.
void spread(const Spot &source, const Blocks &targets, const PipelineRound &round, size_t offset,
            size_t bytes, BatchWriter &writer) {
  std::array<uint64_t, max_node_ranks> together;
  unsigned count = 0;
  for (const View &view : round.recv.subspan(targets.first_rank, targets.ranks)) {
    if (view.order == View::Order::absent) {
      continue;
    }
    const Spot target = view.spot(targets.block, offset);
    if (source.strides != nullptr || target.strides != nullptr) {
      writer.copy(source, target, bytes);
    } else if (target.address != source.address) {
      together[count++] = word_of(target.address);
    }
  }
  if (count > 0) {
    writer.spread(source.address, std::span(together).first(count), bytes);
  }
}

void fan(Shape shape, const Blocks &sources, const Blocks &targets, const PipelineRound &round,
         size_t offset, size_t bytes, BatchWriter &writer) {
  if (writer.reduction().copies()) {
    spread(round.send[sources.first_rank].spot(sources.block, offset), targets, round, offset,
           bytes, writer);
  } else {
    uint64_t *words = writer.add(shape, sources.ranks, targets.ranks, bytes);
    list_blocks(list_blocks(words, round.send, sources, offset), round.recv, targets, offset);
  }
}

void swap(const Transfer &transfer, const PipelineRound &round, size_t bytes, BatchWriter &writer) {
  uint64_t *words = writer.add(Shape::swap, 2, 2, bytes);
  words = list_blocks(words, round.send, transfer.sources, 0);
  words = list_blocks(words, round.send, transfer.targets, 0);
  words = list_blocks(words, round.recv, transfer.targets, 0);
  list_blocks(words, round.recv, transfer.sources, 0);
}

/// The part of a transpose that goes from one run of ranks to another.
void transpose(Shape shape, Blocks sources, Blocks targets, const PipelineRound &round,
               size_t bytes, BatchWriter &writer) {
  sources.block = targets.first_rank;
  targets.block = sources.first_rank;
  uint64_t *words = writer.add(shape, sources.ranks, targets.ranks, bytes);
  list_rows(list_rows(words, round.send, sources), round.recv, targets);
}

/// A server reads its own ranks' blocks and writes to everyone, as links prefer writes.
void push_transpose(const Transfer &transfer, const Servers &servers, int server,
                    const PipelineRound &round, size_t bytes, BatchWriter &writer) {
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

} // namespace

View View::in_place(char *first, const BufferShape &shape, size_t start) {
  const Order order = shape.blocks == 0        ? Order::absent
                      : shape.table != nullptr ? Order::tabled
                                               : Order::even;
  return {order, first, shape.block_bytes, start, &shape};
}

Spot View::spot(int block, size_t offset) const {
  if (order == Order::even) {
    return {first + block * stride + start + offset};
  }
  const BlockEntry &entry = shape->table[block];
  if (order == Order::packed) {
    return {first + entry.packed_offset + offset};
  }
  if (entry.layout == BlockEntry::contiguous) {
    return {first + entry.offset + start + offset};
  }
  return {first + entry.offset, &shape->layouts[entry.layout], start + offset};
}

void serve(std::span<const Transfer> transfers, const Servers &servers, int rank,
           const PipelineRound &round, BatchWriter &writer) {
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
    } else if (!sliced || server != servers.spared) {
      const size_t slice =
          sliced ? cost::slice_bytes(bytes, servers.slices(), servers.launch) : bytes;
      const size_t offset = sliced ? (server - (server > servers.spared ? 1 : 0)) * slice : 0;
      if (offset < bytes) {
        fan(transfer.shape, transfer.sources, transfer.targets, round, offset,
            smaller(slice, bytes - offset), writer);
      }
    }
  }
}

void deliver(std::span<const Transfer> transfers, int rank, const PipelineRound &round,
             BatchWriter &writer) {
  for (const Transfer &transfer : transfers) {
    const int place = rank - transfer.targets.first_rank;
    if (place < 0 || place >= transfer.targets.ranks) {
      continue;
    }
    Blocks sources = transfer.sources;
    sources.ranks = transfer.shape == Shape::prefix ? place + 1 : sources.ranks;
    const Blocks target{rank, 1, transfer.targets.block};
    if (transfer.shape == Shape::transpose) {
      transpose(Shape::transpose, sources, target, round, transfer.bytes, writer);
    } else {
      fan(Shape::fan, sources, target, round, 0, transfer.bytes, writer);
    }
  }
}

} // namespace gpuccl
