// Threads of one wave that hold consecutive vectors, and store them at any address. Each takes the
// end of its neighbour's, so that all stores but the first are aligned.
#pragma once

#include "kernels/fused/sweep.hpp"

namespace gpuccl {

class Row {
public:
  /// For the thread whose vector is `at` bytes into the share.
  GPUCCL_SHARED Row([[maybe_unused]] const Share &share, [[maybe_unused]] unsigned at) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    if (share.threads % wave == 0) {
      place_ = share.thread % wave;
      length_ = smaller(unsigned{wave}, (share.bytes - at) / vector_bytes + place_);
    }
#endif
  }

  /// All its threads call this together.
  GPUCCL_SHARED void store(char *to, const FourWords &own) const {
    const unsigned shift = misalignment(to);
    if (shift == 0) {
      return VectorAccess<uint32_t>::store(to, own);
    }
    const FourWords aligned = straddle(previous(own), own, vector_bytes - shift);
    char *first = to - shift;
    // The first thread has the end of the last one's vector, which belongs after all the others.
    const auto place_of = [&](unsigned byte) {
      return first + byte + (byte < shift ? length_ * vector_bytes : 0);
    };
    if (place_ > 0) {
      VectorAccess<uint32_t>::store(first, aligned);
    } else if (shift % 4 == 0) {
      GPUCCL_UNROLL
      for (unsigned i = 0; i < 4; ++i) {
        *reinterpret_cast<uint32_t *>(place_of(4 * i)) = aligned.word[i];
      }
    } else {
      GPUCCL_UNROLL
      for (unsigned i = 0; i < vector_bytes; ++i) {
        *place_of(i) = static_cast<char>(aligned.word[i / 4] >> 8 * (i % 4));
      }
    }
  }

private:
#if defined(__HIP_DEVICE_COMPILE__)
  const unsigned wave = warpSize; // No constant expression, from HIP 7 on.
#elif defined(__CUDA_ARCH__)
  static constexpr unsigned wave = 32;
#endif

  [[nodiscard]] GPUCCL_SHARED FourWords previous(FourWords words) const {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    if (length_ > 1) {
      const auto from = static_cast<int>(place_ > 0 ? place_ - 1 : length_ - 1);
#if defined(__CUDA_ARCH__)
      const unsigned members = ~0U >> (wave - length_);
      __syncwarp(members); // In place, the neighbour must have loaded what this store overwrites.
#endif
      GPUCCL_UNROLL
      for (uint32_t &word : words.word) {
#if defined(__CUDA_ARCH__)
        word = __shfl_sync(members, word, from);
#else
        word = __shfl(word, from);
#endif
      }
    }
#endif
    return words;
  }

  unsigned place_ = 0;
  unsigned length_ = 1;
};

template <class Access>
GPUCCL_SHARED void store_unit(char *buffer, const Share &share, unsigned at,
                              const typename Access::Value &value) {
  if constexpr (stores_in_rows<Access>) {
    Row(share, at).store(buffer + share.begin + at, same_bits<FourWords>(value));
  } else {
    Access::store(buffer + share.begin + at, value);
  }
}

} // namespace gpuccl
