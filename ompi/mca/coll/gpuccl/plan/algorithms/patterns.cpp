#include "plan/algorithms/patterns.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

class Lister {
public:
  Lister(const Pattern &pattern, std::vector<Transfer> &transfers)
      : pattern_(pattern), transfers_(transfers), ranks_(static_cast<int>(pattern.shapes.size())) {}

  std::optional<Misfit> list() {
    const int root = pattern_.root;
    switch (pattern_.kind) {
    case gpuccl_allreduce: add(Shape::fan, all(0), all(0)); break;
    case gpuccl_reduce: add(Shape::fan, all(0), {root, 1, 0}); break;
    case gpuccl_bcast: add(Shape::fan, {root, 1, 0}, all(0)); break;
    case gpuccl_scan: add(Shape::prefix, all(0), all(0)); break;
    case gpuccl_exscan: add(Shape::prefix, {0, ranks_ - 1, 0}, {1, ranks_ - 1, 0}); break;
    case gpuccl_alltoall:
    case gpuccl_alltoallv:
    case gpuccl_alltoallw: exchange(); break;
    default:
      for (int rank = 0; rank < ranks_; ++rank) {
        part_of(rank);
      }
    }
    if (gathers_from_neighbors()) {
      // Copies of one block then follow each other, and become one move that reads it once.
      std::ranges::sort(transfers_, {}, &Transfer::owner);
    }
    return misfit_;
  }

private:
  [[nodiscard]] bool gathers_from_neighbors() const {
    return pattern_.kind == gpuccl_neighbor_allgather ||
           pattern_.kind == gpuccl_neighbor_allgatherv;
  }
  [[nodiscard]] Blocks all(int block) const { return {0, ranks_, block}; }
  [[nodiscard]] const BufferShape &shape(int rank, Side side) const {
    return pattern_.shapes[rank][side];
  }

  /// The owner is the end that has one rank, so that data crosses a link once.
  void part_of(int rank) {
    const int root = pattern_.root;
    switch (pattern_.kind) {
    case gpuccl_allgather:
    case gpuccl_allgatherv: return add(Shape::fan, {rank, 1, 0}, all(rank), rank);
    case gpuccl_gather:
    case gpuccl_gatherv: return add(Shape::fan, {rank, 1, 0}, {root, 1, rank}, rank);
    case gpuccl_scatter:
    case gpuccl_scatterv: return add(Shape::fan, {root, 1, rank}, {rank, 1, 0}, rank);
    case gpuccl_reduce_scatter:
    case gpuccl_reduce_scatter_block: return add(Shape::fan, all(rank), {rank, 1, 0}, rank);
    default: return from_neighbors(rank);
    }
  }

  void exchange() {
    const bool even = std::ranges::all_of(pattern_.shapes, [](const RankShape &shape) {
      return shape[send_side].table == nullptr && shape[recv_side].table == nullptr;
    });
    if (even && !pattern_.in_place) {
      return add(Shape::transpose, all(0), all(0));
    }
    for (int a = 0; a < ranks_; ++a) {
      for (int b = pattern_.in_place ? a : 0; b < ranks_; ++b) {
        // Each rank owns half of its swaps.
        const bool swaps = pattern_.in_place && a != b;
        add(swaps ? Shape::swap : Shape::fan, {a, 1, b}, {b, 1, a},
            swaps && (a + b) % 2 == 1 ? b : a);
      }
    }
  }

  void from_neighbors(int rank) {
    const bool gathers = gathers_from_neighbors();
    const BufferShape &recv = shape(rank, recv_side);
    std::vector<int> repeats(ranks_);
    for (int block = 0; block < recv.blocks; ++block) {
      const BlockEntry &wanted = recv.table[block];
      if (wanted.peer < 0) {
        continue;
      }
      const BufferShape &send = shape(wanted.peer, send_side);
      int found = 0;
      while (!gathers && found < send.blocks &&
             (send.table[found].peer != rank || send.table[found].edge != wanted.edge)) {
        ++found;
      }
      if (found < send.blocks) {
        add(Shape::fan, {wanted.peer, 1, found}, {rank, 1, block}, wanted.peer,
            repeats[wanted.peer]);
        repeats[wanted.peer] += wanted.bytes > 0 ? 1 : 0;
      } else if (wanted.bytes > 0) {
        misfit_ = {wanted.peer, rank, 0, wanted.bytes};
      }
    }
  }

  void add(Shape form, Blocks sources, Blocks targets, int owner = Transfer::sliced,
           int repeat = 0) {
    if (sources.ranks == 0) {
      return;
    }
    const size_t bytes = shape(sources.first_rank, send_side).bytes_of(sources.block);
    check(sources, send_side, sources.first_rank, bytes);
    check(targets, recv_side, sources.first_rank, bytes);
    if (bytes > 0) {
      transfers_.push_back({form, sources, targets, bytes, owner, repeat});
    }
  }

  void check(const Blocks &blocks, Side side, int source, size_t bytes) {
    for (int rank = blocks.first_rank; rank < blocks.first_rank + blocks.ranks; ++rank) {
      const BufferShape &buffer = shape(rank, side);
      if (buffer.blocks > 0 && buffer.bytes_of(blocks.block) != bytes) {
        misfit_ = {source, rank, bytes, buffer.bytes_of(blocks.block)};
      }
    }
  }

  const Pattern &pattern_;
  std::vector<Transfer> &transfers_;
  int ranks_;
  std::optional<Misfit> misfit_;
};

} // namespace

std::optional<Misfit> list_transfers(const Pattern &pattern, std::vector<Transfer> &transfers) {
  transfers.clear();
  return Lister(pattern, transfers).list();
}

} // namespace gpuccl
