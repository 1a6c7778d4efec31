// The stream kernel's threads on a GPU. The one kernel has every reduction, so that a group is one
// launch.
#pragma once

#include "kernels/arithmetic/reduce.hpp"
#include "kernels/program/gpu_threads.hpp"
#include "kernels/program/operands.hpp"
#include "kernels/vectors.hpp"

namespace gpuccl::stream {

template <class From, class To> struct Passage : VectorAccess<uint32_t> {
  __device__ static Vector load(const char *from) { return From::load(from); }
  __device__ static void store(char *to, const Vector &value) { To::store(to, value); }
};

/// As reduce_units, but it has all addresses of a group before it loads from any. A load of one
/// would otherwise wait behind the data of the last.
template <class Op, unsigned Group, unsigned Depth>
__device__ inline void fold_vectors(const Operands &operands, unsigned bytes, unsigned thread) {
  using Value = typename VectorAccess<typename Op::Word>::Value;
  constexpr unsigned step = workers * vector_bytes;
  GPUCCL_ROLLED
  for (unsigned at = thread * vector_bytes; at < bytes; at += step * Depth) {
    const auto inside = [&](unsigned unit) { return unit == 0 || at + unit * step < bytes; };
    Totals<Op, Value> totals[Depth] = {};
    GPUCCL_ROLLED
    for (unsigned first = 0; first < operands.sources; first += Group) {
      const char *sources[Group];
      Vector values[Group * Depth] = {};
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Group; ++i) {
        sources[i] = operands.source(smaller(first + i, operands.sources - 1)) + at;
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Group * Depth; ++i) {
        if (first + i / Depth < operands.sources && inside(i % Depth)) {
          values[i] = StreamingAccess::load(sources[i / Depth] + i % Depth * step);
        }
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Group * Depth; ++i) {
        if (first + i / Depth == 0) {
          totals[i % Depth].start(same_bits<Value>(values[i]));
        } else if (first + i / Depth < operands.sources) {
          totals[i % Depth].add(same_bits<Value>(values[i]));
        }
      }
    }
    Vector results[Depth];
    GPUCCL_UNROLL
    for (unsigned unit = 0; unit < Depth; ++unit) {
      results[unit] = same_bits<Vector>(totals[unit].finish(operands.sources));
    }
    constexpr unsigned fan = 4;
    GPUCCL_ROLLED
    for (unsigned first = 0; first < operands.targets; first += fan) {
      char *targets[fan];
      GPUCCL_UNROLL
      for (unsigned i = 0; i < fan; ++i) {
        targets[i] = operands.target(smaller(first + i, operands.targets - 1)) + at;
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < fan * Depth; ++i) {
        if (first + i / Depth < operands.targets && inside(i % Depth)) {
          char *const to = targets[i / Depth] + i % Depth * step;
          first + i / Depth == operands.own_target ? StreamingAccess::store(to, results[i % Depth])
                                                   : SlotAccess::store(to, results[i % Depth]);
        }
      }
    }
  }
}

template <class Op>
__device__ __attribute__((noinline)) void fold_with(Operands operands, Share share) {
#if defined(__CUDA_ARCH__)
  __builtin_assume(__isShared(operands.places));
#endif
  using Single = SingleAccess<Op>;
  if constexpr (Op::relays && Op::vectorized) {
    using Word = typename Op::Word;
    const char *first = operands.target(0);
    const Cut cut = operands.aligned
                        ? Cut{0, share.bytes % vector_bytes, share.bytes & ~(vector_bytes - 1)}
                        : Cut::aligning(misalignment(first, Single::bytes) == 0 ? first : nullptr,
                                        share.bytes, vector_bytes, vector_bytes);
    const auto body = static_cast<unsigned>(cut.body);
    // Wide totals take the registers of a second vector.
    constexpr unsigned depth = sizeof(typename Fold<Op>::Total) > sizeof(Word) ? 1 : 2;
    constexpr bool common = std::is_same_v<Op, Sum<float>> || std::is_same_v<Op, Sum<double>>;
    if (!operands.aligned) {
      reduce_units<Op, UnalignedAccess<Word>, 2, 1>(operands, cut.body_of(share));
    } else if constexpr (std::is_same_v<Op, Copy>) {
      fold_vectors<Op, 1, 4>(operands, body, share.thread);
    } else if (common && operands.sources <= 2) {
      fold_vectors<Op, 2, 4>(operands, body, share.thread);
    } else {
      fold_vectors<Op, 4, depth>(operands, body, share.thread);
    }
    cut.edges(Single::bytes, share, [&](uint64_t at) {
      reduce_units<Op, Single, 1, 1>(operands, {at, Single::bytes, 0, 1});
    });
  } else {
    reduce_units<Op, Single, 1, 1>(operands, share);
  }
}

struct GpuWorkers : GpuThreads {
  __device__ static void fold(Reduction reduction, const Operands &operands, uint64_t bytes) {
    fold_any(reduction, operands, {0, static_cast<unsigned>(bytes), worker(), stream::workers});
  }

  __device__ __attribute__((noinline)) static void carry(CopyKind kind, const char *from, char *to,
                                                         uint64_t bytes, unsigned thread,
                                                         unsigned threads) {
    constexpr unsigned depth = 8;
    constexpr uint64_t most_bytes = 1 << 30;
    GPUCCL_ROLLED
    for (uint64_t length = 0; bytes > 0; from += length, to += length, bytes -= length) {
      length = smaller(bytes, most_bytes);
      const bool aligned = (misalignment(from) | misalignment(to)) == 0;
      const Share body{0, aligned ? static_cast<unsigned>(length) & ~(vector_bytes - 1) : 0, thread,
                       threads};
      if (kind == CopyKind::to_slot) {
        copy_units<Passage<StreamingAccess, SlotAccess>, 1, depth>({from}, {to}, body);
      } else if (kind == CopyKind::from_slot) {
        copy_units<Passage<SlotAccess, StreamingAccess>, 1, depth>({from}, {to}, body);
      } else {
        copy_units<Passage<StreamingAccess, StreamingAccess>, 1, depth>({from}, {to}, body);
      }
      if (const auto rest = static_cast<unsigned>(length) - body.bytes; rest > 0) {
        copy<4>(from + body.bytes, to + body.bytes, rest, {0, rest, thread, threads});
      }
    }
  }

private:
  struct Folder {
    const Operands &operands;
    Share share;

    template <class Op> __device__ void operator()(Op /*op*/) const {
      fold_with<Op>(operands, share);
    }
  };

  __device__ __attribute__((noinline)) static void fold_any(Reduction reduction, Operands operands,
                                                            Share share) {
    visit_reduction(reduction, Folder{operands, share});
  }
};

} // namespace gpuccl::stream
