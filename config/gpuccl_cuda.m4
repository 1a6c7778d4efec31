# Finds the CUDA toolkit, and the NVIDIA GPUs to build for.
AC_DEFUN([GPUCCL_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [build for NVIDIA GPUs (default: if nvcc is found)])])
AC_ARG_WITH([cuda-arch],
  [AS_HELP_STRING([--with-cuda-arch="80 90"], [compute capabilities (default: this machine's, or else 80)])])
AS_CASE([$with_cuda],
  [no], [NVCC= cuda_summary="no (switched off)"],
  [""|yes], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])],
  [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

AS_IF([test -n "$NVCC"], [
  cuda_home=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
  AS_IF([test "$cuda_home" != /usr], [CUDA_CPPFLAGS="-isystem $cuda_home/include"])
  CUDA_LDFLAGS="-L$cuda_home/lib64 -L$cuda_home/lib64/stubs"
  gpuccl_saved_flags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
  AC_CHECK_DECL([CU_DEVICE_ATTRIBUTE_MPS_ENABLED], [],
    [NVCC= cuda_summary="no ($cuda_home is older than CUDA 12.3)"], [#include <cuda.h>])
  CPPFLAGS=$gpuccl_saved_flags])

AS_IF([test -n "$NVCC"], [
  : "${with_cuda_arch:=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
                         grep '^@<:@0-9.@:>@*$' | tr -d . | sort -nu | xargs)}"
  : "${with_cuda_arch:=80}"
  CUDA_TARGETS=
  for arch in $with_cuda_arch; do
    CUDA_TARGETS="$CUDA_TARGETS -gencode arch=compute_$arch,code=sm_$arch"
  done
  # Newer GPUs compile this when they first run it.
  CUDA_TARGETS="$CUDA_TARGETS -gencode arch=compute_$arch,code=compute_$arch"
  CUDA_STUB=$cuda_home/lib64/stubs/libcuda.so
  cuda_summary="yes, for $with_cuda_arch ($NVCC)"],
  [: "${cuda_summary:=no (nvcc is missing: install the package cuda-toolkit, 12.3 or later)}"
   AS_CASE([$with_cuda], [""|no], [], [AC_MSG_ERROR([CUDA: $cuda_summary])])])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_LDFLAGS])
AC_SUBST([CUDA_TARGETS])
AC_SUBST([CUDA_STUB])
AM_CONDITIONAL([WITH_CUDA], [test -n "$NVCC"])
])
