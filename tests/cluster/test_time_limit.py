"""--checkpoint-signal and --requeue, with real one-minute limits and real preemption.

Jobs that only wait are submitted together, before the first test.
"""

import json

import pytest

from support.commands import output_of
from support.limited_jobs import QSUB, SBATCH, LimitedJob, lab_with_limits, rank
from support.report_page import Page

REQUEUE = ["--checkpoint-signal", "USR1@45", "--requeue"]
# In the first two runs, rank 1 starts only on the signal. So train takes no CPU meanwhile, only
# rank 0 knows that it must stop, and each of those runs makes 10 steps.
SLOW_TRAIN = """if [ $XRUN_RANK = 1 ] && [ $RUN -le 2 ]; then trap : USR1; sleep 1000 & wait; fi
    exec train --steps 50 --checkpoint state --save weights"""
REPORTS = ["--report", "report.json", "--report-html", "page.html"]
TRAIN = [*REQUEUE, "--output-dir", "logs", *REPORTS, "sh", "-c", SLOW_TRAIN]
SENDING = "sending SIGUSR1 to the ranks: {}'s time limit is in N s"
REQUEUEING = {
    "Slurm": "requeueing Slurm job N: its time is nearly up",
    "SGE": "requeueing SGE job N: its time is nearly up; "
    "the job's script must exit with xrun's status, 99",
}
SUBMIT = {"Slurm": SBATCH, "SGE": QSUB}
ONLY_TASK_2 = "[ ${SLURM_ARRAY_TASK_ID:-$SGE_TASK_ID} = 2 ] || exit 0"
JOINED = ["--nnodes", 2, "--rdzv-backend", "c10d", "--rdzv-endpoint", "node1:29411"]
# In the first run, its only host is withdrawn.
LOSES_ITS_HOST = ["--host-discovery-script", "[ $RUN = 1 ] && [ -e ran ] || hostname"]
LOSES_ITS_HOST += ["sh", "-c", "touch ran; [ $RUN = 2 ] || exec sleep 1000"]
BOTH_SCHEDULERS = pytest.mark.parametrize("scheduler", SUBMIT)


@pytest.fixture(scope="module")
def lab(build_dir):
    with lab_with_limits(build_dir) as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def jobs(lab):
    saves = rank("exit 0")
    requests = {
        "no requeue": [f"{SBATCH} --no-requeue", *REQUEUE, *saves],
        "no handler": [SBATCH, *REQUEUE, *rank("", "trap - USR1")],
        "no hosts": [f"{SBATCH} -N1", *REQUEUE, *LOSES_ITS_HOST],
        "no signal": [SBATCH, "--requeue", *saves],
        "queue's limit": ["qsub -q short.q -pe mpi 2 -r n", *REQUEUE, *saves],
        "soft limit": ["qsub -q all.q -pe mpi 2 -l h_rt=1:0:0,s_rt=0:1:0", *REQUEUE, *saves],
        ("array", "Slurm"): [f"{SBATCH} -N1 -a 1-2", *REQUEUE, *rank("exit 0", ONLY_TASK_2)],
        ("array", "SGE"): ["qsub -l h_rt=60 -t 1-2", *REQUEUE, *rank("exit 0", ONLY_TASK_2)],
    }
    for scheduler, submit in SUBMIT.items():
        never_done = ["sh", "-c", "trap 'exit 0' USR1; sleep 1000 & wait"]
        requests |= {
            ("train", scheduler): [submit, *TRAIN],
            ("goes on", scheduler): [submit, *REQUEUE, *rank(":", "trap '' TERM")],
            ("endless", scheduler): [submit, *REQUEUE, "--max-requeues", 1, *never_done],
        }
    joined = LimitedJob(
        lab, f"{SBATCH} -w node1,node2", *REQUEUE, *JOINED, *rank("exit 3"), front="srun -K1"
    )
    return {name: LimitedJob(lab, *words) for name, words in requests.items()} | {"joined": joined}


@BOTH_SCHEDULERS
def test_cancelling_after_the_signal_requeues_nothing(lab, scheduler):
    job = LimitedJob(lab, SUBMIT[scheduler], *REQUEUE, *rank(":", "trap 'exit 0' TERM"))
    job.wait_for("signalled.0", "signalled.1")
    output_of(lab.run("head", "scancel" if job.is_slurms else "qdel", job.id))
    assert job.end() == ([143] if job.is_slurms else [])
    assert len(job.numbers("runs")) == 1


@BOTH_SCHEDULERS
def test_a_failure_before_the_signal_requeues_nothing(lab, scheduler):
    job = LimitedJob(lab, SUBMIT[scheduler], *REQUEUE, "sh", "-c", "exit 3")
    assert job.end() == [3]


@pytest.mark.parametrize(
    ("partition", "nodes", "status", "cause"),
    [
        ("graced", 2, 99, "it was preempted"),
        ("graced", 1, 99, "it was preempted"),
        ("cancelled", 2, 99, "it was ended before its program was done"),
        ("requeued", 2, 143, None),
    ],
)
def test_a_preempted_job_runs_again(lab, partition, nodes, status, cause):
    program = rank(":", "sleep 3")  # by then a one-node job has its step for signals
    job = LimitedJob(lab, f"sbatch -p {partition} -N{nodes} -n2 --time=10", *REQUEUE, *program)
    job.wait_for("up.0", "up.1")
    output_of(lab.run("head", "sbatch", "-p", "urgent", "-N2", "--exclusive", "--wrap=true"))
    assert job.end() == [status, 0]
    requeues = [line for line in job.messages() if line.startswith("requeueing")]
    assert requeues == ([f"requeueing Slurm job N: {cause}"] if cause else [])


