#include "test/executor/problem.hpp"

#include <algorithm>
#include <cstring>

namespace gpuccl::test {
namespace {

constexpr size_t margin = 256;

/// Sums a range of ranks' input blocks into an output block. A range of one is a copy.
struct Recipe {
  int first_rank;
  int last_rank;
  int block;
};

size_t input_blocks(const ScheduleShape &shape, int rank) {
  switch (shape.kind) {
  case gpuccl_alltoall:
  case gpuccl_reduce_scatter_block: return shape.ranks;
  case gpuccl_scatter: return rank == shape.root ? shape.ranks : 0;
  case gpuccl_bcast: return rank == shape.root ? 1 : 0;
  default: return 1;
  }
}

std::vector<Recipe> output_blocks(const ScheduleShape &shape, int rank) {
  using Recipes = std::vector<Recipe>;
  const int last = shape.ranks - 1;
  Recipes from_each;
  for (int other = 0; other <= last; ++other) {
    from_each.push_back({other, other, shape.kind == gpuccl_alltoall ? rank : 0});
  }
  switch (shape.kind) {
  case gpuccl_allgather:
  case gpuccl_alltoall: return from_each;
  case gpuccl_gather: return rank == shape.root ? from_each : Recipes{};
  case gpuccl_bcast: return {{shape.root, shape.root, 0}};
  case gpuccl_scatter: return {{shape.root, shape.root, rank}};
  case gpuccl_reduce: return rank == shape.root ? Recipes{{0, last, 0}} : Recipes{};
  case gpuccl_reduce_scatter_block: return {{0, last, rank}};
  case gpuccl_scan: return {{0, rank, 0}};
  case gpuccl_exscan: return rank > 0 ? Recipes{{0, rank - 1, 0}} : Recipes{};
  default: return {{0, last, 0}};
  }
}

Image lay_out(const Problem &problem, int rank, size_t alignment, std::mt19937_64 &random) {
  const ScheduleShape &shape = problem.shape;
  const size_t input_bytes = input_blocks(shape, rank) * problem.block_bytes;
  const size_t output_bytes = output_blocks(shape, rank).size() * problem.block_bytes;
  const auto start_after = [&](size_t end) {
    return round_up(end, margin) + margin + random() % 16 * alignment;
  };
  Image image;
  image.input = start_after(0);
  image.output = shape.in_place ? image.input : start_after(image.input + input_bytes);
  if (shape.in_place && input_bytes > 0 && output_bytes > 0) {
    const bool gathers = shape.kind == gpuccl_allgather || shape.kind == gpuccl_gather;
    image.input += gathers ? rank * problem.block_bytes : 0;
    image.output += shape.kind == gpuccl_scatter ? rank * problem.block_bytes : 0;
  }
  const size_t end = std::max(image.input + input_bytes, image.output + output_bytes);
  image.before.resize(round_up(end, margin) + margin);
  for (size_t at = 0; at < image.before.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&image.before[at], &word, sizeof word);
  }
  image.after = image.before;
  return image;
}

/// Little-endian, byte by byte.
void add(char *total, const char *next, size_t bytes, size_t element_bytes) {
  for (size_t first = 0; first < bytes; first += element_bytes) {
    unsigned carry = 0;
    for (size_t at = first; at < first + element_bytes; ++at) {
      carry = (carry >> 8) + static_cast<uint8_t>(total[at]) + static_cast<uint8_t>(next[at]);
      total[at] = static_cast<char>(carry);
    }
  }
}

gpuccl_element unsigned_element(size_t bytes) {
  switch (bytes) {
  case 1: return GPUCCL_ELEMENT_U8;
  case 2: return GPUCCL_ELEMENT_U16;
  case 4: return GPUCCL_ELEMENT_U32;
  default: return GPUCCL_ELEMENT_U64;
  }
}

} // namespace

Problem make_problem(const ScheduleShape &shape, Sizes sizes, std::mt19937_64 &random) {
  const size_t block = sizes.count * sizes.element_bytes;
  Problem problem{shape, block, {}, {}};
  for (int rank = 0; rank < shape.ranks; ++rank) {
    problem.images.push_back(lay_out(problem, rank, sizes.alignment, random));
  }
  for (int rank = 0; rank < shape.ranks; ++rank) {
    char *output = &problem.images[rank].after[problem.images[rank].output];
    for (const Recipe &recipe : output_blocks(shape, rank)) {
      std::fill_n(output, block, 0);
      for (int other = recipe.first_rank; other <= recipe.last_rank; ++other) {
        const Image &theirs = problem.images[other];
        add(output, &theirs.before[theirs.input + recipe.block * block], block,
            sizes.element_bytes);
      }
      if (recipe.first_rank < recipe.last_rank) {
        problem.reduction = {unsigned_element(sizes.element_bytes), GPUCCL_OPERATOR_SUM};
      }
      output += block;
    }
  }
  return problem;
}

std::string Problem::fault_in(int rank, const Bytes &memory) const {
  const Image &image = images[rank];
  Bytes expected = image.after;
  // In place, MPI lets these two leave anything in the part of the input that is not output.
  const size_t outputs = output_blocks(shape, rank).size();
  if (shape.in_place &&
      (shape.kind == gpuccl_reduce_scatter_block || shape.kind == gpuccl_exscan)) {
    const size_t first = image.input + outputs * block_bytes;
    std::copy_n(&memory[first], (input_blocks(shape, rank) - outputs) * block_bytes,
                &expected[first]);
  }
  if (memory == expected) {
    return {};
  }
  const auto at = std::ranges::mismatch(memory, expected).in1 - memory.begin();
  return "rank " + std::to_string(rank) + " is wrong at byte " +
         std::to_string(at - static_cast<ptrdiff_t>(image.output)) + " from its output";
}

} // namespace gpuccl::test
