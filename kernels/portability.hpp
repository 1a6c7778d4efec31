// What differs between hipcc, nvcc and the host compiler in code that all three build.
#pragma once

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#endif

#if defined(__HIPCC__) || defined(__CUDACC__)
#define GPUCCL_SHARED __host__ __device__ inline __attribute__((always_inline))
// For long functions, which would take minutes to compile at every use.
#define GPUCCL_SHARED_CALL __host__ __device__ inline __attribute__((noinline))
#else
#define GPUCCL_SHARED inline
#define GPUCCL_SHARED_CALL inline
#endif

#if defined(__CUDA_ARCH__) || defined(__clang__)
#define GPUCCL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define GPUCCL_UNROLL
#else
#define GPUCCL_UNROLL _Pragma("GCC unroll 16")
#endif

// Unrolling the other loops costs registers and build time, and gains nothing.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define GPUCCL_ROLLED _Pragma("unroll 1")
#else
#define GPUCCL_ROLLED
#endif

// For a shared template that calls whatever it is given, which may be for the host only.
#if defined(__CUDACC__)
#define GPUCCL_CALLS_ANY _Pragma("nv_exec_check_disable")
#else
#define GPUCCL_CALLS_ANY
#endif

// Lets a kernel index its argument where it lies, with no copy per thread.
#if defined(__CUDACC__)
#define GPUCCL_IN_PLACE_ARGUMENT __grid_constant__
#else
#define GPUCCL_IN_PLACE_ARGUMENT
#endif

// For what hipcc would leave as a call, with its operands in memory.
#if defined(__HIPCC__)
#define GPUCCL_NO_CALL __attribute__((always_inline))
#else
#define GPUCCL_NO_CALL
#endif

// Leaves registers for that many blocks on a multiprocessor. hipcc wants waves for each SIMD, of
// which a compute unit has four.
#if defined(__HIPCC__)
#define GPUCCL_BOUNDS(threads, blocks)                                                             \
  __launch_bounds__(threads, ((threads) * (blocks) + 255) / 256)
#else
#define GPUCCL_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif

namespace gpuccl {

template <class T> GPUCCL_SHARED constexpr T smaller(T a, T b) { return b < a ? b : a; }
template <class T> GPUCCL_SHARED constexpr T larger(T a, T b) { return a < b ? b : a; }
template <class T> GPUCCL_SHARED constexpr T divide_up(T a, T b) { return (a + b - 1) / b; }
template <class T> GPUCCL_SHARED constexpr T round_up(T a, T b) { return divide_up(a, b) * b; }

template <class To, class From> GPUCCL_SHARED To same_bits(const From &from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

} // namespace gpuccl
