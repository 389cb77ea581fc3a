"""Jobs of the programs in tests/programs/watch, which do as a script says.

A step is "[RANKS:] VERB [NUMBER [PEER [TAG]]]". RANKS has a digit for each rank that takes the
step, and all do by default. NUMBER is mostly a count of floats. PEER, which is also a collective's
root, is a rank of the job, or -1 for anybody. Verbs are named after calls, but for these:

    nap 50       sleeps for so many milliseconds
    hang         waits in write_checkpoint() for Job.release(), in the first attempt only
    say 5        prints "step 5"
    raise        raises a ValueError, or in C aborts
    split 1122   makes groups of the ranks whose digits are equal
    use 1        makes later calls in the group from that split, or with 0 in the world
    reply 10     sends to the rank that the last recv heard from
"""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass

from support.commands import output_of, wait_until
from support.watched_libraries import scripted_program

TWO_NODES = "node1:2,node2:2"
ALLREDUCE = "allreduce 43520"
ALLREDUCE_AS_TOLD = "allreduce(43520 x f32, sum)"
PATIENCE = 120
job_numbers = itertools.count()


def around(*fault, step=ALLREDUCE):
    """A loop of ten steps, with the fault after the fifth."""
    return ["init", *5 * [step], *fault, *5 * [step], "finalize"]


def as_argument(step):
    ranks, _, words = step.rpartition(":")
    return " ".join([ranks or "0123456789", *[*words.split(), "0", "0", "0"][:4]])


@dataclass
class Ending:
    status: int
    report: dict
    stdout: str
    stderr: str

    def __repr__(self):
        return f"status {self.status}, culprit {self.culprit}, and on stderr:\n{self.stderr}"

    @property
    def culprit(self):
        return self.report["culprit"]

    @property
    def messages(self):
        """What xrun said, without indented details, the closing summary and MPI's own words."""
        return re.findall(r"(?m)^xrun: (?! |summary: |MPI says )(.*)", self.stderr)

    @property
    def details(self):
        return "\n".join(re.findall(r"(?m)^xrun:   (.*)", self.stderr))

    def assert_blames(self, culprit, *words, status=None):
        """xrun said one thing, with these words in this order. By default any failure will do."""
        assert self.culprit == culprit, str(self)
        assert self.status == status if status else self.status != 0, str(self)
        self.assert_says_only(*words)

    def assert_says_only(self, *words):
        assert len(self.messages) == 1, str(self)
        assert re.search(".*".join(map(re.escape, words)), self.messages[0]), str(self)

    def assert_is_sound(self):
        assert (self.status, self.culprit) == (0, None), str(self)
        assert "xrun:" not in self.stderr, str(self)


class Job:
    def __init__(self, lab, folder, process):
        self.lab, self.folder, self.process = lab, folder, process

    def text(self, stream):
        return (self.folder / stream).read_text(errors="replace")

    def wait_for(self, words, stream="stderr"):
        with contextlib.suppress(AssertionError):
            wait_until(
                lambda: words in self.text(stream) or self.process.poll() is not None, PATIENCE
            )
        assert words in self.text(stream), self.text("stderr")

    def status(self, *options):
        pid = (self.folder / "pid").read_text().strip()
        return output_of(self.lab.run("head", "xrun", "--status", pid, *options))

    def release(self):
        (self.folder / "go").touch()

    def finish(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        status = self.process.returncode
        assert status is not None, f"the job hangs:\n{self.text('stderr')}\n{self.status()}"
        report = json.loads(self.text("report.json"))
        return Ending(status, report, self.text("stdout"), self.text("stderr"))


@contextlib.contextmanager
def started(lab, library, steps, *options, hosts=TWO_NODES):
    """Each job has a folder, so that several may share a lab."""
    folder = lab.home / f"job{next(job_numbers)}"
    folder.mkdir()
    os.chown(folder, lab.home.stat().st_uid, lab.home.stat().st_gid)
    argv = ["sh", "-c", f'cd {folder.name} && echo $$ >pid && exec "$@"', "sh"]
    argv += ["xrun", "-H", hosts, "--report", "report.json", "--grace", 1, *options]
    argv += [*scripted_program(lab, library), *map(as_argument, steps)]
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        process = lab.start("head", *argv, stdout=stdout, stderr=stderr)
    try:
        yield Job(lab, folder, process)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def run(lab, library, steps, *options, hosts=TWO_NODES):
    with started(lab, library, steps, *options, hosts=hosts) as job:
        return job.finish()
