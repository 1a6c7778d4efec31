/* Open MPI's op.h includes this header, which its installations lack. */
#ifndef OMPI_INT_2_FINT
#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
#endif
