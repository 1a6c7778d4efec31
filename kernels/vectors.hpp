// A thread's vectors of a chunk, at any address. Past the chunk's end, loads give zeros and stores
// do nothing.
#pragma once

#include "kernels/access.hpp"

namespace gpuccl {

using Vector = Words<uint32_t, 4>;
using Halves = Words<uint64_t, 2>;

/// The program's data passes once, so it is marked to leave the cache before the inboxes do.
struct StreamingAccess {
  GPUCCL_SHARED static Vector load(const char *from) {
#if defined(__CUDA_ARCH__)
    return same_bits<Vector>(__ldcs(reinterpret_cast<const RawVector *>(from)));
#else
    return VectorAccess<uint32_t>::load(from);
#endif
  }
  GPUCCL_SHARED static void store(char *to, const Vector &value) {
#if defined(__CUDA_ARCH__)
    __stcs(reinterpret_cast<RawVector *>(to), same_bits<RawVector>(value));
#else
    VectorAccess<uint32_t>::store(to, value);
#endif
  }
};

/// A slot's data is of no further use to this multiprocessor, so it goes past the first cache.
struct SlotAccess {
  GPUCCL_SHARED static Vector load(const char *from) {
#if defined(__CUDA_ARCH__)
    return same_bits<Vector>(__ldcg(reinterpret_cast<const RawVector *>(from)));
#else
    return VectorAccess<uint32_t>::load(from);
#endif
  }
  GPUCCL_SHARED static void store(char *to, const Vector &value) {
#if defined(__CUDA_ARCH__)
    __stcg(reinterpret_cast<RawVector *>(to), same_bits<RawVector>(value));
#else
    VectorAccess<uint32_t>::store(to, value);
#endif
  }
};

/// Up to one vector's bytes.
GPUCCL_SHARED Vector load_ragged(const char *from, unsigned bytes) {
  if ((misalignment(from) | bytes) % 4 == 0) {
    Vector value{};
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Vector::count; ++i) {
      if (4 * i < bytes) {
        value.word[i] = reinterpret_cast<const uint32_t *>(from)[i];
      }
    }
    return value;
  }
  uint64_t low = 0;
  uint64_t high = 0;
  GPUCCL_ROLLED
  for (unsigned i = bytes; i-- > 0;) {
    high = high << 8 | low >> 56;
    low = low << 8 | static_cast<uint8_t>(from[i]);
  }
  return same_bits<Vector>(Halves{{low, high}});
}

GPUCCL_SHARED void store_ragged(char *to, unsigned bytes, const Vector &value) {
  if ((misalignment(to) | bytes) % 4 == 0) {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Vector::count; ++i) {
      if (4 * i < bytes) {
        reinterpret_cast<uint32_t *>(to)[i] = value.word[i];
      }
    }
    return;
  }
  uint64_t low = same_bits<Halves>(value).word[0];
  uint64_t high = same_bits<Halves>(value).word[1];
  GPUCCL_ROLLED
  for (unsigned i = 0; i < bytes; ++i) {
    to[i] = static_cast<char>(low);
    low = low >> 8 | high << 56;
    high >>= 8;
  }
}

GPUCCL_SHARED bool is_whole_vectors(const char *chunk, unsigned bytes) {
  return (misalignment(chunk) | bytes) % vector_bytes == 0;
}

/// `offset_of(i)` says where vector i lies in the chunk.
template <bool KnownWhole = false, unsigned Count, class Offsets>
GPUCCL_SHARED void load_vectors(Vector (&values)[Count], const char *chunk, unsigned bytes,
                                Offsets offset_of) {
  if (KnownWhole || is_whole_vectors(chunk, bytes)) {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Count; ++i) {
      values[i] = offset_of(i) < bytes ? StreamingAccess::load(chunk + offset_of(i)) : Vector{};
    }
  } else {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Count; ++i) {
      const unsigned at = offset_of(i);
      values[i] =
          at < bytes ? load_ragged(chunk + at, smaller(bytes - at, vector_bytes)) : Vector{};
    }
  }
}

template <bool KnownWhole = false, unsigned Count, class Offsets>
GPUCCL_SHARED void store_vectors(const Vector (&values)[Count], char *chunk, unsigned bytes,
                                 Offsets offset_of) {
  if (KnownWhole || is_whole_vectors(chunk, bytes)) {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Count; ++i) {
      if (offset_of(i) < bytes) {
        StreamingAccess::store(chunk + offset_of(i), values[i]);
      }
    }
  } else {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Count; ++i) {
      if (const unsigned at = offset_of(i); at < bytes) {
        store_ragged(chunk + at, smaller(bytes - at, vector_bytes), values[i]);
      }
    }
  }
}

} // namespace gpuccl
