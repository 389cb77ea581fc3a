"""Limits that move while a job runs, rarer kinds of job, and train at full speed."""

import os
import time

import pytest

from support.commands import output_of
from support.lab import PREFIX
from support.limited_jobs import QSUB, SBATCH, LimitedJob, lab_with_limits, rank
from support.skips import skip_optional

SIGNAL = ["--checkpoint-signal", "USR1@30"]


@pytest.fixture(scope="module")
def lab(build_dir):
    if "SLOW_TIME_LIMITS" not in os.environ:
        skip_optional("scripts/time-limit-tests runs these")
    with lab_with_limits(build_dir) as running:
        yield running


def test_the_signal_follows_a_limit_that_is_raised_cut_or_suspended(lab):
    raised, cut, suspended = (
        LimitedJob(lab, f"{SBATCH} --time={minutes}", *SIGNAL, *rank("exit 0"))
        for minutes in [1, 60, 1]
    )
    for job in raised, cut, suspended:
        job.wait_for("up.0", "up.1")
    lab.admin("head", f"scontrol update job={raised.id} timelimit=2")
    lab.admin("head", f"scontrol update job={cut.id} timelimit=1")
    lab.admin("head", f"scontrol suspend {suspended.id}; sleep 40; scontrol resume {suspended.id}")
    for job, moment in [(raised, 90), (cut, 30), (suspended, 70)]:
        assert job.end() == [0]
        job.assert_signalled_at(moment)


def test_a_job_whose_limit_is_cut_to_nothing_is_still_requeued(lab):
    job = LimitedJob(
        lab, f"{SBATCH} --time=600", "--checkpoint-signal=USR1@1h", "--requeue", *rank(":")
    )
    job.wait_for("up.0", "up.1")
    lab.admin("head", f"scontrol update job={job.id} endtime=now+1")
    assert job.end() == [99, 0]


def test_scancel_during_the_grace_time_of_preemption_requeues_nothing(lab):
    program = rank(":", "trap 'touch preempted' TERM")
    job = LimitedJob(lab, "sbatch -p graced -N2", "--requeue", "--grace", 60, *program)
    job.wait_for("up.0", "up.1")
    output_of(lab.run("head", "sbatch", "-p", "urgent", "-N2", "--exclusive", "--wrap=true"))
    job.wait_for("preempted")
    output_of(lab.run("head", "sh", "-c", f"sleep 3; scancel {job.id}"))
    job.end()
    assert len(job.numbers("runs")) == 1


def test_a_heterogeneous_job_is_requeued(lab):
    job = LimitedJob(lab, f"{SBATCH} -N1 : -p kept --time=1", *SIGNAL, "--requeue", *rank("exit"))
    assert job.end() == [99, 0]
    job.assert_signalled_at(30)


def test_an_interactive_sge_job_is_told_that_it_cannot_be_requeued(lab):
    result = lab.run("head", "qrsh", "-now", "no", f"{PREFIX}/bin/xrun", "--requeue", "true")
    assert "xrun: --requeue has no effect: SGE runs a job again only if" in result.stderr


def test_on_a_host_that_may_not_ask_sge_timeout_serves_as_the_limit(lab):
    words = ["--checkpoint-signal", "USR1@55", "--requeue", "--timeout", 60, *rank("exit")]
    with lab.changed(
        "head", "qconf -ds node1; qconf -dh node1", "qconf -as node1; qconf -ah node1"
    ):
        job = LimitedJob(lab, "qsub -q all.q@node1 -l h_rt=120", *words)
        assert job.end() == [99, 0]
    assert job.messages()[0].startswith("cannot read SGE's time limit: `qstat -j` fails here")
    assert job.messages()[3].startswith("this run does not count towards --max-requeues")


@pytest.mark.parametrize("submit", [SBATCH, QSUB], ids=["slurm", "sge"])
def test_train_at_full_speed_finishes_with_the_weights_of_an_undisturbed_run(lab, submit):
    def seconds_for(steps):
        began = time.monotonic()
        argv = ["xrun", "-H", "node1,node2", "train", "--steps", steps, "--save", "undisturbed"]
        output_of(lab.run("head", *argv, timeout=600))
        return time.monotonic() - began

    steps = 1000
    while seconds_for(steps) < 15:
        steps *= 2
    train = ["train", "--steps", steps, "--save", "weights"]
    train += ["--checkpoint", "state", "--checkpoint-every", steps]
    job = LimitedJob(lab, submit, "--checkpoint-signal", "USR1@55", "--requeue", *train)
    *cut_short, last = job.end(timeout=900)
    assert (set(cut_short), last) == ({99}, 0)
    assert job.read("weights") == (lab.home / "undisturbed").read_text()
