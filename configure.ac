m4_define([gpuccl_major], [0])
m4_define([gpuccl_minor], [2])
m4_define([gpuccl_patch], [0])
AC_INIT([gpuccl], [gpuccl_major.gpuccl_minor.gpuccl_patch])
AC_CONFIG_SRCDIR([kernels/work.hpp])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_SUBST([VERSION_CPPFLAGS],
  ["-DGPUCCL_VERSION_MAJOR=gpuccl_major -DGPUCCL_VERSION_MINOR=gpuccl_minor -DGPUCCL_VERSION_PATCH=gpuccl_patch"])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_RANLIB
AM_PROG_AR
PKG_PROG_PKG_CONFIG
AC_LANG([C++])

AC_MSG_CHECKING([whether $CXX has C++20])
gpuccl_saved_flags=$CXXFLAGS
CXXFLAGS="$CXXFLAGS -std=c++20"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <thread>]], [[std::jthread thread;]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   AC_MSG_ERROR([a C++20 compiler is missing: install the package g++, version 12 or later])])

# A call crosses many small functions, and this takes a quarter off their time.
AC_MSG_CHECKING([for link-time optimisation])
CXXFLAGS="$CXXFLAGS -flto=auto"
AC_LINK_IFELSE([AC_LANG_PROGRAM([], [])], [LTO_FLAGS=-flto=auto])
AC_MSG_RESULT([${LTO_FLAGS:-no}])
AC_SUBST([LTO_FLAGS])
CXXFLAGS=$gpuccl_saved_flags

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror NVCC_WERROR="-Werror all-warnings"])
AC_SUBST([WERROR])
AC_SUBST([NVCC_WERROR])

PKG_CHECK_MODULES([EXPAT], [expat], [],
  [AC_MSG_ERROR([Expat is missing: install the package libexpat1-dev])])
GPUCCL_OMPI
GPUCCL_CUDA
GPUCCL_HIP
GPUCCL_NETWORK([ucx], [UCX], [ucp/api/ucp.h], [ucp_worker_set_am_recv_handler], [-lucp -lucs], [libucx-dev])
GPUCCL_NETWORK([verbs], [VERBS], [infiniband/verbs.h], [ibv_reg_dmabuf_mr], [-libverbs], [libibverbs-dev])

AC_CHECK_HEADER([cxxopts.hpp], [],
  [AC_MSG_ERROR([cxxopts is missing: install the package libcxxopts-dev])])
AC_CHECK_HEADER([nlohmann/json_fwd.hpp], [],
  [AC_MSG_ERROR([nlohmann/json is missing: install the package nlohmann-json3-dev])])

AC_ARG_ENABLE([tests], [AS_HELP_STRING([--disable-tests], [build without GoogleTest])])
AS_IF([test "$enable_tests" != no],
  [enable_tests=yes
   PKG_CHECK_MODULES([GTEST], [gtest gmock], [],
     [AC_MSG_ERROR([GoogleTest is missing: install the packages libgtest-dev and libgmock-dev, or pass --disable-tests])])])
AM_CONDITIONAL([WITH_TESTS], [test "$enable_tests" = yes])

AC_CONFIG_FILES([Makefile test/environment gpuccl.pc:ompi/mca/coll/gpuccl/api/gpuccl.pc.in])
AC_OUTPUT

cat <<END

gpuccl $PACKAGE_VERSION
  Open MPI      $ompi_version ($MPIRUN)
  NVIDIA GPUs   $cuda_summary
  AMD GPUs      $hip_summary
  CPU back end  yes
  UCX           $ucx_summary
  Verbs         $verbs_summary
  Tests         $enable_tests
  Component     $component_summary
  Tools         $prefix/bin
END
