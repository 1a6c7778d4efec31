# Sets ompi_version, the include directories and the libraries, from an installation's own tools.
AC_DEFUN([GPUCCL_OMPI_INSTALLED], [
AS_CASE([$with_ompi], [""|yes], [ompi_path=$PATH], [ompi_path=$with_ompi/bin])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$ompi_path])
AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [], [$ompi_path])
AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$ompi_path])
AC_PATH_PROGS([MPIFORT], [mpifort.openmpi mpifort], [], [$ompi_path])
AS_IF([test -z "$OMPI_INFO" || test -z "$MPIRUN" || test -z "$MPICC"],
  [AC_MSG_ERROR([Open MPI is missing: install the packages openmpi-bin and libopenmpi-dev, or pass --with-ompi=DIR])])
ompi_version=$($OMPI_INFO --version | sed -n 's/^Open MPI v//p')
ompi_components=$($OMPI_INFO --path pkglibdir --parsable | sed -n 's/^path:pkglibdir://p')
for directory in $($MPICC --showme:incdirs); do
  ompi_includes="$ompi_includes $directory $directory/openmpi"
done
# An installation that brings its own hwloc and PMIx must have gpuccl use them too.
for directory in $($MPICC --showme:libdirs); do
  export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$directory/pkgconfig
done
OMPI_PUBLIC_CFLAGS=$($MPICC --showme:compile)
OMPI_PUBLIC_LIBS=$($MPICC --showme:link)
OMPI_LIBS=$OMPI_PUBLIC_LIBS
])

# The same for an Open MPI that is being built around gpuccl, and has no tools yet.
AC_DEFUN([GPUCCL_OMPI_UNFINISHED], [
ompi_version=$source_version
MPIRUN=$bindir/mpirun
OMPI_PUBLIC_LIBS="-L$libdir -Wl,-rpath,$libdir -lmpi"
for project in opal orte ompi; do
  ompi_includes="$ompi_includes $OMPI_BUILD/$project/include"
  OMPI_LIBS="$OMPI_LIBS -L$OMPI_BUILD/$project/.libs -Wl,-rpath-link,$OMPI_BUILD/$project/.libs"
done
ompi_includes="$ompi_includes $OMPI_BUILD"
OMPI_LIBS="$OMPI_LIBS -Wl,-rpath,$libdir -lmpi"
])

# Finds Open MPI and its internal headers, and decides where the component is installed.
AC_DEFUN([GPUCCL_OMPI], [
AC_ARG_WITH([ompi],
  [AS_HELP_STRING([--with-ompi=DIR], [the Open MPI to build for (default: the one on PATH)])])
AC_ARG_WITH([ompi-source],
  [AS_HELP_STRING([--with-ompi-source=DIR], [its source, for the internal headers that it did not install])])
AC_ARG_WITH([component-dir],
  [AS_HELP_STRING([--with-component-dir=DIR], [where the component is installed])])
AC_ARG_VAR([OMPI_BUILD], [the build tree of an Open MPI that gpuccl is built as a part of])

AS_IF([test -n "$with_ompi_source"], [
  AS_IF([test ! -f "$with_ompi_source/ompi/mca/coll/coll.h"],
    [AC_MSG_ERROR([$with_ompi_source is not a source tree of Open MPI])])
  with_ompi_source=$(cd "$with_ompi_source" && pwd)
  source_version=$(sed -n 's/^\(major\|minor\|release\)=//p' "$with_ompi_source/VERSION" | paste -sd .)])
ompi_includes=
AS_IF([test -n "$OMPI_BUILD"], [GPUCCL_OMPI_UNFINISHED], [GPUCCL_OMPI_INSTALLED])
AM_CONDITIONAL([WITH_FORTRAN], [test -n "$MPIFORT" && $MPIFORT --version >/dev/null 2>&1])
AS_IF([test -n "$with_ompi_source"], [
  AS_CASE([$ompi_version], ["$source_version"|"$source_version"@<:@a-z@:>@*], [],
    [AC_MSG_ERROR([$with_ompi_source is Open MPI $source_version, but $MPIRUN is $ompi_version])])
  for directory in . opal/include orte/include ompi/include; do
    ompi_includes="$ompi_includes $with_ompi_source/$directory"
  done])

AS_CASE([$ompi_version],
  [4.1.*], [OMPI_INTERNAL_LIBS="-lopen-rte -lopen-pal"],
  [5.0.*|6.0.*],
  [PKG_CHECK_MODULES([PMIX], [pmix], [],
     [AC_MSG_ERROR([PMIx's headers are missing: install the package libpmix-dev])])
   OMPI_INTERNAL_LIBS="-lopen-pal $PMIX_LIBS"],
  [AC_MSG_ERROR([gpuccl needs Open MPI 4.1, 5.0 or 6.0, and $MPIRUN is version $ompi_version])])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2], [],
  [AC_MSG_ERROR([hwloc 2 is missing: install the package libhwloc-dev])])

OMPI_CPPFLAGS=
for directory in $ompi_includes; do
  OMPI_CPPFLAGS="$OMPI_CPPFLAGS -isystem $directory"
done
OMPI_CPPFLAGS="$OMPI_CPPFLAGS $PMIX_CFLAGS -DOMPI_SKIP_MPICXX"
AC_SUBST([OMPI_CPPFLAGS])
AC_SUBST([OMPI_LIBS])
AC_SUBST([OMPI_INTERNAL_LIBS])
AC_SUBST([OMPI_PUBLIC_CFLAGS])
AC_SUBST([OMPI_PUBLIC_LIBS])

AC_LANG_PUSH([C])
gpuccl_saved_flags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OMPI_CPPFLAGS $HWLOC_CFLAGS -idirafter $srcdir/ompi/mca/coll/gpuccl/mca/stand_ins"
AC_CHECK_HEADER([event.h], [],
  [AC_MSG_ERROR([libevent's headers are missing: install the package libevent-dev])])
AC_CHECK_HEADER([ompi/op/op.h], [],
  [AC_MSG_ERROR([Open MPI's internal headers are missing: install the package libopenmpi-dev, or pass --with-ompi-source=DIR with a tree of version $ompi_version in which configure has run])],
  [/* nothing else */])
CPPFLAGS=$gpuccl_saved_flags
AC_LANG_POP([C])

# With no prefix, the component goes to one of the two directories that Open MPI searches unaided.
AS_IF([test -n "$with_component_dir"],
  [componentdir=$with_component_dir component_summary=$with_component_dir],
  [test "$prefix" != NONE],
  [componentdir='${libdir}/openmpi'
   component_summary="$prefix/lib/openmpi; run with --mca mca_base_component_path SYSTEM_DEFAULT:$prefix/lib/openmpi"],
  [test -w "$ompi_components"],
  [componentdir=$ompi_components component_summary=$ompi_components],
  [prefix=$HOME/.local
   componentdir=$HOME/.openmpi/components component_summary=$HOME/.openmpi/components])
AC_SUBST([componentdir])
])
