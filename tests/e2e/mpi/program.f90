! Uses each of MPI's three Fortran bindings, and a sum in C. It stops with an error on a wrong result.
module checks
  implicit none
  integer, parameter :: n = 2**18
  integer :: rank, ranks
contains
  subroutine require(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) error stop what // " is wrong"
  end subroutine

  function own() result(values)
    integer :: values(n), i
    values = [(mod(i, 251) + rank, i = 1, n)]
  end function

  function total() result(values)
    integer :: values(n), i
    values = [(mod(i, 251) * ranks + ranks * (ranks - 1) / 2, i = 1, n)]
  end function
end module

subroutine with_header
  use checks
  implicit none
  include "mpif.h"
  real, save :: values(n)
  integer :: code
  values = own()
  call MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, code)
  call require(code == MPI_SUCCESS .and. all(values == total()), "the sum with mpif.h")
end subroutine

subroutine with_module
  use checks
  use mpi
  implicit none
  double precision, save :: values(n), summed(n)
  integer :: code, requests(1)
  values = own()
  call MPI_Reduce(values, summed, n, MPI_DOUBLE_PRECISION, MPI_SUM, 1, MPI_COMM_WORLD, code)
  call MPI_Bcast(summed, n, MPI_DOUBLE_PRECISION, 1, MPI_COMM_WORLD, code)
  call require(all(summed == total()), "the reduce and broadcast")
  call MPI_Iallreduce(values, summed, n, MPI_DOUBLE_PRECISION, MPI_MIN, MPI_COMM_WORLD, &
                      requests(1), code)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, code)
  call require(all(summed == values - rank), "the nonblocking minimum")
end subroutine

program main
  use checks
  use mpi_f08
  use iso_c_binding, only: c_int
  implicit none
  interface
    subroutine sum_in_c(values, count) bind(c)
      import c_int
      integer(c_int) :: values(*)
      integer(c_int), value :: count
    end subroutine
  end interface
  complex, asynchronous :: waves(n)
  integer :: values(n)
  type(MPI_Request) :: request

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  waves = cmplx(own(), 1)
  call MPI_Iallreduce(MPI_IN_PLACE, waves, n, MPI_COMPLEX, MPI_SUM, MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call require(all(waves == cmplx(total(), ranks)), "the complex sum")

  call with_header
  call with_module

  values = own()
  if (rank == 0) then
    call MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  else
    call sum_in_c(values, n)
  end if
  call require(all(values == total()), "the sum that is in C on some ranks")
  call MPI_Finalize()
end program
