"""The rank at fault is named, and not those that it holds up."""

import re

import pytest

from support.commands import only_message, output_of
from support.lab import PATH, running_lab
from support.misbehaviour import MISMATCH, TIMEOUT, assert_ranks_report
from support.mpis import ENVIRONMENTS, NAMES, mpi_program

# Rank 5 leads no node, so only rank 4 waits for it directly. The others wait for rank 4.
HOSTS = ["--fanout", 1, "-H", "node[1-3]:2"]
QUICK = ["--stall-timeout", 2, "--grace", 1]
HISTORY = "last called #1 allreduce(1 x f32, sum), #2 allreduce(2 x f32, sum), #3 allreduce(3 x"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3") as running:
        yield running


def job(lab, *words, **options):
    return lab.run("head", "xrun", *HOSTS, *words, **options)


def details(result):
    return "\n".join(re.findall(r"^xrun:   (.*)", result.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    ("scene", "past", "state"),
    [
        ("skip", f"it {HISTORY}", r"sleeping, last output .* ago: 'saving'"),
        ("stop", f"it is stopped and {HISTORY}", "stopped, no output"),
        ("deadlock", "waits for rank 4 on node3 in another communicator's call 1, barrier", ""),
    ],
)
def test_a_stall(lab, scene, past, state):
    result = job(lab, *QUICK, "sh", "-c", f"trap '' TERM; holdup.py {scene} 5; exit $?")
    message = only_message(result)
    assert result.returncode == 124
    assert "2 s (--stall-timeout) waiting for rank 5 on node3 in call 4, allreduce(4 x" in message
    assert past in message
    assert re.match(rf"rank 5 on node3: pid \d+, {state}", details(result))
    assert result.stdout.count(TIMEOUT) >= 5


@pytest.mark.parametrize(
    ("tool", "frame"),
    [
        ("py-spy", "write_checkpoint (holdup.py:"),
        ("eu-stack", "Py_RunMain"),
        ("gdb", "Py_RunMain"),
        ("true", "no stack: none of py-spy, eu-stack and gdb is in PATH"),
    ],
)
def test_a_stall_comes_with_the_stack(lab, tool, frame):
    path = f"{PATH}:{ENVIRONMENTS}/py-spy/bin"
    found = lab.run("head", "which", tool, env={"PATH": path}).stdout.strip()
    if not found:
        pytest.skip(f"{tool} is not installed")
    output_of(lab.run("head", "sh", "-c", f"mkdir only-{tool}; ln -s {found} only-{tool}"))
    only = ["-x", f"PATH=/home/alice/only-{tool}"]
    # With its hook, Python would need no tool.
    result = job(lab, *QUICK, *only, "--no-watch", "xrun/bin/holdup.py", "skip", 5)
    assert result.returncode == 124
    assert frame in details(result), result.stderr


def test_a_mismatch_names_the_minority(lab):
    sides = "rank 1 on node1 calls allreduce(8 x f32, sum) but ranks 0,2-5 on node1, node2, node3"
    result = job(lab, "sh", "-c", "trap '' TERM; exec holdup.py late-majority 1")
    assert_ranks_report(result, 6, MISMATCH, "call 4", sides, "call allreduce(4 x f32, sum)")


@pytest.mark.parametrize("program", ["probe", *NAMES])
def test_a_rank_is_late_to_init(lab, program):
    program = program if program == "probe" else mpi_program(lab, program)
    script = f"[ $XRUN_RANK != 3 ] || {{ echo loading data; sleep 1000; }}; {program}"
    result = job(lab, "--init-timeout", 4, "--grace", 1, "sh", "-c", script)
    assert result.returncode == 124
    assert re.search(r"waiting for rank 3 on node2 to call (xrun_init|MPI_Init)", result.stderr)
    assert re.match(r"rank 3 on node2: pid \d+, sleeping, .*: 'loading data'", details(result))


@pytest.mark.parametrize("afterwards", ["sleep 1000", "true", "probe"])
def test_a_rank_leaves_inside_a_script_that_hides_every_failure(lab, afterwards):
    result = job(lab, "sh", "-c", f"misbehave exit 5 10; {afterwards}")
    assert result.returncode == 1
    assert only_message(result).startswith("xrun: rank 5 on node3 left while others wait")


def test_a_script_that_hides_a_mismatch_does_not_silence_it(lab):
    result = job(lab, "sh", "-c", "misbehave op 5 10 >/dev/null; true")
    assert result.returncode == 0
    assert "rank 5 on node3 calls allreduce(10 x f32, max) but" in only_message(result)


def test_ranks_that_never_synchronise_may_end_far_apart(lab):
    result = job(lab, "--init-timeout", 1, "sh", "-c", "[ $XRUN_RANK != 5 ] || sleep 3")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_program_may_get_over_its_own_deadline(lab):
    result = job(lab, "holdup.py", "recover", 5)
    assert (output_of(result).count("status 5"), result.stderr) == (6, "")


def test_a_crash_gets_a_closing_summary(lab):
    script = """trap 'echo the peer is gone >&2; exit 1' TERM; probe >/dev/null
        [ $XRUN_RANK != 3 ] || { seq 30 >&2; printf '1%%\\r2%%' >&2; kill -BUS $$; }
        sleep 1000 & wait"""
    result = job(lab, "sh", "-c", script)
    assert result.returncode == 135
    assert result.stderr.splitlines()[-13:] == [
        "xrun: summary: rank 3 on node2 was killed by SIGBUS",
        "xrun:   rank 3's last lines on stderr:",
        *(f"xrun:   | {line}" for line in [*range(22, 31), "2%"]),
        "xrun:   also, ranks 0-2,4-5 on node1, node2, node3 exited with status 1: "
        "'the peer is gone'",
    ]


def test_the_first_failure_wins_even_if_it_is_slow_to_die(lab):
    result = job(lab, "holdup.py", "slow-death", 5)
    assert result.returncode == 42
    assert "xrun: the first to fail: rank 5 on node3 exited with status 42\n" in result.stderr
