program plain_sum
  use mpi_f08
  implicit none
  integer :: total = 21
  call MPI_Init()
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  print '(a, i0)', 'sum ', total
  call MPI_Finalize()
end program
