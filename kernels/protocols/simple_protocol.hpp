// Simple: a message is plain data in a slot. The sender owns the head, and the receiver the tail.
//
//     sender                                       receiver
//     waits until the tail frees a slot
//     writes the slot, and releases head + 1 --->  acquires the head, and reads the slot
//                                            <---  releases tail + 1
//
// Invariant: a slot is written only after its last reader has released it, and read only after its
// writer has. Both counters have 64 bits and only grow, so a stale one never passes for a new one.
// The executor calls them `arrived` and `credit`.
#pragma once

#include "kernels/arithmetic/combine.hpp"
#include "kernels/executor/task.hpp"

namespace gpuccl {

template <class Threads> struct SimpleProtocol {
  static constexpr bool flags_in_data = false;

  GPUCCL_SHARED static unsigned wire_bytes(unsigned length) { return length; }

  /// The message has arrived, so this always finishes.
  GPUCCL_SHARED static bool move(const Execution &execution, const SliceWork &work,
                                 uint32_t & /*first_seat*/) {
    if (!work.has(Instruction::writes) && !work.has(Instruction::sends)) {
      return true;
    }
    // The common case has a loop of its own, where all registers go to data in flight.
    if (work.divides(execution)) {
      sweep<false, executor_depth / 2, true>(execution, work);
    } else if (is_whole_vectors(work.first_local, work.bytes) &&
               is_whole_vectors(work.target, work.bytes)) {
      sweep<true, executor_depth>(execution, work);
    } else {
      sweep<false, executor_depth / 2>(execution, work);
    }
    return true;
  }

private:
  GPUCCL_SHARED static Vector either(bool first, const Vector &one, const Vector &other) {
    const uint64_t mask = first ? UINT64_MAX : 0;
    const auto left = same_bits<Halves>(one);
    const auto right = same_bits<Halves>(other);
    return same_bits<Vector>(Halves{{(left.word[0] & mask) | (right.word[0] & ~mask),
                                     (left.word[1] & mask) | (right.word[1] & ~mask)}});
  }

  template <bool Whole, unsigned Depth, bool Divides = false>
  GPUCCL_SHARED static void sweep(const Execution &execution, const SliceWork &work) {
    const unsigned stride = Threads::threads() * vector_bytes;
    GPUCCL_ROLLED
    for (unsigned at = Threads::thread() * vector_bytes; at < work.bytes; at += Depth * stride) {
      move_vectors<Whole, Depth, Divides>(execution, work,
                                          [=](unsigned i) { return at + i * stride; });
    }
  }

  template <bool Whole, unsigned Depth, bool Divides, class Offsets>
  GPUCCL_SHARED static void move_vectors(const Execution &execution, const SliceWork &work,
                                         Offsets offset_of) {
    const bool receives = work.has(Instruction::receives);
    const unsigned local_bytes = work.locals > 0 ? work.bytes : 0;
    Vector totals[Depth];
    Vector next[Depth] = {};
    if (receives) {
      load_vectors<Whole>(next, work.first_local, local_bytes, offset_of);
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Depth; ++i) {
        totals[i] =
            offset_of(i) < work.bytes ? SlotAccess::load(work.incoming + offset_of(i)) : Vector{};
      }
    } else {
      load_vectors<Whole>(totals, work.first_local, local_bytes, offset_of);
    }
    if (Divides && work.divides_operand(execution)) {
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Depth; ++i) {
        // The operand is in one of the two. Choosing by address would put both in scratch memory.
        const Vector scaled = Combiners::divide(
            execution.combiner, either(receives, next[i], totals[i]), execution.operand_divisor);
        next[i] = scaled;
        totals[i] = either(receives, totals[i], scaled);
      }
    }
    GPUCCL_ROLLED
    for (unsigned local = receives ? 0 : 1; local < work.locals; ++local) {
      if (local > 0) {
        load_vectors<Whole>(next, work.target, work.bytes, offset_of);
      }
      Combiners::combine(execution.combiner, totals, next, work.bytes, offset_of);
    }
    if (Divides && work.divides_result(execution)) {
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Depth; ++i) {
        totals[i] = Combiners::divide(execution.combiner, totals[i], execution.result_divisor);
      }
    }
    if (work.has(Instruction::sends)) {
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Depth; ++i) {
        if (offset_of(i) < work.bytes) {
          SlotAccess::store(work.outgoing + offset_of(i), totals[i]);
        }
      }
    }
    if (work.has(Instruction::writes)) {
      store_vectors<Whole>(totals, work.target, work.bytes, offset_of);
    }
  }
};

} // namespace gpuccl
