#include "plan/schedule/buffers.hpp"

#include <algorithm>
#include <array>

namespace gpuccl::planner {
namespace {

struct BlockCounts {
  int input;
  int output;
};

BlockCounts blocks_of(const ScheduleShape &shape, int rank) {
  const int at_root = rank == shape.root ? 1 : 0;
  switch (shape.kind) {
  case gpuccl_allgather: return {1, shape.ranks};
  case gpuccl_alltoall: return {shape.ranks, shape.ranks};
  case gpuccl_bcast: return {at_root, 1};
  case gpuccl_exscan: return {1, rank > 0 ? 1 : 0};
  case gpuccl_gather: return {1, at_root * shape.ranks};
  case gpuccl_reduce: return {1, at_root};
  case gpuccl_reduce_scatter_block: return {shape.ranks, 1};
  case gpuccl_scatter: return {at_root * shape.ranks, 1};
  default: return {1, 1};
  }
}

} // namespace

std::string_view name_of(gpuccl_kind kind) {
#define GPUCCL_KIND_TEXT(name) #name,
  static constexpr std::array<std::string_view, gpuccl_kinds> names{
      GPUCCL_FOR_EACH_KIND(GPUCCL_KIND_TEXT) "reduce_local"};
#undef GPUCCL_KIND_TEXT
  return names.at(kind);
}

std::string name_of(ChunkIndex chunk) {
  constexpr std::array areas{"input chunk ", "output chunk ", "scratch chunk "};
  return areas.at(static_cast<size_t>(chunk.area)) + std::to_string(chunk.index);
}

bool has_schedules(gpuccl_kind kind) {
  return combines(kind) || has_block_for_each_rank(kind) || kind == gpuccl_bcast;
}

bool has_root(gpuccl_kind kind) {
  return kind == gpuccl_bcast || kind == gpuccl_reduce || kind == gpuccl_gather ||
         kind == gpuccl_scatter;
}

bool combines(gpuccl_kind kind) {
  return kind == gpuccl_allreduce || kind == gpuccl_reduce || kind == gpuccl_scan ||
         kind == gpuccl_exscan || kind == gpuccl_reduce_scatter_block;
}

bool has_block_for_each_rank(gpuccl_kind kind) {
  return kind == gpuccl_allgather || kind == gpuccl_alltoall || kind == gpuccl_gather ||
         kind == gpuccl_scatter || kind == gpuccl_reduce_scatter_block;
}

Origin origin_of(const ScheduleShape &shape, int rank, int output_block) {
  switch (shape.kind) {
  case gpuccl_allgather:
  case gpuccl_gather: return {output_block, output_block, 0};
  case gpuccl_alltoall: return {output_block, output_block, rank};
  case gpuccl_bcast: return {shape.root, shape.root, 0};
  case gpuccl_exscan: return {0, rank - 1, 0};
  case gpuccl_reduce_scatter_block: return {0, shape.ranks - 1, rank};
  case gpuccl_scan: return {0, rank, 0};
  case gpuccl_scatter: return {shape.root, shape.root, rank};
  default: return {0, shape.ranks - 1, 0};
  }
}

Cells::Cells(const ScheduleShape &shape, int rank) {
  const BlockCounts blocks = blocks_of(shape, rank);
  const size_t block = shape.block_chunks;
  auto &[input, output, scratch] = spans_;
  input.chunks = blocks.input * block;
  output.chunks = blocks.output * block;
  if (!shape.in_place || blocks.input == 0 || blocks.output == 0) {
    output.first = input.chunks;
  } else if (shape.kind == gpuccl_scatter) {
    output.first = rank * block;
  } else {
    // Reduce_scatter leaves its result at the start, not at the rank's own block as NCCL does.
    input.first = blocks.input < blocks.output ? rank * block : 0;
    keeps_input_ = shape.kind == gpuccl_bcast;
  }
  scratch = {std::max(input.first + input.chunks, output.first + output.chunks),
             shape.most_scratch_chunks};
}

} // namespace gpuccl::planner
