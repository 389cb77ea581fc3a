"""A rank of a PyTorch or MPI job leaves or fails, and xrun ends the job at once and names it."""

import itertools

import pytest

from support.lab import running_lab
from support.watched_jobs import ALLREDUCE_AS_TOLD, TWO_NODES, around, run
from support.watched_libraries import MPIS, cases, libraries

ONE_NODE = "node2:4"
EXCEPTION = "ValueError: batch 5 has no labels"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


@libraries("pytorch", "intelmpi")
def test_a_rank_that_exits_with_0_before_init_is_named(lab, library):
    ending = run(lab, library, ["2: exit 0", *around()])
    init = "init_process_group" if library == "pytorch" else "MPI_Init"
    ending.assert_blames(2, "rank 2 on node2 exited with status 0", "wait for it in", init)


@libraries("pytorch", "openmpi4", "mpich5")
def test_a_rank_that_finalizes_early_is_named_with_the_call_that_it_missed(lab, library):
    ending = run(lab, library, around("2: finalize", "2: exit 0"))
    ending.assert_blames(2, "rank 2 on node2", f"wait for it in call 6, {ALLREDUCE_AS_TOLD}")


@libraries("openmpi5", in_matrix=MPIS)
def test_a_rank_that_exits_with_0_without_finalizing_is_named(lab, library):
    run(lab, library, around("2: exit 0")).assert_blames(2, "rank 2 on node2 exited with status 0")


@libraries("openmpi4")
def test_a_rank_that_leaves_while_another_awaits_its_message_is_named(lab, library):
    ending = run(lab, library, ["init", "barrier", "1: recv 1 2", "03: hang", "finalize"])
    ending.assert_blames(2, "rank 2 on node2", "wait for it in recv(", "from rank 2")


@pytest.mark.parametrize("verb", ["recv", "send"])
def test_a_rank_that_left_before_a_message_was_begun_is_named(lab, verb):
    steps = ["init", "barrier", "2: finalize", "2: exit 0", "1: nap 1000", f"1: {verb} 1 2", "hang"]
    ending = run(lab, "pytorch", steps)
    ending.assert_blames(2, "rank 2 on node2", f"wait for it in {verb}(")


@cases(
    "library, hosts",
    [("pytorch", TWO_NODES), ("pytorch", ONE_NODE), ("mpi4py", TWO_NODES)],
    list(itertools.product(["pytorch", "mpi4py", "horovod"], [TWO_NODES, ONE_NODE])),
)
def test_the_rank_that_raises_is_named_with_its_exception(lab, library, hosts):
    ending = run(lab, library, around("2: raise"), hosts=hosts)
    # xrun sees mpi4py's calls from below Python, so the exception is only the rank's last output.
    ending.assert_blames(2, "rank 2 on node2", "" if library == "mpi4py" else EXCEPTION, status=1)
    assert EXCEPTION in ending.messages[0] + ending.details, str(ending)


@cases("wrapper", ["ddp"], ["ddp", "fsdp"])
def test_the_rank_that_raises_in_training_is_named_with_its_exception(lab, wrapper):
    ending = run(lab, "pytorch", ["init", wrapper, *3 * ["train"], "2: raise", "train"])
    ending.assert_blames(2, "rank 2 on node2", EXCEPTION, status=1)


@cases(
    "library, hosts", [("mpich5", TWO_NODES)], list(itertools.product(MPIS, [TWO_NODES, ONE_NODE]))
)
def test_the_rank_that_aborts_is_named(lab, library, hosts):
    end = "" if library == "intelmpi" else "was killed by SIGABRT"  # Intel's handler may exit
    run(lab, library, around("2: raise"), hosts=hosts).assert_blames(2, "rank 2 on node2", end)
