"""Random faults at random moments: no hang, no survivor, and the right culprit.

A few jobs run with the other tests, and scripts/chaos runs hundreds.
"""

import contextlib
import os
import random
import re
import signal
import time

import pytest

from support.chaos import LabProcesses, seeds, send
from support.commands import finish, output_of
from support.lab import running_lab

WORKERS = ["node1", "node2", "node3"]
DEADLINES = ["--heartbeat-timeout", 3, "--start-timeout", 8, "--init-timeout", 5]
DEADLINES += ["--stall-timeout", 5, "--grace", 1, "--timeout", 15]
PROGRAM = ["sh", "-c", "setsid sleep 1000 >&- 2>&- & exec train --device cpu --steps 300"]
SLEEPERS_KILLED = "xrun: killed 6 processes that ranks left behind on node1, node2, node3: sleep\n"


class Cluster(LabProcesses):
    def __init__(self, lab):
        super().__init__(lab, WORKERS)
        began = time.monotonic()
        self.clean_output = output_of(finish(self.start(fanout=2)))
        self.clean_seconds = time.monotonic() - began

    def start(self, fanout):
        hosts = ["-H", "node[1-3]:2", "--fanout", fanout]
        return self.lab.start("head", "xrun", *hosts, *DEADLINES, *PROGRAM)


class Trial:
    """Each fault is a method. It returns the statuses allowed and what the message must say."""

    def __init__(self, cluster, job, dice, undo):
        self.cluster, self.job, self.dice, self.undo = cluster, job, dice, undo
        self.rank = dice.randrange(6)
        self.node = WORKERS[self.rank // 2]

    def await_targets(self, is_target):
        while self.job.poll() is None:
            if targets := list(filter(is_target, self.cluster.processes())):
                return targets
        return []

    def the_rank(self):
        return self.await_targets(lambda p: p.rank == self.rank and p.name == "train")

    def the_agent(self):
        return self.await_targets(lambda p: p.node == self.node and p.name == "xrun-agent")

    def the_launcher(self):
        return self.await_targets(lambda p: p.node == "head" and p.name == "xrun")

    def crash_rank(self):
        number = self.dice.choice([signal.SIGKILL, signal.SIGSEGV])
        send(self.the_rank(), number)
        return {128 + number}, f"^rank {self.rank} on {self.node} was killed by {number.name}$"

    def stop_rank(self):
        send(self.the_rank(), signal.SIGSTOP)
        # Once nobody waits for it any more, only --timeout can tell.
        return {124}, rf"wait(ing|ed 5 s) for rank {self.rank} on {self.node} |\(--timeout\)"

    def kill_agent(self):
        send(self.the_agent()[-1:], signal.SIGKILL)
        return {125}, f"agent on {self.node}[: ]|reach {self.node} |contact with {self.node}"

    def freeze_node(self):
        self.the_agent()
        frozen = [process for process in self.cluster.processes() if process.node == self.node]
        send(frozen, signal.SIGSTOP)
        self.undo.callback(send, frozen, signal.SIGCONT)
        return {124, 125}, self.node

    def cut_node(self):
        self.cluster.lab.control("cut", self.node)
        self.undo.callback(self.cluster.lab.control, "heal", self.node)
        return {124, 125}, self.node

    def end_launcher(self):
        number = self.dice.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
        send(self.the_launcher(), number)
        return {128 + number, -number}, f"^$|^ending the job on {number.name}$"

    def suspend_job(self):
        self.the_launcher()
        suspended = list(self.cluster.processes())
        send(suspended, signal.SIGSTOP)
        time.sleep(self.dice.choice([0.1, 0.1, 0.1, 6]))
        send(suspended, signal.SIGCONT)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.job.pid, signal.SIGCONT)  # the lab's nsenter stops when its child does
        return set(), ""


# Those that take a deadline to show are rarer.
FAULTS = {
    Trial.crash_rank: 6,
    Trial.kill_agent: 4,
    Trial.end_launcher: 4,
    Trial.suspend_job: 2,
    Trial.stop_rank: 1,
    Trial.freeze_node: 1,
    Trial.cut_node: 1,
}


def draw_fault(dice):
    return dice.choices(list(FAULTS), list(FAULTS.values()))[0]


@pytest.fixture(scope="module")
def cluster(build_dir):
    with running_lab(build_dir, "-n", "3") as lab:
        yield Cluster(lab)


@pytest.mark.parametrize(
    "seed", seeds(20), ids=lambda s: f"{s}-{draw_fault(random.Random(s)).__name__}"
)
def test_job(cluster, seed, record_property):
    dice = random.Random(seed)
    fault = draw_fault(dice)
    job = cluster.start(fanout=dice.choice([1, 2, 32]))
    time.sleep(dice.uniform(0, cluster.clean_seconds))
    with contextlib.ExitStack() as undo:
        statuses, story = fault(Trial(cluster, job, dice, undo))
        result = finish(job, timeout=45)
    cluster.assert_nothing_is_left()

    record_property("status", result.returncode)
    if result.returncode == 0:  # the fault came too late, or was harmless
        assert (result.stdout, result.stderr) == (cluster.clean_output, SLEEPERS_KILLED)
        return
    told = re.findall(r"^xrun: (?! |still |killed )(.*)", result.stderr, re.MULTILINE) or [""]
    assert result.returncode in statuses and re.search(story, told[0]), result.stderr
