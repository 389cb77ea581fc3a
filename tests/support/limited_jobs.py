"""Batch jobs of the lab that meet their time limit or are preempted, and may run many times."""

import contextlib
import itertools
import re
import shlex
import threading
import time

from support.commands import output_of, wait_until
from support.lab import PATH, running_lab

_numbers = itertools.count()
# Only node4 and node5 are ever taken from a job.
PARTITIONS = """PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=kept Nodes=node[1-3] PreemptMode=OFF
PartitionName=cancelled Nodes=node[4-5] PreemptMode=CANCEL
PartitionName=requeued Nodes=node[4-5] PreemptMode=REQUEUE
PartitionName=graced Nodes=node[4-5] PreemptMode=CANCEL GraceTime=120
PartitionName=urgent Nodes=node[4-5] PriorityTier=9 PreemptMode=OFF
"""
SGE_SETTINGS = """qconf -mattr pe allocation_rule '$round_robin' mpi
qconf -mattr queue slots 16 all.q
qconf -sq all.q | sed 's/^qname.*/qname short.q/; s/^h_rt.*/h_rt 0:1:0/' >/tmp/short
qconf -Aq /tmp/short"""
SBATCH = "sbatch -p kept -N2 --time=1"
QSUB = "qsub -q all.q -pe mpi 2 -l h_rt=60"


def rank(on_signal, first=""):
    """A program that waits in the job's first run, and is done at once in the next."""
    script = f"""[ $RUN = 1 ] || exec echo done
        trap 'date +%s >>signalled.$XRUN_RANK; {on_signal}' USR1; {first}
        echo up; touch up.$XRUN_RANK; while :; do sleep 1000 & wait; done"""
    return ["sh", "-c", script]


class LimitedJob:
    """`front` goes before xrun. The script counts its runs in RUN, from 1."""

    def __init__(self, lab, submit, *words, front=""):
        self.lab = lab
        self.name = f"limited{next(_numbers)}"
        self.folder = lab.home / self.name
        self.is_slurms = submit.startswith("sbatch")
        script = f"""#!/bin/bash
            export PATH={PATH}; trap : TERM
            task=${{SLURM_ARRAY_TASK_ID:-${{SGE_TASK_ID#undefined}}}}
            mkdir -p ~/{self.name}/$task; cd ~/{self.name}/$task
            date +%s >>runs; export RUN=$(wc -l <runs)
            {front} xrun {shlex.join(map(str, words))} >>out 2>>err
            status=$?; echo $status >>statuses; exit $status"""
        argv = [*submit.split(), lab.write(self.name + ".sh", script, 0o755)]
        self.id = re.search(r"\d+", output_of(lab.run("head", *argv))).group()

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def numbers(self, name):
        return [int(word) for word in self.read(name).split()]

    def messages(self):
        """With N for the job's id, and for the seconds that are left."""
        lines = re.findall(r"^xrun: (?! |summary: |still waiting)(.*)", self.read("err"), re.M)
        return [re.sub(r"(job |is in |only )\d+", r"\1N", line) for line in lines]

    def wait_for(self, *names):
        wait_until(lambda: all((self.folder / name).exists() for name in names), timeout=120)
        return self

    def is_queued(self):
        listing = ["squeue", "--noheader", "--format=%F"] if self.is_slurms else ["qstat"]
        return re.search(rf"^ *{self.id}\b", output_of(self.lab.run("head", *listing)), re.M)

    def end(self, task="", timeout=240):
        """xrun's status in each run, once the scheduler is done with the job."""
        self.wait_for(f"{task or '.'}/runs")
        for _ in range(timeout):
            if not self.is_queued():
                return self.numbers(f"{task or '.'}/statuses")
            time.sleep(1)
        raise AssertionError(f"job {self.id} does not end: {self.read('err')}")

    def assert_signalled_at(self, seconds_into_run):
        """Each of two ranks, once. A busy machine may make the script late, or the signal."""
        for number in range(2):
            (moment,) = self.numbers(f"signalled.{number}")
            assert -5 <= moment - self.numbers("runs")[0] - seconds_into_run <= 10


def _release_requeued_jobs(lab, is_over):
    """Slurm holds them back for two minutes. A node refuses one for a second or two."""
    waiting = set()
    while not is_over.wait(2):
        rows = lab.run("head", "squeue", "--noheader", "--states=PD", "--format=%i %r").stdout
        seen_before, waiting = waiting, set(re.findall(r"(\S+) BeginTime", rows))
        for job in waiting & seen_before:
            lab.run("head", "scontrol", "update", f"job={job}", "starttime=now", root=True)


@contextlib.contextmanager
def lab_with_limits(build_dir):
    with running_lab(build_dir, "-n", "5", "--slurm", "--sge") as lab:
        with open(lab.directory / "etc/slurm/slurm.conf", "a") as settings:
            settings.write(PARTITIONS)
        lab.admin("head", "scontrol reconfigure\n" + SGE_SETTINGS)
        is_over = threading.Event()
        releaser = threading.Thread(target=_release_requeued_jobs, args=(lab, is_over))
        releaser.start()
        try:
            yield lab
        finally:
            is_over.set()
            releaser.join()
