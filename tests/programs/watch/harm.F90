! As harm.c's self-callback. Fortran's attributes do not go through MPI_Comm_set_attr.
subroutine send_late(comm, key, value, state, error)
  implicit none
  include 'mpif.h'
  integer :: comm, key, error
  integer(MPI_ADDRESS_KIND) :: value, state
  call sleep(2)
  call MPI_Send(key, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
end subroutine

program harm
  implicit none
  include 'mpif.h'
  external :: send_late
  integer :: rank, key, error
  integer(MPI_ADDRESS_KIND) :: nothing = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) then
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_late, key, nothing, error)
    call MPI_Comm_set_attr(MPI_COMM_SELF, key, nothing, error)
  else
    call MPI_Recv(key, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    print '(a)', 'ok'
  end if
  call MPI_Finalize(error)
end program
