# Finds Open MPI and its internal headers, and decides where the component is installed.
AC_DEFUN([GPUCCL_OMPI], [
AC_ARG_WITH([ompi],
  [AS_HELP_STRING([--with-ompi=DIR], [the Open MPI to build for (default: the one on PATH)])])
AS_CASE([$with_ompi], [""|yes], [ompi_path=$PATH], [ompi_path=$with_ompi/bin])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$ompi_path])
AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [], [$ompi_path])
AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$ompi_path])
AC_PATH_PROGS([MPIFORT], [mpifort.openmpi mpifort], [], [$ompi_path])
AM_CONDITIONAL([WITH_FORTRAN], [test -n "$MPIFORT" && $MPIFORT --version >/dev/null 2>&1])
AS_IF([test -z "$OMPI_INFO" || test -z "$MPIRUN" || test -z "$MPICC"],
  [AC_MSG_ERROR([Open MPI is missing: install the packages openmpi-bin and libopenmpi-dev, or pass --with-ompi=DIR])])

ompi_version=$($OMPI_INFO --version | sed -n 's/^Open MPI v//p')
AS_CASE([$ompi_version],
  [4.1.*], [OMPI_INTERNAL_LIBS="-lopen-rte -lopen-pal"],
  [5.0.*|6.0.*],
  [PKG_CHECK_MODULES([PMIX], [pmix], [],
     [AC_MSG_ERROR([PMIx's headers are missing: install the package libpmix-dev])])
   OMPI_INTERNAL_LIBS="-lopen-pal $PMIX_LIBS"],
  [AC_MSG_ERROR([gpuccl needs Open MPI 4.1, 5.0 or 6.0, and $OMPI_INFO is version $ompi_version])])

OMPI_CPPFLAGS=
for directory in $($MPICC --showme:incdirs); do
  OMPI_CPPFLAGS="$OMPI_CPPFLAGS -isystem $directory -isystem $directory/openmpi"
done
OMPI_CPPFLAGS="$OMPI_CPPFLAGS $PMIX_CFLAGS -DOMPI_SKIP_MPICXX"
OMPI_LIBS=$($MPICC --showme:link)
AC_SUBST([OMPI_CPPFLAGS])
AC_SUBST([OMPI_LIBS])
AC_SUBST([OMPI_INTERNAL_LIBS])
AC_SUBST([OMPI_PUBLIC_CFLAGS], ["$($MPICC --showme:compile)"])

AC_LANG_PUSH([C])
AC_CHECK_HEADER([event.h], [],
  [AC_MSG_ERROR([libevent's headers are missing: install the package libevent-dev])])
gpuccl_saved_flags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OMPI_CPPFLAGS $HWLOC_CFLAGS -idirafter $srcdir/ompi/mca/coll/gpuccl/mca/stand_ins"
AC_CHECK_HEADER([ompi/mca/coll/coll.h], [],
  [AC_MSG_ERROR([Open MPI's internal headers are missing: install the package libopenmpi-dev, or build Open MPI with --with-devel-headers])],
  [/* nothing else */])
CPPFLAGS=$gpuccl_saved_flags
AC_LANG_POP([C])

# With no prefix, the component goes to one of the two directories that Open MPI searches unaided.
ompi_components=$($OMPI_INFO --path pkglibdir --parsable | sed -n 's/^path:pkglibdir://p')
AS_IF([test "$prefix" != NONE],
  [componentdir='${libdir}/openmpi'
   component_summary="$prefix/lib/openmpi; run with --mca mca_base_component_path SYSTEM_DEFAULT:$prefix/lib/openmpi"],
  [test -w "$ompi_components"],
  [componentdir=$ompi_components component_summary=$ompi_components],
  [prefix=$HOME/.local
   componentdir=$HOME/.openmpi/components component_summary=$HOME/.openmpi/components])
AC_SUBST([componentdir])
])
