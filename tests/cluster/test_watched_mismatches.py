"""The ranks of a PyTorch or MPI job make calls that do not fit, and xrun shows both sides."""

import itertools

import pytest

from support.lab import running_lab
from support.watched_jobs import ALLREDUCE, ALLREDUCE_AS_TOLD, around, run
from support.watched_libraries import FORTRAN, LIBRARIES, cases, libraries

# Rank 2's step and the others', and how xrun tells of each.
MISMATCHES = {
    "operation": ("barrier", ALLREDUCE, "barrier", ALLREDUCE_AS_TOLD),
    "count": ("allreduce 2048", ALLREDUCE, "allreduce(2048 x f32, sum)", ALLREDUCE_AS_TOLD),
    "type": ("allreduce_integers 43520", ALLREDUCE, "allreduce(43520 x i32", ALLREDUCE_AS_TOLD),
    "root": ("broadcast 43520 1", "broadcast 43520 0", "root 1)", "root 0)"),
}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


@cases(
    "library, difference",
    [
        *[("pytorch", "operation"), ("pytorch", "count"), ("openmpi4", "operation")],
        *[("openmpi5", "root"), ("mpich5", "count"), ("intelmpi", "type")],
        *[("openmpi4-fortran", "count"), ("mpi4py", "operation")],
    ],
    [
        *itertools.product(LIBRARIES, MISMATCHES),
        *itertools.product([*FORTRAN, "mpi4py"], ["operation", "count"]),
    ],
)
def test_ranks_that_differ_are_shown_with_the_minority_first(lab, library, difference):
    odd, usual, odd_as_told, usual_as_told = MISMATCHES[difference]
    ending = run(lab, library, around(f"2: {odd}", f"013: {usual}"))
    words = ["disagree on call 6", "rank 2 on node2 calls", odd_as_told]
    words += ["but ranks 0-1,3 on node1, node2 call", usual_as_told]
    # The library may get through these, and then the job runs on as it would without xrun.
    if difference in ["type", "root"] and ending.status == 0:
        ending.assert_says_only(*words)
    else:
        ending.assert_blames(2, *words)


@libraries("openmpi5")
def test_a_difference_in_a_subgroup_names_the_jobs_ranks_and_the_group(lab, library):
    steps = ["init", "split 1222", "use 1", ALLREDUCE, "2: barrier", f"013: {ALLREDUCE}"]
    ending = run(lab, library, [*steps, "use 0", "barrier", "finalize"])
    sides = ["rank 2 on node2 calls barrier but ranks 1,3", ALLREDUCE_AS_TOLD]
    ending.assert_blames(2, "disagree on call 2", "(ranks 1-3)", *sides)


@libraries("pytorch", "openmpi4")
def test_ranks_that_wait_for_each_other_in_recv_are_shown_as_a_cycle(lab, library):
    ending = run(lab, library, around("1: recv 1 2", "2: recv 1 1"))
    cycle = ["rank 1 on node1 waits in recv(", "for rank 2 on node2, which waits in recv("]
    ending.assert_blames(1, "ranks wait for each other", *cycle, "for rank 1 on node1", status=1)
