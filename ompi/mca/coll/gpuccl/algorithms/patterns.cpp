#include "algorithms/patterns.hpp"

namespace gpuccl {
namespace {

void list_swaps(const Pattern &pattern, std::vector<Transfer> &transfers) {
  for (int a = 0; a < pattern.ranks; ++a) {
    transfers.push_back({Shape::fan, {a, 1, a}, {a, 1, a}, pattern.bytes, a});
    for (int b = a + 1; b < pattern.ranks; ++b) {
      const int owner = (a + b) % 2 == 0 ? a : b; // Gives each rank half of its pairs.
      transfers.push_back({Shape::swap, {a, 1, b}, {b, 1, a}, pattern.bytes, owner});
    }
  }
}

} // namespace

void list_transfers(const Pattern &pattern, std::vector<Transfer> &transfers) {
  const Blocks everyone{0, pattern.ranks, 0};
  transfers.clear();
  if (pattern.kind == gpuccl_allreduce) {
    transfers.push_back({Shape::fan, everyone, everyone, pattern.bytes});
  } else if (pattern.in_place) {
    list_swaps(pattern, transfers);
  } else {
    transfers.push_back({Shape::transpose, everyone, everyone, pattern.bytes});
  }
}

} // namespace gpuccl
