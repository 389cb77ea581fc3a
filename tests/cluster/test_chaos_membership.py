"""Two random faults in jobs that have spares, shrink, grow or preload.

Each must carry on and finish, with no hang, no survivor, and no two attempts at once. A few run
with the other tests, and `scripts/chaos --membership` runs hundreds.
"""

import contextlib
import random
import re
import signal
import time

import pytest

from support.chaos import LabProcesses, seeds, send
from support.commands import finish
from support.lab import PREFIX, running_lab

WORKERS = ["node1", "node2", "node3", "node4"]
DEADLINES = ["--heartbeat-timeout", 3, "--start-timeout", 10, "--grace", 1, "--max-restarts", 9]
KINDS = {
    "spares": ["-H", "node[1-4]:2", "--spare-nodes", 2],
    "shrinking": ["-H", "node[1-4]:2", "--min-np", 2],
    "returning": ["-H", "node[1-4]:2", "--min-np", 2, "--max-np", 6, "--spare-nodes", 1],
    "discovery": ["--host-discovery-script", "ls listed", "--slots-per-host", 2],
}


class Trial:
    """Each fault is a method."""

    def __init__(self, cluster, seed, undo):
        self.cluster, self.undo = cluster, undo
        self.dice = random.Random(seed)
        self.kind = self.dice.choice(list(KINDS))
        self.folder = cluster.lab.home / f"job{seed}"
        self.statuses = {0}
        (self.folder / "listed").mkdir(parents=True)
        self.folder.chmod(0o777)
        for node in WORKERS[:3]:
            (self.folder / "listed" / node).touch()

    def start(self):
        words = [*KINDS[self.kind], *DEADLINES, "--fanout", self.dice.choice([1, 2, 32])]
        self.checks_health = self.dice.random() < 0.5
        if self.checks_health:
            words += ["--health-check", "[ ! -e sick.$(hostname) ]"]
        if self.dice.random() < 0.5:
            words += ["--preload", "ctypes,subprocess"]
        words += ["/usr/bin/python3", f"{PREFIX}/bin/attempt_witness.py"]
        self.job = self.cluster.lab.start("head", "env", "-C", self.folder.name, "xrun", *words)

    def signal(self, node, name, number):
        """It waits a little for the process to appear, since a node may have none."""
        deadline = time.monotonic() + 2
        while time.monotonic() < deadline:
            if found := [p for p in self.cluster.processes() if (p.node, p.name) == (node, name)]:
                if number == signal.SIGSTOP:  # it may have had no guardian yet
                    self.undo.callback(self.thaw, found[-1])
                return send(found[-1:], number)

    def thaw(self, process):
        send([p for p in self.cluster.processes() if p == process], signal.SIGCONT)

    def crash_rank(self, _):
        (self.folder / "crash").touch()

    def kill_agent(self, node):
        self.signal(node, "xrun-agent", self.dice.choice([signal.SIGKILL, signal.SIGTERM]))

    def kill_guardian(self, node):
        self.signal(node, "rank-guardian", signal.SIGKILL)

    def freeze_agent(self, node):
        self.signal(node, "xrun-agent", signal.SIGSTOP)

    def cut_node(self, node):
        self.cluster.lab.control("cut", node)
        self.undo.callback(self.cluster.lab.control, "heal", node)

    def sicken(self, node):
        (self.folder / f"sick.{node}").touch()
        self.crash_rank(node)

    def change_list(self, node):
        entry = self.folder / "listed" / node
        entry.unlink() if entry.exists() else entry.touch()

    def end_launcher(self, _):
        number = self.dice.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        self.signal("head", "xrun", number)
        # A job that is between attempts keeps the last one's status.
        self.statuses |= {1, 125, 128 + signal.SIGKILL, 128 + signal.SIGTERM, 128 + number, -number}

    def inject(self, node):
        faults = {self.crash_rank: 3, self.kill_agent: 5, self.kill_guardian: 1}
        faults |= {self.freeze_agent: 1, self.cut_node: 2, self.end_launcher: 1}
        faults[self.sicken] = 3 * self.checks_health
        faults[self.change_list] = 10 * (self.kind == "discovery")
        fault = self.dice.choices(list(faults), list(faults.values()))[0]
        pause = self.dice.uniform(0, self.dice.choice([0.3, 1.5, 4]))
        time.sleep(pause)
        print(f"after {pause:.2f} s: {fault.__name__} {node}")
        fault(node)


@pytest.fixture(scope="module")
def cluster(build_dir):
    with running_lab(build_dir, "-n", "4") as lab:
        yield LabProcesses(lab, WORKERS)


@pytest.mark.parametrize("seed", seeds(6))
def test_job(cluster, seed):
    with contextlib.ExitStack() as undo:
        trial = Trial(cluster, seed, undo)
        trial.start()
        for node in trial.dice.sample(WORKERS, 2):
            trial.inject(node)
        time.sleep(trial.dice.uniform(0, 3))
        (trial.folder / "stop").touch()
        result = finish(trial.job, timeout=90)
    print(result.args, result.stderr)
    cluster.assert_nothing_is_left()
    assert not (trial.folder / "overlap").exists(), (trial.folder / "overlap").read_text()
    assert result.returncode in trial.statuses
    if result.returncode == 0:
        finished, size = re.findall(r"(\d+) of (\d+) ranks finished", result.stdout)[-1]
        assert finished == size and (trial.kind != "spares" or size == "4")
