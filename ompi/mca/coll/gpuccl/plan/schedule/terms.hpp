// The verifier's symbolic values: a chunk of some rank's input, or a reduction of such.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace gpuccl::planner {

using Term = uint32_t;
constexpr Term unwritten = UINT32_MAX;

class Terms {
public:
  /// Begins and ends a reduction in a spelling.
  static constexpr int opening = -1;
  static constexpr int closing = -2;

  Terms(int ranks, uint32_t input_chunks) : chunks_(input_chunks), inputs_(ranks * input_chunks) {}

  [[nodiscard]] Term input(int rank, uint32_t chunk) const { return rank * chunks_ + chunk; }
  /// Two or three operands, all of the same input chunk.
  Term reduce(std::span<const Term> operands);

  /// The chunk of the inputs that it is made of.
  [[nodiscard]] uint32_t chunk(Term term) const {
    return term < inputs_ ? term % chunks_ : reductions_[term - inputs_].chunk;
  }
  /// How many inputs it has taken in, with repeats.
  [[nodiscard]] uint32_t weight(Term term) const {
    return term < inputs_ ? 1 : reductions_[term - inputs_].weight;
  }
  /// Its ranks, with brackets. Equal spellings give equal bits. Operations commute, so a
  /// reduction's first two operands go in the order of their lowest ranks.
  [[nodiscard]] std::vector<int> spell(Term term) const;

private:
  struct Reduction {
    std::array<Term, 3> operands{unwritten, unwritten, unwritten};
    uint32_t chunk = 0;
    uint32_t weight = 0;
    Term lowest_input = unwritten;
  };

  [[nodiscard]] Term lowest_input(Term term) const {
    return term < inputs_ ? term : reductions_[term - inputs_].lowest_input;
  }
  void spell(Term term, std::vector<int> &spelling) const;

  uint32_t chunks_;
  uint32_t inputs_;
  std::vector<Reduction> reductions_;
};

} // namespace gpuccl::planner
