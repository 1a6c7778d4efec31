! Reductions of Fortran's own types on device memory. Needs three ranks.
module own_operations
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine first_of(left, right, count, type)
    type(c_ptr), value :: left, right
    integer :: count
    type(MPI_Datatype) :: type
    integer, pointer :: first(:), second(:)

    call c_f_pointer(left, first, [count])
    call c_f_pointer(right, second, [count])
    if (type%MPI_VAL == MPI_INTEGER%MPI_VAL) second = first
  end subroutine
end module

program reductions
  use own_operations
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use mpi_f08
  implicit none

  interface
    type(c_ptr) function copy_to_device(from, bytes) bind(c)
      import
      integer(c_int8_t) :: from(*)
      integer(c_size_t), value :: bytes
    end function
    subroutine move_from_device(to) bind(c)
      import
      integer(c_int8_t) :: to(*)
    end subroutine
  end interface

  integer(int8), parameter :: as_bytes(1) = 0
  ! Too small for a long double's 64 digits to keep beside 1.
  real(real128), parameter :: tiny_part = 2.0_real128**(-100)
  integer :: rank
  type(MPI_Datatype) :: selected
  type(MPI_Op) :: keep_first

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Type_create_f90_real(12, MPI_UNDEFINED, selected)
  call MPI_Op_create(first_of, .false., keep_first)

  call check('integer', transfer([rank, -7], as_bytes), 2, MPI_INTEGER, MPI_SUM, transfer([3, -21], as_bytes))
  call check('integer1', [int(2**rank, int8)], 1, MPI_INTEGER1, MPI_BXOR, [7_int8])
  call check('real', transfer(1.5 - rank, as_bytes), 1, MPI_REAL, MPI_MIN, transfer(-0.5, as_bytes))
  call check('selected real', transfer(rank + 2d0, as_bytes), 1, selected, MPI_PROD, transfer(24d0, as_bytes))
  call check('real16', transfer(1 + tiny_part, as_bytes), 1, MPI_REAL16, MPI_SUM, &
             transfer(3 + 3 * tiny_part, as_bytes))
  call check('double complex', transfer((1d0, 1d0), as_bytes), 1, MPI_DOUBLE_COMPLEX, MPI_PROD, &
             transfer((-2d0, 2d0), as_bytes))
  call check('complex32', transfer(cmplx(1 + tiny_part, rank, real128), as_bytes), 1, MPI_COMPLEX32, MPI_SUM, &
             transfer(cmplx(3 + 3 * tiny_part, 3, real128), as_bytes))
  call check('logical', transfer([rank == 1, rank /= 1], as_bytes), 2, MPI_LOGICAL, MPI_LXOR, &
             transfer([.true., .false.], as_bytes))
  call check('2integer', transfer([min(rank, 1), 10 - rank], as_bytes), 1, MPI_2INTEGER, MPI_MAXLOC, &
             transfer([1, 8], as_bytes))
  call check('2double', transfer([5d0 - rank, 1d0 * rank], as_bytes), 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, &
             transfer([3d0, 2d0], as_bytes))
  call check('own operation', transfer(rank + 40, as_bytes), 1, MPI_INTEGER, keep_first, transfer(40, as_bytes))
  call MPI_Finalize()

contains

  subroutine check(name, input, count, type, op, expected)
    character(*), intent(in) :: name
    integer(int8), intent(in) :: input(:), expected(:)
    integer, intent(in) :: count
    type(MPI_Datatype), intent(in) :: type
    type(MPI_Op), intent(in) :: op
    integer(int8), pointer, contiguous :: on_device(:)
    integer(int8) :: found(size(input))

    call c_f_pointer(copy_to_device(input, size(input, kind=c_size_t)), on_device, shape(input))
    call MPI_Allreduce(MPI_IN_PLACE, on_device, count, type, op, MPI_COMM_WORLD)
    call move_from_device(found)
    print '(a, 1x, a)', name, merge('right', 'WRONG', all(found == expected))
  end subroutine

end program
