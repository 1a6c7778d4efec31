#include "plan/schedule/terms.hpp"

#include <algorithm>

namespace gpuccl::planner {

Term Terms::reduce(std::span<const Term> operands) {
  Reduction reduction;
  reduction.chunk = chunk(operands[0]);
  for (size_t index = 0; index < operands.size(); ++index) {
    reduction.operands.at(index) = operands[index];
    reduction.weight += weight(operands[index]);
    reduction.lowest_input = std::min(reduction.lowest_input, lowest_input(operands[index]));
  }
  reductions_.push_back(reduction);
  return inputs_ + reductions_.size() - 1;
}

std::vector<int> Terms::spell(Term term) const {
  std::vector<int> spelling;
  spell(term, spelling);
  return spelling;
}

void Terms::spell(Term term, std::vector<int> &spelling) const {
  if (term < inputs_) {
    spelling.push_back(static_cast<int>(term / chunks_));
    return;
  }
  std::array<Term, 3> operands = reductions_[term - inputs_].operands;
  if (lowest_input(operands[1]) < lowest_input(operands[0])) {
    std::swap(operands[0], operands[1]);
  }
  spelling.push_back(opening);
  for (const Term operand : operands) {
    if (operand != unwritten) {
      spell(operand, spelling);
    }
  }
  spelling.push_back(closing);
}

} // namespace gpuccl::planner
