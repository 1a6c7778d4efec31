/* An MPI program that knows nothing of gpuccl. It is C++ too. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int sum = 21;
  MPI_Init(&argc, &argv);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("sum %d\n", sum);
  return MPI_Finalize();
}
