"""How MPI programs finish, and what their subprocesses may do, on two nodes over ssh."""

import re

import pytest

from support.commands import finish, only_message, sorted_lines
from support.lab import running_lab
from support.mpis import ALL_NAMES, mpi_program, sums

# These tell the launcher of MPI_Finalize only from an exit handler.
LATE_TO_TELL = ["mpich5", "mvapich4"]
# MPICH's start-up differs with the layout.
ONE_NODE = "node1:3"
TWO_NODES = "node1:2,node2:1"
ABRUPT_ENDS = ["finalize", "0:_exit", "1:exec=true"]
LIBFABRIC = {"MPIR_CVAR_CH4_NETMOD": "ofi"}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def xrun(lab, *words, hosts=TWO_NODES, **options):
    return lab.run("node1", "xrun", "--timeout", 50, "-H", hosts, *words, **options)


def endings(lab, mpi):
    return mpi_program(lab, mpi, "mpi_endings")


def assert_ran_quietly(result, programs):
    assert sorted_lines(result) == sorted(programs * sums(3))
    assert result.stderr == ""


def assert_finalize_is_missed(result, rank):
    assert result.returncode == 1
    assert re.search(f"xrun: rank {rank} on .* without calling MPI_Finalize", result.stderr)


@pytest.mark.parametrize("env", [{}, LIBFABRIC], ids=["ucx", "libfabric"])
@pytest.mark.parametrize("mpi", LATE_TO_TELL)
def test_a_program_may_open_a_second_session(lab, mpi, env):
    """Not Intel MPI, which fails in a second session under its own mpiexec too."""
    assert_ran_quietly(xrun(lab, mpi_program(lab, mpi, "mpi_sessions"), env=env), 2)


def test_a_second_session_that_stays_open_is_named(lab):
    assert_finalize_is_missed(xrun(lab, mpi_program(lab, "mpich5", "mpi_sessions"), 2), 2)


@pytest.mark.parametrize(
    ("mpi", "hosts"),
    [*((mpi, TWO_NODES) for mpi in ALL_NAMES), *((mpi, ONE_NODE) for mpi in LATE_TO_TELL)],
)
def test_finalize_may_be_followed_by_exit_handlers_or_not(lab, mpi, hosts):
    result = xrun(lab, endings(lab, mpi), *ABRUPT_ENDS, hosts=hosts, env={"XRUN_OPT_HOOKS": 0})
    assert_ran_quietly(result, 1)


@pytest.mark.parametrize("mpi", [*LATE_TO_TELL, "openmpi4", "intelmpi"])
def test_a_finalize_with_no_barrier_is_reported_by_the_hook(lab, mpi):
    assert_ran_quietly(xrun(lab, endings(lab, mpi), *ABRUPT_ENDS, env=LIBFABRIC), 1)


@pytest.mark.parametrize("step", ["exec", "run"])
def test_a_program_that_has_finalized_may_start_the_next(lab, step):
    following = f"{step}={mpi_program(lab, 'mpich5')}"
    assert_ran_quietly(xrun(lab, endings(lab, "mpich5"), "finalize", following), 2)


def test_a_finalize_with_no_barrier_may_be_followed_by_another_program(lab):
    steps = ["finalize", f"run={mpi_program(lab, 'mpich5')}"]
    assert_ran_quietly(xrun(lab, endings(lab, "mpich5"), *steps, env=LIBFABRIC), 2)


@pytest.mark.parametrize("hosts", [ONE_NODE, TWO_NODES])
@pytest.mark.parametrize("mpi", [*LATE_TO_TELL, "intelmpi"])
def test_a_rank_that_leaves_its_peers_in_a_collective_is_named(lab, mpi, hosts):
    assert_finalize_is_missed(xrun(lab, endings(lab, mpi), "1:_exit", "sum", hosts=hosts), 1)


@pytest.mark.parametrize(
    ("mpi", "steps", "env"),
    [
        ("mpich5", [], {}),
        ("mpich5", ["exec=true"], {}),
        ("mpich5", [], LIBFABRIC),
        ("mvapich4", [], {}),
        ("mpich5", [], {"MPIR_CVAR_INIT_SKIP_PMI_BARRIER": 0}),
    ],
)
def test_a_finalize_that_every_rank_skips_is_named(lab, mpi, steps, env):
    result = xrun(lab, endings(lab, mpi), *steps, hosts=ONE_NODE, env=env)
    assert_finalize_is_missed(result, "[0-2]")


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_a_subprocess_that_starts_mpi_in_one_rank_ends_the_job(lab, mpi):
    child = mpi_program(lab, mpi)
    result = xrun(lab, endings(lab, mpi), f"2:run={child}", "sum", "finalize")
    assert result.returncode == 1
    cause = f"is already in MPI, and its subprocess '{child[:15]}' called MPI_Init"
    assert only_message(result).startswith(f"xrun: rank 2 on node2 {cause}")


def test_subprocesses_of_every_rank_form_a_world_and_get_a_warning(lab):
    result = xrun(lab, endings(lab, "mpich5"), f"run={mpi_program(lab, 'mpich5')}", "finalize")
    assert sorted_lines(result) == sorted(2 * sums(3))
    assert "runs two MPI programs at once" in only_message(result)


@pytest.mark.parametrize("mpi", ["openmpi4", "mpich5"])
def test_a_subprocess_runs_alone_as_the_message_advises(lab, mpi):
    alone = f"2:run=xrun -H localhost -np 1 {mpi_program(lab, mpi)}"
    result = xrun(lab, endings(lab, mpi), alone, "finalize")
    assert sorted_lines(result) == sorted(sums(3) + sums(1))


def test_a_wrappers_child_waits_for_late_ranks_and_the_wait_is_explained(lab):
    program = mpi_program(lab, "mpich5")
    wrapper = lab.write(
        "wrapper.py",
        """import os, subprocess, sys
if os.environ["XRUN_RANK"] == "2":
    open("go").read()
sys.exit(subprocess.call(sys.argv[1:]))""",
    )
    lab.run("node1", "mkfifo", "go")
    job = lab.start(
        "node1", "xrun", "--timeout", 50, "-H", TWO_NODES, "/usr/bin/python3", wrapper, program
    )
    first_message = job.stderr.readline()
    lab.run("node2", "tee", "go")
    assert sorted_lines(finish(job)) == sums(3)
    assert f"on node1 called MPI_Init in its subprocess '{program}'" in first_message
