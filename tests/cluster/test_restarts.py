"""Restarts across nodes, and jobs that go on without a host."""

import contextlib
import json
import re
import subprocess

import pytest

from support.commands import SOURCE_DIR, finish, output_of, sorted_lines, wait_until
from support.elastic_job import signal_agent
from support.lab import running_lab
from support.mpis import ENVIRONMENTS, NAMES, mpi_program, sums

NODES = ["node1", "node2", "node3"]
CHAIN = ["--fanout", 1, "-H", "node1,node2,node3:2"]
FIRST = "[ $XRUN_ATTEMPT = 0 ]"
WAIT_TO_BE_LOST = f"{FIRST} && echo up && exec sleep 600"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        yield running


def restarts(result):
    return re.findall(r"^xrun: (restart .*)", result.stderr, re.MULTILINE)


def await_ranks(job, count):
    """Byte by byte, so that later output is left for finish()."""
    expected = b"up\n" * count
    assert b"".join(job.stdout.buffer.raw.read(1) for _ in expected) == expected


def start(lab, *words, ranks=4, inside=()):
    job = lab.start("head", *inside, "xrun", *words)
    await_ranks(job, ranks)
    return job


@pytest.mark.parametrize("mpi", NAMES)
def test_mpi_after_a_kill_and_an_abort(lab, mpi):
    deeds = mpi_program(lab, mpi, "mpi_deeds")
    script = f"""case $XRUN_ATTEMPT in
        0) exec {deeds} kill 3;; 1) exec {deeds} abort 0 7;;
        *) exec {mpi_program(lab, mpi)};; esac"""
    result = lab.run("head", "xrun", *CHAIN, "--max-restarts", 2, "sh", "-c", script, timeout=120)
    assert sorted_lines(result) == sums(4)
    first, second = restarts(result)
    assert first.startswith("restart 1 of 2: rank 3 on node3 was killed by SIGKILL")
    assert second.startswith("restart 2 of 2: rank 0 on node1 aborted with code 7")
    lab.assert_alice_runs_nothing(NODES)


def test_pytorch_after_a_kill_and_the_loss_of_rank_0s_host(lab):
    python = ENVIRONMENTS / "horovod/bin/python"
    if not (ENVIRONMENTS / "horovod/.complete").exists():
        pytest.skip("PyTorch is not installed; scripts/install-frameworks does that")
    program = lab.write("r.py", (SOURCE_DIR / "tests/programs/frameworks/restarted.py").read_text())
    words = ["-H", "node[1-3]", "--max-restarts", 1, "--min-np", 2, python, program]
    job = start(lab, *words, ranks=3)
    signal_agent(lab, "node1")
    result = finish(job, timeout=300)
    assert sorted_lines(result) == sums(2)
    assert [line.split(":")[0] for line in restarts(result)] == [
        "restart 1 of 1",
        "restart without node1, on 2 ranks (--min-np)",
    ]


def test_the_old_keys_of_horovods_store_are_gone(lab):
    script = """if True:
        import http.client, os, sys
        def ask(method, body=None):
            port = os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"]
            store = http.client.HTTPConnection("127.0.0.1", port)
            store.request(method, "/scope/" + os.environ["RANK"], body)
            return store.getresponse().status
        if os.environ["RANK"] == "3":
            print(ask("GET"), ask("PUT", "x"), ask("GET"))
            sys.exit(os.environ["XRUN_ATTEMPT"] == "0")"""
    result = lab.run("head", "xrun", *CHAIN, "--max-restarts", 1, "/usr/bin/python3", "-c", script)
    assert output_of(result) == 2 * "404 200 200\n"


@pytest.mark.parametrize(("signal", "mpi"), [("KILL", "openmpi4"), ("TERM", "mpich5")])
def test_going_on_without_an_inner_node(lab, signal, mpi):
    script = f"{WAIT_TO_BE_LOST}; exec {mpi_program(lab, mpi)}"
    job = start(lab, *CHAIN, "--min-np", 3, "sh", "-c", script)
    signal_agent(lab, "node2", signal)
    result = finish(job)
    assert sorted_lines(result) == sums(3)
    (line,) = restarts(result)
    assert re.match(r"restart without node2, on 3 ranks \(--min-np\): .*the agent on node2", line)
    lab.assert_alice_runs_nothing(NODES)


def test_train_goes_on_without_rank_0s_host_that_was_cut_off(lab):
    train = "train --device cpu --checkpoint state --steps"
    script = f"{FIRST} && {train} 20 >/dev/null; {WAIT_TO_BE_LOST}; exec {train} 30"
    job = start(lab, *CHAIN, "--min-np", 2, "--heartbeat-timeout", 3, "sh", "-c", script)
    lab.control("cut", "node1")
    try:
        result = finish(job)
        wait_until(lambda: not any("sleep" in line for line in lab.processes_of_alice("node1")))
    finally:
        lab.control("heal", "node1")
    assert "training on 3 ranks, 2 nodes\ndevice: cpu\nresuming at step 20\n" in output_of(result)
    assert restarts(result)[0].startswith("restart without node1, on 3 ranks")


