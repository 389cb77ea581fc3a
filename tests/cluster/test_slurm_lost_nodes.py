"""A --min-np job outlives a node that Slurm marks down."""

import pytest

from support.commands import output_of, wait_until
from support.lab import running_lab
from support.standing_job import StandingJob, assert_nothing_is_left

NODES = ["head", "node1", "node2", "node3"]
# The second attempt outlasts Slurm's handling of the node, and is then told to end.
RANK = """echo $$ $PPID >up.$XRUN_RANK; [ $XRUN_ATTEMPT = 0 ] && exec sleep 1000
    echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES >again.$XRUN_RANK
    until [ -e stop ]; do sleep 0.1; done; echo done"""
SET_DOWN = "scontrol update node=node3 state=down reason=test"
CRASH = "kill -KILL $(ps -C slurmd,slurmstepd -o pid=) $(ps -u alice -o pid=) || :"


def squeue(lab, column):
    return output_of(lab.run("head", "squeue", "--noheader", f"--format={column}")).strip()


# A node that has died stays dead, so each test has its own.
@pytest.fixture
def lab(build_dir):
    with running_lab(
        build_dir, "-n", "3", "--slurm", "--slurm-conf", "SlurmdTimeout=15"
    ) as running:
        yield running
        assert_nothing_is_left(running, NODES)


def start(lab, submit, first=""):
    return StandingJob(lab, "-np", 3, "--min-np", 2, "sh", "-c", RANK, submit=submit, first=first)


def assert_goes_on_without_node3(lab, job, gpus="", statuses=(0,)):
    places = [job.wait_for(f"again.{rank}").split() for rank in range(2)]
    assert places == [[node, *gpus.split()] for node in ["node1", "node2"]]
    wait_until(lambda: squeue(lab, "%N") == "node[1-2]", timeout=90)
    # By the time that another step has run, Slurm's kill would have reached both nodes.
    number = squeue(lab, "%i")
    lab.run("head", "srun", f"--jobid={number}", "-N2", "-n2", "--overlap", "--gres=none", "true")
    (job.folder / "stop").touch()
    assert job.status() in statuses, job.read("err")
    assert job.read("out") == "done\n" * 2
    restarts = [line for line in job.messages() if line.startswith("restart")]
    assert [line.partition(":")[0] for line in restarts] == [
        "restart without node3, on 2 ranks (--min-np)"
    ]


@pytest.mark.parametrize(
    ("submit", "gpus"),
    [("sbatch -N3 --no-kill --gpus-per-node=1", "0"), ("salloc -N3 --no-kill", "")],
    ids=["sbatch", "salloc"],
)
def test_a_node_that_is_set_down(lab, submit, gpus):
    job = start(lab, submit).up(3)
    lab.admin("head", SET_DOWN)
    assert_goes_on_without_node3(lab, job, gpus)


def test_a_node_that_is_set_down_while_xrun_runs_inside_a_step(lab):
    only_task_0 = """sh -c '[ $SLURM_PROCID != 0 ] || exec "$@"' -"""
    step = f"srun -N3 -n3 --no-kill --wait=0 {only_task_0}"
    job = start(lab, "sbatch -N3 --no-kill --gpus-per-node=1", first=step).up(3)
    lab.admin("head", SET_DOWN)
    assert_goes_on_without_node3(lab, job, "0", statuses=(0, 1))  # srun's, by its version


def test_a_node_that_dies_with_its_slurmd(lab):
    job = start(lab, "sbatch -N3 --no-kill", first="XRUN_OPT_HEARTBEAT_TIMEOUT=10").up(3)
    lab.control("cut", "node3")
    lab.admin("node3", CRASH)
    assert_goes_on_without_node3(lab, job)


def test_a_job_that_lacks_no_kill_is_told_why_it_ends(lab):
    job = start(lab, "sbatch -N3 --no-requeue").up(3)
    lab.admin("head", SET_DOWN)
    assert job.status() != 0
    assert job.messages()[0].endswith(
        "one of its nodes has failed; to go on when a node fails, submit it with --no-kill"
    )
