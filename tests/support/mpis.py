"""The MPIs that scripts/install-mpis installs, and programs built with them."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import commands
from support.commands import SOURCE_DIR, output_of

ENVIRONMENTS = Path(os.environ.get("XRUN_TEST_ENVS", "/opt/xrun-test"))
NAMES = ["openmpi4", "openmpi5", "mpich5"]
MPICH_RELATIVES = ["intelmpi", "mvapich4"]
ALL_NAMES = NAMES + MPICH_RELATIVES


@dataclass
class Mpi:
    name: str
    prefix: Path
    mpicc: Path
    mpirun: Path

    def build(self, folder, source="mpi_sum"):
        """Makes tests/programs/mpi/SOURCE.c into FOLDER/SOURCE_NAME, and returns that file name."""
        program = Path(folder) / f"{source}_{self.name}"
        self.compile(SOURCE_DIR / f"tests/programs/mpi/{source}.c", program)
        return program.name

    def compile(self, source, program, *flags):
        """From C or Fortran, unless the program exists."""
        if program.exists():
            return
        # The wrappers from conda-forge would call conda's own compilers.
        env = os.environ | {"OMPI_CC": "cc", "MPICH_CC": "cc", "I_MPI_ROOT": str(self.prefix)}
        env |= {"OMPI_FC": "gfortran", "MPICH_FC": "gfortran"}
        wrapper = self.mpicc
        if source.suffix != ".c":
            wrapper = wrapper.with_name(wrapper.name.replace("mpicc", "mpif90"))
            flags += ("-Wl,--no-as-needed",)  # Intel's Fortran library cannot find libmpi by itself
        argv = [wrapper, *flags, source, "-o", program]
        argv.append(f"-Wl,-rpath,{self.prefix}/lib")  # MPICH's wrapper leaves this out
        output_of(commands.run(argv, env=env, umask=0o022))


def conda_environment(name):
    """The prefix that scripts/test installed under that name. Without it the test is skipped."""
    prefix = ENVIRONMENTS / name
    if not (prefix / ".complete").exists():
        pytest.skip(f"{prefix} is not installed; scripts/test does that, given root and micromamba")
    return prefix


def find_mpi(name):
    """One of ALL_NAMES. If it is not installed, the test is skipped."""
    if name != "openmpi4":
        prefix = conda_environment(name)
        return Mpi(name, prefix, prefix / "bin/mpicc", prefix / "bin/mpirun")
    mpi = Mpi(name, Path("/usr"), Path("/usr/bin/mpicc.openmpi"), Path("/usr/bin/mpirun.openmpi"))
    if not mpi.mpicc.exists():
        pytest.skip("the system's Open MPI is not installed; scripts/install-mpis does that")
    return mpi


def mpi_program(lab, name, source="mpi_sum"):
    """Builds a program with that MPI into the PATH of the lab's nodes, and returns its name."""
    return find_mpi(name).build(lab.home / "xrun/bin", source)


def sums(size):
    """What mpi_sum prints in a world of that size, sorted."""
    return sorted(f"rank {rank} of {size}: sum {size * (size + 1) // 2}" for rank in range(size))


def build_with_pmi2(lab, name):
    source = SOURCE_DIR / f"tests/programs/mpi/pmi2_{name}.c"
    built = commands.run(["cc", source, "-lpmi2", "-o", lab.home / "xrun/bin" / name], umask=0o022)
    if "pmi2.h" in built.stderr and built.returncode != 0:
        pytest.skip("Slurm's libpmi2 is not installed; scripts/install-mpis does that")
    output_of(built)
