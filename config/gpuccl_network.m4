# GPUCCL_NETWORK(name, PREFIX, header, function, libraries, Debian package)
# Finds the library of one transport. The function is the newest one that gpuccl needs.
AC_DEFUN([GPUCCL_NETWORK], [
AC_ARG_WITH([$1],
  [AS_HELP_STRING([--with-$1@<:@=DIR@:>@], [build the $1 transport (default: if it is found)])])
$2_CPPFLAGS= $2_LIBS="$5" $1_summary=yes
AS_CASE([$with_$1], [""|yes|no], [],
  [$2_CPPFLAGS="-isystem $with_$1/include" $2_LIBS="-L$with_$1/lib -Wl,-rpath,$with_$1/lib $5"])
AS_IF([test "$with_$1" = no], [$1_summary="no (switched off)"], [
  gpuccl_saved_flags=$CPPFLAGS gpuccl_saved_libraries=$LIBS
  CPPFLAGS="$CPPFLAGS $$2_CPPFLAGS" LIBS="$LIBS $$2_LIBS"
  AC_MSG_CHECKING([for $1])
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$3>]], [[auto *volatile needed = &$4; (void)needed;]])],
    [], [$1_summary="no (it is missing or too old: install the package $6)"])
  AC_MSG_RESULT([$$1_summary])
  CPPFLAGS=$gpuccl_saved_flags LIBS=$gpuccl_saved_libraries
  AS_IF([test -n "$with_$1" && test "$$1_summary" != yes], [AC_MSG_ERROR([$1: $$1_summary])])])
AC_SUBST([$2_CPPFLAGS])
AC_SUBST([$2_LIBS])
AM_CONDITIONAL([WITH_$2], [test "$$1_summary" = yes])
])
