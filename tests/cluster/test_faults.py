"""Kills, lost nodes, signals, bad callers and floods, in jobs started over ssh."""

import functools
import json
import re
import signal
import subprocess
import time

import pytest

from support.commands import finish, only_message, output_of, wait_until
from support.job_status import phases_of_ranks
from support.lab import running_lab
from support.mpis import mpi_program, sums
from support.standing_job import (
    HANGING_MPI,
    RESIDENT,
    StandingJob,
    assert_nothing_is_left,
    kill,
    state_of,
)

NODES = ["head", "node1", "node2", "node3"]
# Rank n is on node n + 1. In the chain node2 is an inner node; the star has no link between nodes.
STAR = ["-H", "node[1-3]"]
CHAIN = [*STAR, "--fanout", 1]
QUICK = ["--heartbeat-timeout", 2]
MOST_KIB = 40 << 10


@pytest.fixture(scope="module")
def shared_lab(build_dir):
    with running_lab(build_dir, "-n", "3") as running:
        yield running


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    assert_nothing_is_left(shared_lab, NODES)


def late_agent(lab, name):
    """Words for an agent that says that it is due, and starts once the file `name` exists."""
    wait = f"touch ~/{name}.due; until [ -e ~/{name} ]; do sleep 0.05; done"
    script = f"#!/bin/sh\n{wait}; exec ~/xrun/bin/xrun-agent\n"
    return ["--agent-path", lab.write(f"{name}-agent", script, 0o755)]


def peak_kib(lab, node, pid):
    return int(output_of(lab.run(node, "grep", "VmHWM", f"/proc/{pid}/status")).split()[1])


@pytest.mark.parametrize("victim", ["agent", "agent's group", "guardian", "guardian's group"])
def test_a_killed_agent_is_named_alone_and_leaves_nothing(lab, victim):
    job = StandingJob(lab, *CHAIN, *RESIDENT).up(3)
    pid = job.pid("agent", 1)
    # So killing by that name, or by command line, spares the guardian.
    assert output_of(lab.run("node2", "pgrep", "-f", "xrun-agent")) == f"{pid}\n"
    assert output_of(lab.run("node2", "pgrep", "xrun")) == f"{pid}\n"
    if victim.startswith("guardian"):
        pid = int(output_of(lab.run("node2", "ps", "-o", "ppid=", pid)))
    kill(lab, "node2", "KILL", -pid if victim.endswith("group") else pid)
    assert job.status() == 125
    [message] = job.messages()
    assert re.fullmatch("lost contact with the agent on node2: [^;]*", message)


@pytest.mark.parametrize(("victim", "node"), [("launcher", "head"), ("rank", "node2")])
def test_a_killed_launcher_or_rank_leaves_nothing(lab, victim, node):
    job = StandingJob(lab, *CHAIN, *RESIDENT).up(3)
    kill(lab, node, "KILL", job.pid(victim, 1))
    assert job.status() == 137


@pytest.mark.parametrize(("mpi", "victim"), [("openmpi4", "launcher"), ("mpich5", "agent")])
def test_mpi_leaves_no_files(lab, mpi, victim):
    rank = HANGING_MPI.format(mpi_program(lab, mpi, "mpi_deeds"))
    job = StandingJob(lab, "-H", "node[1-2]:2", "sh", "-c", rank)
    job.wait_for("out", "hanging", 4)
    assert output_of(lab.run("node1", "ls", "/dev/shm"))
    kill(lab, "head" if victim == "launcher" else "node1", "KILL", job.pid(victim))
    assert job.status() == {"launcher": 137, "agent": 125}[victim]


@pytest.mark.parametrize("fault", ["cut", "frozen"])
def test_a_silent_inner_node_is_named_alone_and_all_ranks_end(lab, fault):
    job = StandingJob(lab, *CHAIN, *QUICK, *RESIDENT).up(3)
    if fault == "cut":
        lab.control("cut", "node2")
    else:
        kill(lab, "node2", "STOP", job.pid("agent", 1), job.pid("rank", 1))
    try:
        assert job.status() == 125
        assert_nothing_is_left(lab, NODES)
    finally:
        lab.control("heal", "node2")
    assert job.messages() == [
        "lost contact with the agent on node2: silent for 2 s (--heartbeat-timeout)"
    ]


