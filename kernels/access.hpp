// The ways in which a thread reads and writes memory. None touches a byte outside a buffer.
#pragma once

#include "kernels/work.hpp"

#include <type_traits>

namespace gpuccl {

GPUCCL_SHARED unsigned misalignment(const void *address, unsigned unit = vector_bytes) {
  return reinterpret_cast<uintptr_t>(address) % unit;
}

template <class Word, unsigned Count> struct Words {
  static constexpr unsigned count = Count;
  Word word[Count];
};

#if defined(__HIP_DEVICE_COMPILE__)
using RawVector = uint32_t __attribute__((vector_size(vector_bytes)));
#elif defined(__CUDACC__) || defined(__HIPCC__)
using RawVector = uint4;
#else
struct alignas(vector_bytes) RawVector {
  uint32_t x, y, z, w;
};
#endif

template <class Word> struct VectorAccess {
  using Value = Words<Word, vector_bytes / sizeof(Word)>;
  static constexpr unsigned bytes = vector_bytes;

#if defined(__HIP_DEVICE_COMPILE__)
  /// An access that might be to shared memory can be waited for only together with all others.
  using InGlobal = RawVector __attribute__((address_space(1)));

  GPUCCL_SHARED static Value load(const char *from) {
    const RawVector raw = *(const InGlobal *)from;
    return same_bits<Value>(raw);
  }
  GPUCCL_SHARED static void store(char *to, const Value &value) {
    *(InGlobal *)to = same_bits<RawVector>(value);
  }
#else
  GPUCCL_SHARED static Value load(const char *from) {
    const RawVector raw = *reinterpret_cast<const RawVector *>(from);
    return same_bits<Value>(raw);
  }
  GPUCCL_SHARED static void store(char *to, const Value &value) {
    *reinterpret_cast<RawVector *>(to) = same_bits<RawVector>(value);
  }
#endif
};

using FourWords = Words<uint32_t, 4>;

// hipcc turns a choice between two places in an array back into an index, so it gets their values.
#if defined(__HIP_DEVICE_COMPILE__)
GPUCCL_SHARED uint32_t either(bool first, uint32_t a, uint32_t b) { return first ? a : b; }
#define GPUCCL_EITHER(first, a, b) either(first, a, b)
#else
#define GPUCCL_EITHER(first, a, b) ((first) ? (a) : (b))
#endif

/// The vector that begins `shift` bytes into `low`, and ends in `high`.
GPUCCL_SHARED FourWords straddle(const FourWords &low, const FourWords &high, unsigned shift) {
  const uint32_t both[8] = {low.word[0],  low.word[1],  low.word[2],  low.word[3],
                            high.word[0], high.word[1], high.word[2], high.word[3]};
  // Selections, since an index known only at run time would push the array out of registers.
  uint32_t by_eight[6];
  GPUCCL_UNROLL
  for (int i = 0; i < 6; ++i) {
    by_eight[i] = GPUCCL_EITHER((shift & 8) != 0, both[i + 2], both[i]);
  }
  uint32_t by_four[5];
  GPUCCL_UNROLL
  for (int i = 0; i < 5; ++i) {
    by_four[i] = GPUCCL_EITHER((shift & 4) != 0, by_eight[i + 1], by_eight[i]);
  }
  FourWords result;
  GPUCCL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint64_t pair = uint64_t{by_four[i + 1]} << 32 | by_four[i];
    result.word[i] = static_cast<uint32_t>(pair >> (8 * (shift & 3)));
  }
  return result;
}