def test_salloc_is_told_at_once_that_it_cannot_be_requeued(lab):
    result = lab.run("head", "salloc", "-p", "kept", "--time=5", "xrun", *REQUEUE, "true")
    assert result.returncode == 0
    assert "xrun: --requeue has no effect: Slurm requeues only jobs that" in result.stderr


@BOTH_SCHEDULERS
def test_a_job_without_a_limit_is_told_so(lab, scheduler):
    job = LimitedJob(lab, SUBMIT[scheduler].rpartition(" -")[0], *REQUEUE, "true")
    assert job.end() == [0]
    assert job.messages() == [
        "--checkpoint-signal has no effect: the job has no time limit, and no --timeout"
    ]


@BOTH_SCHEDULERS
def test_train_finishes_over_three_runs_with_the_weights_of_one(lab, jobs, scheduler):
    job = jobs["train", scheduler]
    assert job.end() == [99, 99, 0]
    assert job.messages() == [SENDING.format(scheduler), REQUEUEING[scheduler]] * 2
    undisturbed = ["train", "--steps", 50, "--save", "undisturbed"]
    output_of(lab.run("head", "xrun", "-H", "node1,node2", *undisturbed))
    assert job.read("weights") == (lab.home / "undisturbed").read_text()

    log = job.read("logs/rank.0/stdout")
    assert log == job.read("out")
    assert [line for line in log.splitlines() if line.startswith(("saved", "resuming"))] == [
        "saved step 10 on a signal, and stopping",
        "resuming at step 10",
        "saved step 20 on a signal, and stopping",
        "resuming at step 20",
    ]
    reports = [json.loads(job.read("report.json" + suffix)) for suffix in [".1", ".2", ""]]
    assert [report["exit_status"] for report in reports] == [99, 99, 0]
    pages = [Page(job.folder / f"page.html{suffix}") for suffix in [".1", ".2", ""]]
    assert [page.text().split()[0] for page in pages] == ["Requeued", "Requeued", "Succeeded"]
    assert "saved step 20 on a signal" in pages[1].text("output")


def test_a_job_that_waits_for_hosts_is_requeued_too(jobs):
    assert jobs["no hosts"].end() == [99, 0]


@BOTH_SCHEDULERS
def test_a_program_that_goes_on_is_ended_in_time_to_requeue(jobs, scheduler):
    job = jobs["goes on", scheduler]
    assert job.end() == [99, 0]
    job.assert_signalled_at(15)
    assert job.messages()[:2] == [
        SENDING.format(scheduler),
        f"stopping the ranks: {scheduler}'s time limit is in N s",
    ]
    assert job.messages()[-1] == REQUEUEING[scheduler]


@BOTH_SCHEDULERS
def test_max_requeues_ends_a_job_that_is_never_done(jobs, scheduler):
    job = jobs["endless", scheduler]
    assert job.end() == [99, 124]
    assert job.messages()[-1] == (
        f"not requeueing {scheduler} job N: it has been requeued 1 time (--max-requeues)"
    )


# Under Slurm the last task has the array's own id. Under SGE these jobs have no host file.
@BOTH_SCHEDULERS
def test_only_the_unfinished_task_of_an_array_runs_again(jobs, scheduler):
    assert [jobs["array", scheduler].end(task) for task in "12"] == [[0], [99, 0]]


@pytest.mark.parametrize("name", ["queue's limit", "soft limit"])
def test_sges_other_limits(jobs, name):
    assert jobs[name].end() == [99, 0]
    jobs[name].assert_signalled_at(15)


def test_a_job_that_may_not_be_requeued_is_told_so_and_still_signalled(jobs):
    assert jobs["no requeue"].end() == [0]
    assert jobs["no requeue"].messages() == [
        "--requeue has no effect: Slurm may not requeue this job; submit it with sbatch --requeue",
        SENDING.format("Slurm"),
    ]


def test_a_program_that_dies_of_the_signal_is_not_run_again(jobs):
    assert jobs["no handler"].end() == [138]
    assert "not requeueing Slurm job N: SIGUSR1 killed" in jobs["no handler"].messages()[-1]


def test_requeue_alone_stops_the_ranks_before_the_limit(jobs):
    assert jobs["no signal"].end() == [99, 0]
    assert jobs["no signal"].messages() == [
        "stopping the ranks: Slurm's time limit is in N s",
        REQUEUEING["Slurm"],
    ]


def test_with_an_xrun_on_each_node_the_launcher_signals_and_requeues(jobs):
    job = jobs["joined"]
    assert job.end()[-1] == 0
    job.assert_signalled_at(15)
    assert job.read("out").split() == ["up", "up", "done", "done"]
    assert job.messages().count(REQUEUEING["Slurm"]) == 1
