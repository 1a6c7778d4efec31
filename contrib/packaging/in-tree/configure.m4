# gpuccl is C++ with plug-ins, so it is never linked into libmpi. Open MPI 5.0 takes the answer for
# the name of a variable.
AC_DEFUN([MCA_ompi_coll_gpuccl_COMPILE_MODE], [$4=dso dso=dso])

AC_DEFUN([MCA_ompi_coll_gpuccl_CONFIG], [
    AC_CONFIG_FILES([ompi/mca/coll/gpuccl/Makefile])
    AC_ARG_VAR([GPUCCL_FLAGS], [arguments for gpuccl's own configure])
    $1
])
