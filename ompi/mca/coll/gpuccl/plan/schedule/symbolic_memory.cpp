#include "plan/schedule/symbolic_memory.hpp"

namespace gpuccl::planner {

using std::to_string;

SymbolicMemory::SymbolicMemory(const ScheduleShape &shape, History &history)
    : shape_(shape), history_(history),
      terms_(shape.ranks, Cells(shape, shape.root).chunks(Area::input)) {
  for (int rank = 0; rank < shape.ranks; ++rank) {
    const Cells layout(shape, rank);
    std::vector<Cell> cells(layout.size());
    for (uint32_t chunk = 0; chunk < layout.chunks(Area::input); ++chunk) {
      cells[layout.of({Area::input, chunk})].term = terms_.input(rank, chunk);
    }
    ranks_.push_back({layout, std::move(cells)});
  }
}

Term SymbolicMemory::run(Moment now, const Step &step, uint32_t offset, Term received) {
  const ChunkIndex target{step.target.area, step.target.index + offset};
  std::array<Term, 3> operands{};
  size_t count = 0;
  if (step.receives) {
    operands[count++] = received;
  }
  if (step.reads) {
    operands[count++] = read(now, {step.source.area, step.source.index + offset});
  }
  if (step.accumulates) {
    operands[count++] = read(now, target);
  }
  const Term value = count == 1 ? operands[0] : reduce(now, std::span(operands).first(count));
  if (step.writes) {
    write(now, target, value);
  }
  return value;
}

SymbolicMemory::Cell &SymbolicMemory::cell_at(Moment now, ChunkIndex chunk) {
  Rank &rank = ranks_[history_.site(now).rank];
  return rank.cells[rank.layout.of(chunk)];
}

Term SymbolicMemory::read(Moment now, ChunkIndex chunk) {
  Cell &cell = cell_at(now, chunk);
  if (cell.term == unwritten) {
    throw ScheduleError(history_.site(now), "it reads " + name_of(chunk) + " before any write");
  }
  check_order({cell.writer, true}, {now, false}, chunk);
  if (cell.reader != no_reader && history_.in_one_lane(readers_[cell.reader].moment, now)) {
    readers_[cell.reader].moment = now;
  } else {
    readers_.push_back({now, cell.reader});
    cell.reader = readers_.size() - 1;
  }
  return cell.term;
}

void SymbolicMemory::write(Moment now, ChunkIndex chunk, Term term) {
  const uint32_t part = terms_.chunk(term) % shape_.block_chunks;
  if (chunk.area != Area::scratch && chunk.index % shape_.block_chunks != part) {
    throw ScheduleError(history_.site(now), "it writes part " + to_string(part) +
                                                " of a block to " + name_of(chunk) +
                                                ", which is another part");
  }
  Cell &cell = cell_at(now, chunk);
  check_order({cell.writer, true}, {now, true}, chunk);
  for (uint32_t reader = cell.reader; reader != no_reader; reader = readers_[reader].before) {
    check_order({readers_[reader].moment, false}, {now, true}, chunk);
  }
  cell = {term, now, no_reader};
}

Term SymbolicMemory::reduce(Moment now, std::span<const Term> operands) {
  for (const Term operand : operands.subspan(1)) {
    if (terms_.chunk(operand) != terms_.chunk(operands[0])) {
      throw ScheduleError(history_.site(now),
                          "it reduces input chunk " + to_string(terms_.chunk(operands[0])) +
                              " with input chunk " + to_string(terms_.chunk(operand)));
    }
  }
  const Term term = terms_.reduce(operands);
  if (terms_.weight(term) > static_cast<uint32_t>(shape_.ranks)) {
    throw ScheduleError(history_.site(now), "it counts some rank's input twice");
  }
  return term;
}

void SymbolicMemory::check_order(Access earlier, Access later, ChunkIndex chunk) {
  if (earlier.moment != never && !history_.orders(earlier, later)) {
    throw ScheduleError(history_.site(later.moment),
                        std::string("a race: it ") + (later.writes ? "writes " : "reads ") +
                            name_of(chunk) + ", which " + name_of(history_.site(earlier.moment)) +
                            " may be " + (earlier.writes ? "writing" : "reading"));
  }
}

void SymbolicMemory::check_result(int rank, ChunkIndex chunk, const Cell &cell) const {
  const auto fail = [&](const std::string &cause) {
    throw ScheduleError(cell.writer == never ? Site{rank} : history_.site(cell.writer),
                        name_of(chunk) + (cell.writer == never ? " is never written" : cause));
  };
  const Origin origin = origin_of(shape_, rank, chunk.index / shape_.block_chunks);
  const uint32_t wanted = origin.block * shape_.block_chunks + chunk.index % shape_.block_chunks;
  if (cell.term == unwritten || terms_.chunk(cell.term) != wanted) {
    fail(" ends up with other data than input chunk " + to_string(wanted));
  }
  std::vector<bool> counted(origin.last_rank - origin.first_rank + 1);
  for (const int contributor : terms_.spell(cell.term)) {
    if (contributor == Terms::opening || contributor == Terms::closing) {
      continue;
    }
    const size_t index = contributor - origin.first_rank;
    if (index >= counted.size() || counted[index]) {
      fail(" ends up with rank " + to_string(contributor) + "'s input once too often");
    }
    counted[index] = true;
  }
  for (size_t index = 0; index < counted.size(); ++index) {
    if (!counted[index]) {
      fail(" ends up without rank " + to_string(origin.first_rank + index) + "'s input");
    }
  }
}

bool SymbolicMemory::check_results() const {
  const auto cell_of = [&](int rank, ChunkIndex chunk) -> const Cell & {
    return ranks_[rank].cells[ranks_[rank].layout.of(chunk)];
  };
  bool same_bits = true;
  for (int rank = 0; rank < shape_.ranks; ++rank) {
    const bool as_first = shape_.kind == gpuccl_allreduce && rank > 0;
    for (uint32_t index = 0; index < ranks_[rank].layout.chunks(Area::output); ++index) {
      const ChunkIndex chunk{Area::output, index};
      const Cell &cell = cell_of(rank, chunk);
      if (!as_first) {
        check_result(rank, chunk, cell);
      } else if (const Term first = cell_of(0, chunk).term; cell.term != first) {
        check_result(rank, chunk, cell);
        same_bits = same_bits && terms_.spell(cell.term) == terms_.spell(first);
      }
    }
  }
  return same_bits;
}

} // namespace gpuccl::planner
