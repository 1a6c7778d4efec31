# Finds ROCm, and the AMD GPUs to build for.
AC_DEFUN([GPUCCL_HIP], [
AC_ARG_WITH([hip],
  [AS_HELP_STRING([--with-hip@<:@=DIR@:>@], [build for AMD GPUs (default: if hipcc is found)])])
AC_ARG_WITH([hip-arch],
  [AS_HELP_STRING([--with-hip-arch="gfx90a gfx942"], [AMD targets (default: this machine's, or else gfx90a)])])
AS_CASE([$with_hip],
  [no], [HIPCC= hip_summary="no (switched off)"],
  [""|yes], [AC_PATH_PROG([HIPCC], [hipcc], [], [$PATH:/opt/rocm/bin])],
  [AC_PATH_PROG([HIPCC], [hipcc], [], [$with_hip/bin])])

AS_IF([test -n "$HIPCC"], [
  hip_home=$(dirname "$(dirname "$(readlink -f "$HIPCC")")")
  HIP_CPPFLAGS=-D__HIP_PLATFORM_AMD__
  HIP_LIBS="-lamdhip64 -lhsa-runtime64"
  AS_IF([test "$hip_home" != /usr],
    [HIP_CPPFLAGS="$HIP_CPPFLAGS -isystem $hip_home/include"
     HIP_LIBS="-L$hip_home/lib -Wl,-rpath,$hip_home/lib $HIP_LIBS"])
  gpuccl_saved_flags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $HIP_CPPFLAGS"
  AC_CHECK_HEADERS([hip/hip_runtime_api.h hsa/hsa_ext_amd.h], [],
    [HIPCC= hip_summary="no (headers are missing: install the packages libamdhip64-dev and libhsa-runtime-dev)"])
  CPPFLAGS=$gpuccl_saved_flags])

dnl A target that was only found is left out if hipcc lacks it, as it may a CPU's built-in GPU.
AS_IF([test -n "$HIPCC"], [
  hip_wanted=${with_hip_arch:-$("$hip_home/bin/rocm_agent_enumerator" 2>/dev/null | grep -v gfx000 | sort -u | xargs)}
  hip_archs= HIP_TARGETS=
  echo '__attribute__((global)) void kernel() {}' >conftest.hip
  for arch in ${hip_wanted:=gfx90a}; do
    AC_MSG_CHECKING([whether hipcc builds for $arch])
    AS_IF([HIP_PLATFORM=amd "$HIPCC" -x hip --offload-arch=$arch -include hip/hip_runtime.h \
             -c conftest.hip -o conftest.o >&AS_MESSAGE_LOG_FD 2>&1],
      [AC_MSG_RESULT([yes])
       hip_archs="$hip_archs $arch" HIP_TARGETS="$HIP_TARGETS --offload-arch=$arch"],
      [AC_MSG_RESULT([no])
       AS_IF([test -n "$with_hip_arch"],
         [AC_MSG_ERROR([HIP: $HIPCC cannot build for $arch: see config.log])])])
  done
  rm -f conftest.hip conftest.o
  AS_IF([test -z "$hip_archs"],
    [hip_summary="no ($HIPCC cannot build for $hip_wanted: see config.log)" HIPCC=])])

AS_IF([test -n "$HIPCC"], [hip_summary="yes, for$hip_archs ($HIPCC)"],
  [: "${hip_summary:=no (hipcc is missing: install the package hipcc)}"
   AS_CASE([$with_hip], [""|no], [], [AC_MSG_ERROR([HIP: $hip_summary])])])
AC_SUBST([HIP_CPPFLAGS])
AC_SUBST([HIP_LIBS])
AC_SUBST([HIP_TARGETS])
AM_CONDITIONAL([WITH_HIP], [test -n "$HIPCC"])
])