def test_a_silent_node_gets_a_warning_and_may_come_back(lab):
    job = StandingJob(lab, *CHAIN, *RESIDENT).up(3)
    kill(lab, "node2", "STOP", job.pid("agent", 1))
    job.wait_for("err")
    kill(lab, "node2", "CONT", job.pid("agent", 1))
    (job.folder / "stop").touch()
    assert (job.status(), job.messages()) == (0, ["the agent on node2 has been silent for 10 s"])


def test_a_broken_link_of_the_tree_is_named_as_a_pair(lab):
    rank = "echo $$ $PPID >up.$XRUN_RANK; sleep 1000"
    job = StandingJob(lab, *CHAIN, "--heartbeat-timeout", 3, "sh", "-c", rank).up(3)
    with lab.firewall("node2", "ip saddr 10.77.0.1 drop"):
        assert job.status() == 125
    [message] = job.messages()
    assert message.endswith("node1 and node2 both reach the launcher, but not each other")


@pytest.mark.parametrize("moment", ["init", "allreduce"])
def test_a_broken_connection_between_ranks_is_named_as_a_pair(lab, moment):
    job = StandingJob(lab, *STAR, *QUICK, *RESIDENT, files=["late.2"] if moment == "init" else [])
    wait_until((job.folder / "signals.2").exists) if moment == "init" else job.up(3)
    with lab.firewall("node2", "ip saddr 10.77.0.1 drop"):
        (job.folder / "late.2").unlink(missing_ok=True)
        assert job.status() == 125
    [message] = job.messages()
    assert sorted(re.findall(r"node\d", message)) == ["node1", "node2"]
    assert re.search("cannot reach.*though both hosts reach the launcher", message)


def test_a_stopped_rank_with_a_full_buffer_is_no_network_fault(lab):
    job = StandingJob(lab, *STAR, *QUICK, *RESIDENT, first="COUNT=8000000").up(3)
    kill(lab, "node2", "STOP", job.pid("rank", 1))
    time.sleep(4)
    kill(lab, "node2", "CONT", job.pid("rank", 1))
    job.assert_carries_on()


def test_deadlines_wait_while_the_job_is_suspended(lab):
    deadlines = ["--heartbeat-timeout", 2, "--init-timeout", 4, "--timeout", 6]
    job = StandingJob(lab, *CHAIN, *deadlines, *RESIDENT, files=["late.2", "stop"])
    wait_until(lambda: len(list(job.folder.glob("signals.*"))) == 3)
    xrun = functools.partial(lab.run, "head", "xrun")
    wait_until(lambda: phases_of_ranks(xrun, job.pid("launcher"))[:2] == 2 * ["in init"])
    kill(lab, "head", "TSTP", job.pid("launcher"))
    time.sleep(6)
    (job.folder / "late.2").unlink()
    kill(lab, "head", "CONT", job.pid("launcher"))
    job.assert_carries_on()


def test_a_job_may_be_suspended_while_it_starts(lab):
    job = StandingJob(lab, "-H", "node1", "--start-timeout", 3, *late_agent(lab, "begin"), "true")
    wait_until((lab.home / "begin.due").exists)
    kill(lab, "head", "TSTP", job.pid("launcher"))
    (lab.home / "begin").touch()
    time.sleep(3)
    kill(lab, "head", "CONT", job.pid("launcher"))
    job.assert_carries_on()


def test_user_signals_reach_each_rank_once(lab):
    job = StandingJob(lab, *CHAIN, *RESIDENT).up(3)
    for name in ["USR1", "USR2"]:
        kill(lab, "head", name, job.pid("launcher"))
        kill(lab, "node2", name, job.pid("agent", 1))
    wait_until(lambda: all(len(got) >= 2 for got in job.signals(3)))
    job.assert_carries_on()
    assert job.signals(3) == 3 * [[signal.SIGUSR1, signal.SIGUSR2]]


