"""When Slurm ends a job, xrun names Slurm's reason and starts nothing again."""

import pytest

from support.commands import output_of
from support.lab import running_lab
from support.standing_job import StandingJob, assert_nothing_is_left

NODES = ["head", "node1", "node2", "node3"]
RANK = ["sh", "-c", "echo $$ $PPID >up.$XRUN_RANK; exec sleep 1000"]
PREEMPTION = """PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=9 State=UP
"""


@pytest.fixture(scope="module")
def shared_lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        with open(running.directory / "etc/slurm/slurm.conf", "a") as settings:
            settings.write(PREEMPTION)
        running.admin("head", "scontrol reconfigure")
        yield running


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    assert_nothing_is_left(shared_lab, NODES)


def running_job(lab):
    return output_of(lab.run("head", "squeue", "--noheader", "--states=R", "--format=%i")).strip()


@pytest.mark.parametrize("submit", ["salloc -N3", "sbatch -N3"])
@pytest.mark.parametrize(
    "restarts", [["--min-np", 1], ["--max-restarts", 3]], ids=lambda each: each[0]
)
def test_scancel_is_named_and_restarts_nothing(lab, submit, restarts):
    for _ in range(2):  # the order in which the signals are heard of varies
        job = StandingJob(lab, *restarts, *RANK, submit=submit).up(3)
        number = running_job(lab)
        lab.admin("head", f"scancel {number}")
        assert job.status() == 143
        assert job.messages() == [f"Slurm is ending job {number}: it was cancelled"]


def test_cancelling_only_the_step_restarts_nothing(lab):
    job = StandingJob(lab, "--min-np", 1, *RANK, submit="salloc -N3").up(3)
    lab.admin("head", f"scancel --signal=TERM {running_job(lab)}.0")
    assert job.status() == 143
    assert not [line for line in job.messages() if line.startswith(("restart", "Slurm"))]


@pytest.mark.parametrize(
    ("nodes", "command", "cause"),
    [
        (3, "srun -p urgent -N3 --exclusive true", "it was preempted"),
        (1, "scontrol requeuehold {0}", "it is requeued"),
        # Slurm looks for such jobs twice a minute.
        (2, "scontrol update job={0} endtime=now+1", "it has reached its time limit of 1:00"),
    ],
)
def test_slurms_other_reasons(lab, nodes, command, cause):
    job = StandingJob(lab, *RANK, submit=f"sbatch -N{nodes} --time=5").up(nodes)
    lab.admin("head", command.format(job.id))
    assert job.status() == 143
    assert job.messages() == [f"Slurm is ending job {job.id}: {cause}"]
