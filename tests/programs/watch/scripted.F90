! scripted.c's simplest steps, through mpif.h or, with -DF08, the mpi_f08 module.
program scripted
#ifdef F08
  use mpi_f08
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  character(len=80) :: step, ranks, verb
  character(len=1) :: rank
  integer :: i, number, error
  real, save :: in(65536) = 0, out(65536)

  call get_environment_variable('XRUN_RANK', rank)
  do i = 1, command_argument_count()
    call get_command_argument(i, step)
    read (step, *) ranks, verb, number
    if (index(ranks, rank) == 0) cycle
    select case (verb)
    case ('init')
      call MPI_Init(error)
    case ('finalize')
      call MPI_Finalize(error)
    case ('barrier')
      call MPI_Barrier(MPI_COMM_WORLD, error)
    case ('allreduce')
      call MPI_Allreduce(in, out, number, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, error)
    case ('hang')
      call write_checkpoint()
    case default
      error stop 'no such step'
    end select
  end do
end program

subroutine write_checkpoint()
  call sleep(1000)
end subroutine