/// Aligned stores, and loads from any address that has a vector of the buffer on either side.
template <class Word> struct ShiftedAccess : VectorAccess<Word> {
  using Value = typename VectorAccess<Word>::Value;

  /// Put together only when it is used, so that further loads need not wait for this one.
  struct Loaded {
    FourWords low;
    FourWords high;
    unsigned shift;

    GPUCCL_SHARED operator Value() const { return same_bits<Value>(straddle(low, high, shift)); }
  };

  GPUCCL_SHARED static Loaded load(const char *from) {
    const unsigned shift = misalignment(from);
    return {VectorAccess<uint32_t>::load(from - shift),
            VectorAccess<uint32_t>::load(from - shift + vector_bytes), shift};
  }
};

/// Stores at any address too, which a Row makes together.
template <class Word> struct UnalignedAccess : ShiftedAccess<Word> {};

template <class Access> constexpr bool stores_in_rows = false;
template <class Word> inline constexpr bool stores_in_rows<UnalignedAccess<Word>> = true;

template <class Access> using Loaded = decltype(Access::load(nullptr));

template <class Element, class Word> struct AlignedElementAccess {
  using Value = Words<Word, 1>;
  static constexpr unsigned bytes = sizeof(Element);

  GPUCCL_SHARED static Value load(const char *from) {
    return {{static_cast<Word>(*reinterpret_cast<const Element *>(from))}};
  }
  GPUCCL_SHARED static void store(char *to, const Value &value) {
    *reinterpret_cast<Element *>(to) = static_cast<Element>(value.word[0]);
  }
};

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
/// One element, at any address.
template <class Element, class Word> struct ElementAccess {
  using Aligned = AlignedElementAccess<Element, Word>;
  using Value = typename Aligned::Value;
  static constexpr unsigned bytes = sizeof(Element);

  GPUCCL_SHARED static Value load(const char *from) {
    if (misalignment(from, alignof(Element)) == 0) {
      return Aligned::load(from);
    }
    Words<char, bytes> raw;
    GPUCCL_UNROLL
    for (unsigned i = 0; i < bytes; ++i) {
      raw.word[i] = from[i];
    }
    return {{static_cast<Word>(same_bits<Element>(raw))}};
  }
  GPUCCL_SHARED static void store(char *to, const Value &value) {
    if (misalignment(to, alignof(Element)) == 0) {
      Aligned::store(to, value);
      return;
    }
    const auto raw = same_bits<Words<char, bytes>>(static_cast<Element>(value.word[0]));
    GPUCCL_UNROLL
    for (unsigned i = 0; i < bytes; ++i) {
      to[i] = raw.word[i];
    }
  }
};
#else
// Not the same code, since g++ merges its two branches into an access that must be aligned.
template <class Element, class Word> struct ElementAccess {
  using Value = Words<Word, 1>;
  static constexpr unsigned bytes = sizeof(Element);

  GPUCCL_SHARED static Value load(const char *from) {
    Element element;
    __builtin_memcpy(&element, from, bytes);
    return {{static_cast<Word>(element)}};
  }
  GPUCCL_SHARED static void store(char *to, const Value &value) {
    const auto element = static_cast<Element>(value.word[0]);
    __builtin_memcpy(to, &element, bytes);
  }
};
#endif

/// A pair's two members, and not the padding after either.
template <class Pair> struct MemberAccess {
  using First = ElementAccess<decltype(Pair::first), decltype(Pair::first)>;
  using Second = ElementAccess<decltype(Pair::second), decltype(Pair::second)>;
  using Value = Words<Pair, 1>;
  static constexpr unsigned bytes = sizeof(Pair);

  GPUCCL_SHARED static Value load(const char *from) {
    return {{{First::load(from).word[0], Second::load(from + offsetof(Pair, second)).word[0]}}};
  }
  GPUCCL_SHARED static void store(char *to, const Value &value) {
    First::store(to, {{value.word[0].first}});
    Second::store(to + offsetof(Pair, second), {{value.word[0].second}});
  }
};

template <class Op>
using SingleAccess = std::conditional_t<Op::has_holes, MemberAccess<typename Op::Element>,
                                        ElementAccess<typename Op::Element, typename Op::Word>>;

} // namespace gpuccl
