from array import array

from mpi4py import MPI

total = array("i", [21])
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, total)
print(f"sum {total[0]}\n", end="")
