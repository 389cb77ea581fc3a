"""The benchmarks' own lab: running a timed command in it, and seeing what that left and sent."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE_DIR = HERE.parents[1]
ENVIRONMENTS = Path(os.environ.get("XRUN_TEST_ENVS", "/opt/xrun-test"))
HOME = "/home/alice"  # as the nodes see it


class BenchError(Exception):
    """Ends the benchmark with a message."""


@dataclass
class Command:
    argv: list[str]
    env: dict[str, str]


@dataclass
class Ending:
    seconds: float
    status: int | None  # None if it ran past its limit
    stdout: str
    stderr: str
    blocks_read: int = 0  # from disk, by the command and the children that it awaited


def output_of(*argv: str | Path, env: dict[str, str] | None = None) -> str:
    """Runs a step of the set-up on this machine."""
    result = subprocess.run(argv, env=os.environ | (env or {}), capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchError(f"{' '.join(map(str, argv))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def evict_from_page_cache(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.fdatasync(file)  # a page that is not yet written would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Cluster:
    def __init__(self, directory: Path, stopwatch: "subprocess.Popen[str]") -> None:
        self.home = directory / "home/alice"
        self._stopwatch = stopwatch
        self._first_process = {
            file.name: int(file.read_text().split()[0]) for file in (directory / "pids").iterdir()
        }
        self._namespaces = {
            os.readlink(f"/proc/{pid}/ns/pid") for pid in self._first_process.values()
        }
        self._time(Command(["/bin/true"], {}), 60)
        self._residents = self._processes()

    def run(self, command: Command, limit: float) -> Ending:
        """Runs it on `head` as an ordinary user, and returns once the lab is idle again."""
        ending = self._time(command, limit)
        deadline = time.monotonic() + (0 if ending.status is None else 2)
        while left := self._processes() - self._residents:
            if time.monotonic() > deadline:
                for pid in left:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        return ending

    def bytes_sent(self, node: str) -> dict[str, int]:
        """So far, by interface."""
        rows = Path(f"/proc/{self._first_process[node]}/net/dev").read_text().splitlines()[2:]
        counters = (row.split(":") for row in rows)
        return {name.strip(): int(numbers.split()[8]) for name, numbers in counters}

    def _time(self, command: Command, limit: float) -> Ending:
        assert self._stopwatch.stdin and self._stopwatch.stdout
        print(json.dumps(vars(command) | {"limit": limit}), file=self._stopwatch.stdin, flush=True)
        if not (answer := self._stopwatch.stdout.readline()):
            raise BenchError(f"the lab could not run {' '.join(command.argv)}")
        return Ending(**json.loads(answer))

    def _processes(self) -> set[int]:
        found = set()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/pid") in self._namespaces:
                    found.add(int(pid))
        return found


@contextlib.contextmanager
def running_cluster(nodes: int) -> Iterator[Cluster]:
    # Under /tmp, which nodes do not see, so that commands start in the user's home.
    directory = Path(tempfile.mkdtemp(prefix="xrun-bench-", dir="/tmp"))
    lab, env = SOURCE_DIR / "scripts/lab/lab", {"LAB_DIR": str(directory)}
    try:
        output_of(lab, "up", "-n", str(max(nodes, 1)), env=env)
        shutil.copyfile(HERE / "stopwatch.py", directory / "home/alice/stopwatch.py")
        stopwatch = subprocess.Popen(
            [lab, "run", "head", "/usr/bin/python3", "stopwatch.py"],
            env=os.environ | env,
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        yield Cluster(directory, stopwatch)
    finally:
        output_of(lab, "down", env=env)
