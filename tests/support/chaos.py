"""What the tests with random faults have in common."""

import contextlib
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from support.commands import wait_until


def seeds(usual_count, usual_first=1):
    first = int(os.environ.get("CHAOS_FIRST_SEED", usual_first))
    return range(first, first + int(os.environ.get("CHAOS_JOBS", usual_count)))


@dataclass
class Process:
    pid: int
    node: str
    name: str
    rank: int | None


def send(processes, number):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


class LabProcesses:
    """Sees alice's processes from outside. They all belong to the one job that is running."""

    def __init__(self, lab, workers):
        self.lab = lab
        self.workers = workers
        self.uid = lab.home.stat().st_uid
        namespace = {n: lab.admin(n, "readlink /proc/self/ns/pid") for n in ["head", *workers]}
        self.node_of = {link.strip(): node for node, link in namespace.items()}
        self.clean_files = self.files()

    def processes(self):
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if folder.stat().st_uid != self.uid:
                    continue
                node = self.node_of.get(os.readlink(folder / "ns/pid"))
                name, state = re.search(r"\((.*)\) (.)", (folder / "stat").read_text()).groups()
                rank = re.search(rb"\bXRUN_RANK=(\d+)", (folder / "environ").read_bytes())
                if node and state != "Z" and name != "sshd":
                    yield Process(int(folder.name), node, name, rank and int(rank[1]))

    def files(self):
        return [self.lab.admin(node, "find /tmp /dev/shm -user alice") for node in self.workers]

    def assert_nothing_is_left(self):
        try:
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not list(self.processes()), timeout=10)
            assert not list(self.processes())
        finally:
            send(self.processes(), signal.SIGKILL)  # or the next job would be blamed too
        assert self.files() == self.clean_files