@pytest.mark.parametrize(("name", "grace"), [("TERM", 2), ("HUP", 2), ("INT", "1h")])
def test_ranks_may_checkpoint_and_are_then_killed(lab, name, grace):
    rank = f"""trap 'sleep 0.2; echo saved' {name}; echo $$ $PPID >up.$XRUN_RANK
        while :; do sleep 1000 & wait; done"""
    job = StandingJob(lab, *CHAIN, "--grace", grace, "sh", "-c", rank).up(3)
    kill(lab, "head", name, job.pid("launcher"))
    job.wait_for("out", "saved\n", 3)
    if name == "INT":
        assert state_of(lab, "node3", job.pid("rank", 2)) in "RS"
        kill(lab, "head", name, job.pid("launcher"))
    assert (job.status(), job.read("out")) == (128 + signal.Signals[f"SIG{name}"], 3 * "saved\n")
    assert job.messages() == [f"ending the job on SIG{name}"]


def start_bad_caller(lab, node, wanted, owner=""):
    """Once the job listens on so many ports of this lab node, sends bad input to all of them."""

    def ports():
        lines = output_of(lab.run(node, "ss", "-Hltnp")).splitlines()
        found = [line.split()[3] for line in lines if f'users:(("{owner}' in line]  # alice's
        return len(found) >= wanted and [each.replace("*", "127.0.0.1") for each in found]

    caller = lab.start(node, "bad_caller.py", *wait_until(ports), stdin=subprocess.PIPE)
    assert caller.stdout.readline() == "sent\n", caller.stderr.read()
    return caller


def test_bad_callers_are_dropped_on_every_port(lab):
    job = StandingJob(lab, *CHAIN, *late_agent(lab, "go"), *RESIDENT, files=["late.2"])
    callers = [start_bad_caller(lab, "head", 1)]
    (lab.home / "go").touch()
    # The agent's, PMI-1's and PMIx's, Horovod's, and the rank's own while it waits in xrun_init.
    callers.append(start_bad_caller(lab, "node2", 4))
    (job.folder / "late.2").unlink()
    job.up(3)
    for caller in callers:
        print(file=caller.stdin, flush=True)
        assert caller.stdout.readline() == "dropped\n", caller.stderr.read()
    assert peak_kib(lab, "head", job.pid("launcher")) < MOST_KIB
    assert peak_kib(lab, "node2", job.pid("agent", 1)) < MOST_KIB
    (job.folder / "stop").touch()
    assert job.status() == 0
    assert all("refused a caller" in line or "still waiting" in line for line in job.messages())
    for caller in callers:
        output_of(finish(caller, ""))


def test_bad_callers_do_not_hold_up_libpmix(lab):
    wait = "while [ -e late.$XRUN_RANK ]; do sleep 0.05; done"
    rank = f"{wait}; {mpi_program(lab, 'openmpi4')}"
    job = StandingJob(lab, "-H", "node1:2,node2:1", "sh", "-c", rank, files=["late.1"])
    caller = start_bad_caller(lab, "node1", 1, owner="xrun-pmix")
    (job.folder / "late.1").unlink()
    assert (job.status(), sorted(job.read("out").splitlines())) == (0, sums(3))
    assert output_of(finish(caller, "\n")) == "dropped\n"


def test_a_flood_with_a_stalled_reader_takes_little_memory_and_raises_no_alarm(lab):
    rank = "echo $PPID >flood$XRUN_RANK; yes 123456789 | head -c 60000000"
    pipeline = f"""sh -c 'echo $$ >flood; exec xrun "$@"' - "$@" sh -c '{rank}' |
        (read -r go <&3; wc -c)"""
    script = f"set -o pipefail; exec 3<&0 </dev/null; {pipeline}"
    job = lab.start("head", "bash", "-c", script, "-", *CHAIN, *QUICK, stdin=subprocess.PIPE)
    wait_until((lab.home / "flood2").exists)
    time.sleep(3)
    for node, name in [("head", "flood"), ("node1", "flood0")]:
        assert peak_kib(lab, node, int((lab.home / name).read_text())) < MOST_KIB
    result = finish(job, "\n")
    assert (output_of(result), result.stderr) == ("180000000\n", "")


def test_a_full_output_disk_is_reported(lab):
    lab.admin("head", "mkdir /run/small; mount -t tmpfs -o size=256k,mode=777 small /run/small")
    words = [*CHAIN, "--output-dir", "/run/small/logs", "yes"]
    result = lab.run("head", "xrun", *words, stdout=subprocess.DEVNULL)
    assert result.returncode == 125
    assert re.search("cannot write to '/run/small/logs/rank.*No space left", only_message(result))


def losing_large_packets(lab, node, source):
    return lab.firewall(node, f"ip saddr {source} tcp dport != 22 meta length > 1400 drop")


