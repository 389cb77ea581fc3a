"""libxrun's splits, messages, groups and requests across nodes, under xrun and under srun."""

import sys

import pytest

from support.commands import output_of
from support.lab import PREFIX, running_lab
from support.misbehaviour import assert_desertion_is_reported
from support.python_ranks import PROGRAMS, assert_checks_pass
from support.sandboxes import denying

SRUN = ["srun", "--mpi=pmix", "--overcommit"]
PYTHON = {"PYTHONPATH": f"{PREFIX}/lib/python", "OMP_NUM_THREADS": "1"}
TINY_SEGMENTS = {"XRUN_OPT_SEGMENT_BYTES": "1024"}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        for name in ["checks.py", "mismatches.py", "over_tcp.py", "random_calls.py"]:
            running.write(name, (PROGRAMS / name).read_text())
        yield running


@pytest.mark.parametrize(
    ("ranks", "launch", "settings"),
    [
        (2, ["xrun", "-H", "node1:1,node2:1"], {}),
        (5, ["xrun", "-H", "node1:3,node2:2", *denying("recvmsg", "4")], {}),
        (5, [*SRUN, "-N3", "-n5", "--distribution=cyclic"], TINY_SEGMENTS),
    ],
    ids=["two", "one-node-without-shared-memory", "cyclic"],
)
def test_random_calls_agree_with_numpy(lab, ranks, launch, settings):
    argv = [*launch, sys.executable, "random_calls.py", len(launch)]
    assert_checks_pass(lab.run("head", *argv, env=PYTHON | settings), "random_calls.py", ranks)


@pytest.mark.parametrize(
    ("ranks", "hosts"), [(2, "node1:1,node2:1"), (4, "node1:2,node2:1,node3:1")]
)
def test_every_mismatch_is_an_error_on_all_ranks(lab, ranks, hosts):
    result = lab.run("head", "xrun", "-H", hosts, sys.executable, "mismatches.py", env=PYTHON)
    assert_checks_pass(result, "mismatches.py", ranks)


def test_threads_refusals_forks_deadlines_and_leaks_under_srun(lab):
    assert output_of(lab.run("head", *SRUN, "-N2", "-n3", "check_requests")) == 3 * "correct\n"


@pytest.mark.parametrize(
    ("launcher", "how", "when", "call"),
    [
        ("xrun", "exit", "first", "alltoall"),
        ("xrun", "exit", "later", "recv"),
        ("xrun", "finalize", "first", "allreduce"),
        ("xrun", "finalize", "first", "send"),
        ("xrun", "finalize", "later", "ireduce"),
        ("xrun", "finalize-world", "later", "allreduce"),
        ("srun", "exit", "first", "poll"),
        ("srun", "exit", "later", "alltoall"),
        ("srun", "finalize", "first", "recv"),
        ("srun", "finalize", "later", "allreduce"),
    ],
)
def test_a_rank_that_left_is_named_and_the_network_is_not(lab, launcher, how, when, call):
    launch = {"xrun": ["xrun", "-H", "node1:2,node2:1"], "srun": [*SRUN, "-N2", "-n3"]}[launcher]
    assert_desertion_is_reported(lab.run("head", *launch, "desert", how, when, call), 3, how)


def test_strangers_and_bytes_that_are_still_in_the_kernel(lab):
    """Linux would drop those a few minutes after their socket was closed."""
    setting = "/proc/sys/net/ipv4/tcp_wmem"
    usual = lab.admin("node1", f"cat {setting}").strip()
    change = f"echo 4096 4000000 4000000 >{setting}", f"echo {usual} >{setting}"
    xrun = ["xrun", "-H", "node1:1,node2:1", "--port-range", "22010-22015"]
    with lab.changed("node1", *change), lab.changed("node2", *change):
        argv = [*xrun, sys.executable, "over_tcp.py", *range(22010, 22016)]
        assert_checks_pass(lab.run("head", *argv, env=PYTHON), "over_tcp.py", 2)


def test_a_message_that_moves_may_take_longer_than_the_stall_timeout(lab):
    program = (
        "import xrun; xrun.init(stall_timeout=2); data = bytearray(8 << 20)\n"
        "xrun.recv(data, 0) if xrun.rank() else xrun.send(data, 1)"
    )
    slow = "tc qdisc add dev eth0 root tbf rate 16mbit burst 64kb limit 1mb"  # 4 s
    with lab.changed("node1", slow, "tc qdisc del dev eth0 root"):
        argv = ["xrun", "-H", "node1:1,node2:1", sys.executable, "-c", program]
        assert output_of(lab.run("head", *argv, env=PYTHON)) == ""


def test_with_few_ports_only_a_call_that_needs_one_fails(lab):
    xrun = ["xrun", "-H", "node1:6,node2:6", "--port-range", "22000-22004"]
    assert output_of(lab.run("head", *xrun, "probe")) == "ready size=12\n"
    two_worlds = lab.run("head", *xrun, "misbehave", "two", 1, 10)
    assert output_of(two_worlds) == 12 * "sum 12\n"
    result = lab.run("head", *xrun, "desert", "exit", "later", "recv")
    assert result.stdout.count("found no free port; this program needs one for each rank") == 12
