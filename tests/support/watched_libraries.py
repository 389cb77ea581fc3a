"""The libraries whose calls xrun watches, and which of them a test runs with."""

import os
import shutil

import pytest

from support.commands import SOURCE_DIR
from support.mpis import find_mpi
from support.python_ranks import python_of

PROGRAMS = SOURCE_DIR / "tests/programs/watch"
MPIS = ["openmpi4", "openmpi5", "mpich5", "intelmpi"]
LIBRARIES = ["pytorch", *MPIS]
FORTRAN = [f"{mpi}-fortran" for mpi in MPIS] + ["openmpi4-f08"]
# MPICH 5.0 can lose a message to a recv from anybody that both its own node and another send to,
# under its own mpirun too.
CAN_RECEIVE_FROM_ANYBODY = [library for library in LIBRARIES if library != "mpich5"]
IS_WHOLE_MATRIX = os.environ.get("WATCH_MATRIX") == "1"


def cases(names, usually, in_matrix):
    """Parametrises a test with a few cases, or under scripts/watch-matrix with all."""
    assert set(usually) <= set(in_matrix)
    return pytest.mark.parametrize(names, in_matrix if IS_WHOLE_MATRIX else usually)


def libraries(*usually, in_matrix=LIBRARIES):
    return cases("library", usually, in_matrix)


def python_for(library):
    if library == "mpi4py":
        return "/usr/bin/python3"
    return (library == "pytorch" and os.environ.get("WATCH_PYTORCH_PYTHON")) or python_of(library)


def scripted_program(lab, library):
    """Puts that library's scripted program on the lab's nodes, and returns its command."""
    if library == "libxrun":
        return ["scripted_libxrun"]
    folder = lab.home / "xrun/bin"
    if library in ["pytorch", "mpi4py", "horovod"]:
        name = f"scripted_{library}.py"
        if not (folder / name).exists():
            for each in ["script.py", name]:
                shutil.copyfile(PROGRAMS / each, folder / each)
                (folder / each).chmod(0o644)
        return [python_for(library), f"/home/alice/xrun/bin/{name}"]
    mpi, _, binding = library.partition("-")
    source = PROGRAMS / ("scripted.F90" if binding else "scripted.c")
    flags = ["-DF08"] if binding == "f08" else []
    find_mpi(mpi).compile(source, folder / f"scripted_{library}", *flags)
    return [f"scripted_{library}"]