@pytest.mark.parametrize(
    ("deadlines", "status", "story"),
    [
        (QUICK, 125, "agent on node1: it is heard, but has acknowledged nothing for 2 s"),
        (["--heartbeat-timeout", 0, "--start-timeout", 4, "--grace", 0], 124, "for node1 to start"),
    ],
)
def test_a_host_that_drops_large_packets_is_named(lab, deadlines, status, story):
    with losing_large_packets(lab, "node1", "10.77.0.254"):
        result = lab.run("head", "xrun", *STAR, *deadlines, "true", env={"MODULES": 3000 * "x"})
    assert result.returncode == status
    assert story in only_message(result)


def test_a_failed_job_does_not_wait_for_a_host_that_never_got_the_launch(lab):
    deadlines = ["--heartbeat-timeout", 0, "--start-timeout", 4, "--grace", 0]
    with losing_large_packets(lab, "node1", "10.77.0.254"):
        words = ["-H", "node[1-2]", *deadlines, "false"]
        result = lab.run("head", "xrun", *words, env={"MODULES": 3000 * "x"})
    assert result.returncode == 1
    assert "waiting for node1 to start the ranks" in result.stderr


def test_large_packets_that_vanish_between_ranks_are_named(lab):
    job = StandingJob(lab, *STAR, *QUICK, *RESIDENT, first="COUNT=1000").up(3)
    with losing_large_packets(lab, "node1", "10.77.0.2"):
        assert job.status() == 125
    assert job.messages()[0].startswith("rank 1 on node2 cannot reach rank 0 on node1")


def test_a_reset_between_live_ranks_blames_neither(lab):
    job = StandingJob(lab, *STAR, "--report", "report.json", *RESIDENT).up(3)
    with lab.firewall("node1", "ip saddr 10.77.0.2 meta l4proto tcp reject with tcp reset"):
        assert job.status() == 125
    [message] = job.messages()
    assert sorted(re.findall(r"rank \d on node\d", message)) == [
        "rank 0 on node1",
        "rank 1 on node2",
    ]
    assert message.startswith("the network broke the connection between")
    assert "left while" not in job.read("err")
    assert json.loads(job.read("report.json"))["culprit"] is None


def test_kills_on_all_nodes_are_told_in_one_line_each(lab):
    rank = """trap '' TERM; setsid sleep 1000 & echo $$ $PPID >up.$XRUN_RANK
        [ $XRUN_RANK = 1 ] || exec sleep 1000"""
    job = StandingJob(lab, *CHAIN, "--grace", 1, "sh", "-c", rank).up(3)
    kill(lab, "head", "TERM", job.pid("launcher"))
    assert job.status() == 143
    assert job.read("err").splitlines() == [
        "xrun: ending the job on SIGTERM",
        "xrun:   killed ranks 0,2 on node1, node3, still running 1 s after SIGTERM (--grace)",
        "xrun:   killed 3 processes that ranks left behind on node1, node2, node3: sleep",
    ]


def test_soft_limits_reach_ranks_over_ssh(lab):
    show = "bash -c 'ulimit -Ss; ulimit -Sn; ulimit -Sc; ulimit -Sv; ulimit -St'"
    # A hard limit on CPU time is the login node's own.
    limits = "ulimit -S -s 65536 -n 300 -c 100 -v 9000000; ulimit -t 600"
    result = lab.run("head", "bash", "-c", f"{limits}; xrun -H node1 {show}")
    assert output_of(result).split() == ["65536", "300", "100", "9000000", "unlimited"]
    assert result.stderr == ""


def test_a_host_keeps_its_larger_stack_and_tells_of_a_smaller_one(lab):
    script = "#!/bin/sh\nulimit -s 20000; exec ~/xrun/bin/xrun-agent\n"
    agent = lab.write("small-agent", script, 0o755)
    xrun = f"xrun -H node1,node2 --agent-path {agent} sh -c 'ulimit -s'"
    result = lab.run("head", "bash", "-c", f"ulimit -Ss 8192; {xrun}; ulimit -Ss 30000; {xrun}")
    assert output_of(result).split() == 4 * ["20000"]
    assert only_message(result) == (
        "xrun: node1, node2: ranks get 20000 KiB of stack, the hard limit there, and not your "
        "30000 KiB (ulimit -s)"
    )
