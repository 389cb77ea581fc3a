# shellcheck shell=bash disable=SC2034
# For scripts that run a test suite under xrun and under an MPI's own launcher.

build=$(readlink -f "${XRUN_BUILD_DIR:-build}")
slots=32 # the suites skip their spawns unless MPI_UNIVERSE_SIZE leaves room
xrun=("$build/bin/xrun" -H "localhost:$slots")

# use_mpi NAME: sets `prefix`, `mpicc` and `own`, and what both launchers get in the environment.
use_mpi() {
  prefix=${XRUN_TEST_ENVS:-/opt/xrun-test}/$1
  mpicc=$prefix/bin/mpicc
  own=("$prefix/bin/mpiexec")
  if [[ $1 == openmpi4 ]]; then
    prefix=/usr mpicc=mpicc.openmpi own=(mpirun.openmpi)
  else
    export PATH=$prefix/bin:$PATH LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
  export OMPI_CC=cc MPICH_CC=cc
  case $1 in
    openmpi*)
      own+=(--allow-run-as-root -H "localhost:$slots" --bind-to none)
      # Worlds talk over TCP, and on some machines Open MPI 5 finds no route between them by itself.
      own+=(--mca btl_tcp_if_include lo)
      # Looking for networks that are not there would be most of each MPI_Init.
      export OMPI_MCA_pml=ob1 OMPI_MCA_btl=^ofi,uct,openib,usnic OMPI_MCA_mpi_yield_when_idle=1
      ;;
    intelmpi)
      export I_MPI_ROOT=$prefix I_MPI_SPAWN=on I_MPI_PIN=off I_MPI_WAIT_MODE=1
      ;;
    *)
      own+=(-usize "$slots")
      # With UCX, these builds' port names overflow MPI_MAX_PORT_NAME under any launcher.
      export MPIR_CVAR_CH4_NETMOD=ofi
      export MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=64
      ;;
  esac
}