def test_the_ranks_that_remain_are_numbered_afresh(lab):
    show = "echo $XRUN_RANK $XRUN_NODE_RANK $(hostname) $MASTER_ADDR $TF_CONFIG"
    words = ["-H", "node[1-3]:2", "--map-by", "node", "--min-np", 1, "--tf-config"]
    job = start(lab, *words, "sh", "-c", f"{WAIT_TO_BE_LOST}; {show}", ranks=6)
    signal_agent(lab, "node1")
    lines = [line.split() for line in sorted_lines(finish(job))]
    assert [line[:4] for line in lines] == [
        [str(rank), str(rank % 2), f"node{2 + rank % 2}", "10.77.0.2"] for rank in range(4)
    ]
    workers = json.loads(lines[0][4])["cluster"]["worker"]
    assert [worker.split(":")[0] for worker in workers] == 2 * ["10.77.0.2", "10.77.0.3"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--min-np", 4], "cannot go on without node2: that leaves 3 ranks, and --min-np is 4"),
        (["--max-restarts", 1], "only --min-np or --spare-nodes goes on without a host"),
        (
            ["--min-np", 1, "-np", 1, "sh", "-c", WAIT_TO_BE_LOST, ":", "-np", 1],
            "cannot go on without node2: that leaves no rank of 'sh'",
        ),
    ],
)
def test_a_loss_that_ends_the_job(lab, words, message):
    job = start(lab, *CHAIN, *words, "sh", "-c", WAIT_TO_BE_LOST, ranks=2)
    signal_agent(lab, "node2")
    result = finish(job)
    assert (result.returncode, restarts(result)) == (125, [])
    assert message in result.stderr


def test_min_np_alone_does_not_restart_after_a_ranks_failure(lab):
    result = lab.run("head", "xrun", *CHAIN, "--min-np", 1, "sh", "-c", "exit 3")
    assert (result.returncode, restarts(result)) == (3, [])


def test_a_restart_and_a_loss_under_slurm(lab):
    script = f"""case $XRUN_ATTEMPT in
        0) exit 1;; 1) echo up; exec sleep 600;; esac
        [ $SLURM_NTASKS$SLURM_NNODES = 42 ] && exec {mpi_program(lab, "openmpi4")}"""
    words = ["--max-restarts", 1, "--min-np", 4, "sh", "-c", script]
    job = start(lab, *words, ranks=6, inside=["salloc", "-N3", "--ntasks-per-node=2"])
    signal_agent(lab, "node1")
    result = finish(job)
    assert sorted_lines(result) == sums(4)
    assert len(restarts(result)) == 2


RESET = "ip saddr 10.77.0.254 meta l4proto tcp reject with tcp reset"
# Each rank of the first attempt holds a lock until it is gone, and cannot be ended kindly.
LOCKING = f"""if {FIRST}; then
        [ $XRUN_RANK = 0 ] && trap '' TERM; exec 9>lock; flock -s 9; echo up; exec sleep 600
    fi
    flock -w 0.2 lock echo alone || echo beside an old rank"""


@pytest.mark.parametrize("fault", ["reset", "cannot send", "frozen agent", "killed guardian"])
def test_the_ranks_of_a_lost_host_are_gone_before_the_next_attempt(lab, fault):
    words = ["-H", "node[1-2]", "--min-np", 1, "--heartbeat-timeout", 2, "sh", "-c", LOCKING]
    job = start(lab, *words, ranks=2)
    with contextlib.ExitStack() as stack:
        if fault == "reset":
            stack.enter_context(lab.firewall("node1", RESET))
        elif fault == "cannot send":
            stack.enter_context(lab.firewall("node1", "ip daddr 10.77.0.254 drop", "output"))
        elif fault == "frozen agent":
            signal_agent(lab, "node1", "STOP")
        else:
            lab.admin("node1", "kill -KILL $(ps -C rank-guardian -o pid=)")
        result = finish(job)
    assert (output_of(result), len(restarts(result))) == ("alone\n", 1)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--min-np", 1, "--heartbeat-timeout", 0], "the ranks on node1 may never end"),
        (["--min-np", 2, "--heartbeat-timeout", "1h"], "that leaves 1 rank"),
    ],
)
def test_a_job_that_cannot_go_on_does_not_wait_for_a_lost_host(lab, words, reason):
    job = start(lab, "-H", "node[1-2]", *words, "sh", "-c", WAIT_TO_BE_LOST, ranks=2)
    lab.admin("head", "ss -K -t dst 10.77.0.1 not dport = 22")
    result = finish(job)
    assert (result.returncode, restarts(result)) == (125, [])
    assert reason in result.stderr


def test_a_signal_to_an_agent_whose_ranks_have_finished_ends_nothing(lab):
    rank = "echo up; [ $XRUN_RANK = 1 ] || { read -r line; echo saved; }"
    job = lab.start(
        "head",
        "xrun",
        "-H",
        "node[1-2]",
        "--max-restarts",
        1,
        "sh",
        "-c",
        rank,
        stdin=subprocess.PIPE,
    )
    await_ranks(job, 2)
    wait_until(lambda: not any("echo up" in line for line in lab.processes_of_alice("node2")))
    signal_agent(lab, "node2", "TERM")
    # The launcher answers only after it has heard from both agents.
    output_of(lab.run("head", "sh", "-c", "xrun --status $(pgrep -x xrun)"))
    result = finish(job, "\n")
    assert (output_of(result), result.stderr) == ("saved\n", "")
