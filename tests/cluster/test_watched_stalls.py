"""A rank of a PyTorch or MPI job is late or stuck, and xrun names it and not its victims."""

import contextlib
import json
import re

import pytest

from support.commands import wait_until
from support.lab import running_lab
from support.watched_jobs import ALLREDUCE, ALLREDUCE_AS_TOLD, around, run, started
from support.watched_libraries import FORTRAN, IS_WHOLE_MATRIX, LIBRARIES, MPIS, libraries

QUICK = ["--stall-timeout", 2]
GAVE_UP = "gave up after 2 s (--stall-timeout) waiting for rank 2 on node2 in call "
LATE = ["2: say 1", "2: hang", *around()]
LATE_RANK = r"rank 2 on node2: pid \d+, \w+, last output .* ago: 'step 1'"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def long_wait(lab):
    """Gloo's ranks sleep as they wait, so its minute passes during the other tests."""
    with started(lab, "pytorch", around("2: say 5", "2: hang")) as job:
        yield job


def init_of(library):
    return "init_process_group" if library == "pytorch" else "MPI_Init"


def world_of(library):
    names = {"pytorch": "the default process group", "horovod": "the global process set"}
    return names.get(library, "MPI_COMM_WORLD")


@libraries("pytorch")
def test_a_rank_that_is_late_to_init_is_named_and_may_still_come(lab, library):
    with started(lab, library, LATE) as job:
        job.wait_for("ago: 'step 1'")
        job.release()
        ending = job.finish()
    assert (ending.status, ending.culprit) == (0, None), str(ending)
    ending.assert_says_only("still waiting for rank 2 on node2 to call", init_of(library), "10 s")
    assert re.match(LATE_RANK, ending.details), str(ending)


@libraries("pytorch", "openmpi5")
def test_init_timeout_ends_the_job_and_names_the_late_rank(lab, library):
    ending = run(lab, library, LATE, "--init-timeout", 3)
    words = ["(--init-timeout) waiting for rank 2 on node2 to call", init_of(library)]
    ending.assert_blames(2, *words, status=124)
    assert re.match(LATE_RANK, ending.details), str(ending)


@libraries(
    *LIBRARIES,
    *["openmpi4-fortran", "mpich5-fortran", "mpi4py", "horovod"],
    in_matrix=[*LIBRARIES, *FORTRAN, "mpi4py", "horovod"],
)
def test_a_stall_names_the_rank_that_is_behind_with_the_call_and_its_stack(lab, library):
    assert lab.run("node2", "which", "py-spy").returncode != 0
    ending = run(lab, library, around("2: hang"), *QUICK)
    ending.assert_blames(2, GAVE_UP + "6, allreduce(43520 x f32", world_of(library), status=124)
    assert "write_checkpoint" in ending.details, str(ending)


@libraries("pytorch", "mpich5")
def test_a_stall_in_a_subgroup_is_not_blamed_on_the_partner_whom_the_world_awaits(lab, library):
    step = ["use 1", ALLREDUCE, "use 0", "barrier"]
    ending = run(lab, library, ["init", "split 1122", *5 * step, "2: hang", *step], *QUICK)
    ending.assert_blames(2, f"{GAVE_UP}6, {ALLREDUCE_AS_TOLD}", "(ranks 2-3)", status=124)
    assert "write_checkpoint" in ending.details, str(ending)


@libraries("openmpi4")
def test_a_rank_that_skips_a_call_and_waits_for_nobody_is_named(lab, library):
    steps = ["init", *5 * [ALLREDUCE], f"013: {ALLREDUCE}", "hang"]
    ending = run(lab, library, steps, *QUICK)
    ending.assert_blames(2, f"{GAVE_UP}6, {ALLREDUCE_AS_TOLD}", "last called #5", status=124)


@pytest.mark.parametrize(("wrapper", "call"), [("ddp", "allreduce"), ("fsdp", "allgather")])
def test_a_stall_in_training_names_the_call_that_pytorch_made_itself(lab, wrapper, call):
    ending = run(lab, "pytorch", ["init", wrapper, *3 * ["train"], "2: hang", "train"], *QUICK)
    ending.assert_blames(2, GAVE_UP, f"{call}(", " x f32", status=124)
    assert "write_checkpoint" in ending.details, str(ending)


@libraries("pytorch", "intelmpi")
def test_max_restarts_recovers_from_a_stall(lab, library):
    steps = [*around("2: hang"), "say 10"]
    ending = run(lab, library, steps, *QUICK, "--max-restarts", 1)
    attempts = [(each["exit_status"], each["culprit"]) for each in ending.report["attempts"]]
    assert (ending.status, attempts) == (0, [(124, 2), (0, None)]), str(ending)
    assert ending.stdout.count("step 10\n") == 4


def assert_status_shows_the_stall(job):
    def status_once_all_wait():
        status = json.loads(job.status("--json"))
        waits = [rank["waits_for"] for rank in status["ranks"]]
        return waits == [2, 2, None, 2] and status["awaited"] and status

    job.wait_for("step 5", "stdout")
    status = wait_until(status_once_all_wait)
    assert status["awaited"] == [2]
    assert [rank["last_call"] for rank in status["ranks"]] == [
        {"number": number, "call": ALLREDUCE_AS_TOLD} for number in [6, 6, 5, 6]
    ]
    table = job.status()
    assert re.search(rf"(?m)^3 +node2 .* waiting +#6 {re.escape(ALLREDUCE_AS_TOLD)} +2$", table)
    assert f"waiting for rank 2 on node2 in call 6, {ALLREDUCE_AS_TOLD}" in table


def assert_is_warned_and_finishes(job):
    job.wait_for("write_checkpoint")
    job.release()
    ending = job.finish()
    assert (ending.status, ending.culprit) == (0, None), str(ending)
    ending.assert_says_only(f"still waiting for rank 2 on node2 in call 6, {ALLREDUCE_AS_TOLD}")


@libraries("openmpi4", in_matrix=MPIS)
def test_status_shows_mpis_last_calls_and_who_waits_for_whom(lab, library):
    with started(lab, library, around("2: say 5", "2: hang")) as job:
        assert_status_shows_the_stall(job)
        job.release()
        job.finish().assert_is_sound()


def test_status_shows_pytorchs_last_calls_and_who_waits_for_whom(long_wait):
    assert_status_shows_the_stall(long_wait)


def test_by_default_a_long_wait_gets_one_warning_and_the_job_finishes(long_wait):
    assert_is_warned_and_finishes(long_wait)


# MPI's ranks spin for that minute.
if IS_WHOLE_MATRIX:

    def test_by_default_a_long_wait_in_any_mpi_gets_one_warning_and_the_job_finishes(lab):
        with contextlib.ExitStack() as stack:
            steps = around("2: hang")
            for job in [stack.enter_context(started(lab, mpi, steps)) for mpi in MPIS]:
                assert_is_warned_and_finishes(job)
