/* Averages a bfloat16 over all ranks. The buffer could as well be on a GPU.
 *
 *   mpicc average.c $(pkg-config --cflags --libs gpuccl) && mpirun -np 4 --mca coll gpuccl ./a.out
 */
#include <gpuccl.h>
#include <stdint.h>
#include <stdio.h>

/* A bfloat16 is the upper half of a float. */
union number {
  float value;
  uint32_t bits;
};

int main(int argc, char **argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  uint16_t gradient = (union number){.value = (float)rank + 1}.bits >> 16;
  MPI_Allreduce(MPI_IN_PLACE, &gradient, 1, GPUCCL_BFLOAT16, GPUCCL_AVG, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("The average is %g\n", (union number){.bits = (uint32_t)gradient << 16}.value);
  }
  return MPI_Finalize();
}
