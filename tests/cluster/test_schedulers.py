"""Jobs under real Slurm and SGE, with ssh switched off."""

import json
import re

import pytest

from support.batch_jobs import await_empty_queue, qsub, sbatch
from support.commands import SOURCE_DIR, finish, output_of, wait_until
from support.lab import PREFIX, running_lab
from support.login_node import await_ranks, refusal, status, submitted
from support.training import assert_loss_falls

WORKERS = ["node1", "node2", "node3", "node4"]
GPU_VIEW = "sh -c 'echo $XRUN_RANK $XRUN_GPU $CUDA_VISIBLE_DEVICES' | sort"
STAND_IN_NVML = f"{PREFIX}/bin/stand_in"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "--slurm", "--sge") as running:
        for node in WORKERS:
            running.admin(node, "kill $(cat /run/sshd.pid)")
        yield running


def test_training_under_sbatch_uses_one_srun(lab):
    counter = '#!/bin/sh\n[ "$2" = --version ] || echo >>~/sruns; exec /usr/bin/srun "$@"\n'
    lab.write("srun", counter, 0o755)
    output = sbatch(lab, "-N3 -n8", "PATH=~:$PATH xrun -np 8 train --steps 300; rm srun")
    assert_loss_falls(output, 8, 3)
    assert "xrun:" not in output
    assert (lab.home / "sruns").read_text() == "\n"


def test_training_from_salloc_on_the_login_node(lab):
    result = lab.run("head", "salloc", "-N2", "-n4", "xrun", "train", "--steps", 300)
    assert_loss_falls(output_of(result), 4, 2)


def test_slurms_variables_describe_the_rank(lab):
    names = "$SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NTASKS $SLURM_CPUS_PER_TASK"
    output = sbatch(lab, "-N2 --ntasks-per-node=2 -c2", f"xrun sh -c 'echo {names}' | sort")
    assert output.splitlines() == ["0 0 0 4 2", "1 1 0 4 2", "2 0 1 4 2", "3 1 1 4 2"]


def test_ranks_keep_the_jobs_name(lab):
    assert sbatch(lab, "-N2 -J mine", "xrun printenv SLURM_JOB_NAME") == "mine\nmine\n"


EVEN = ["0 0 0,1", "1 1 0,1", "2 0 0,1", "3 1 0,1"]
FULL = [f"{rank} {rank % 4} 0,1,2,3" for rank in range(8)]
UNEVEN = ["0 0 0,1,2,3", "1 1 0,1,2,3", "2 2 0,1,2,3", "3 3 0,1,2,3", "4 0 0"]


@pytest.mark.parametrize(
    ("options", "views"),
    [
        ("-N2 --ntasks-per-node=2 --gres=gpu:2", EVEN),
        ("-N2 --ntasks-per-node=2 --gpus-per-node=2", EVEN),
        ("-N2 -n5 -c2 --gpus-per-task=1", UNEVEN),
        ("-N1 -n2 --gpus-per-task=1", EVEN[:2]),
        ("-N2 --gpus=8 --ntasks-per-gpu=1", FULL),
        ("-N1 -n1 : -N2 --ntasks-per-node=1 --gpus-per-task=1", ["0", "1 0 0", "2 0 0"]),
    ],
)
def test_ranks_see_their_own_nodes_whole_grant(lab, options, views):
    assert sbatch(lab, options, f"xrun {GPU_VIEW}").splitlines() == views


def test_a_part_of_the_allocation_can_be_used(lab):
    script = f"xrun -H $(scontrol show hostnames | tail -1) {GPU_VIEW}; xrun -np 2 probe"
    view, remark, ready = sbatch(lab, "-N2 -n5 -c2 --gpus-per-task=1", script).splitlines()
    assert (view, ready) == ("0 0 0", "ready size=2")
    assert re.match(r"xrun: granted GPUs are left unused on node\d \(ranks get 2 of 4\)", remark)


def test_jobs_without_gpus_can_run_side_by_side(lab):
    meet = "sh -c 'touch {}; until [ -e {} ]; do sleep 0.05; done; probe'"
    script = f"xrun {meet.format('a', 'b')} & xrun {meet.format('b', 'a')}; wait"
    assert sbatch(lab, "-N2 -n2", script) == 2 * "ready size=2\n"


@pytest.mark.parametrize(
    ("options", "views"),
    [
        ("-N1 -n2 --gres=gpu:2", EVEN[:2]),
        ("-N2 --ntasks-per-node=2 --gres=gpu:2", EVEN),
        ("-N2 -n5 -c2 --gpus-per-task=1", UNEVEN),
        ("-N2 --ntasks-per-node=4 --gpus=8", FULL),
        ("-N2 -n3", ["0", "1", "2"]),
    ],
)
def test_inside_a_step(lab, options, views):
    shell = lab.write("shell", f"#!/bin/sh\n[ $SLURM_PROCID != 0 ] || xrun {GPU_VIEW}\n", 0o755)
    await_empty_queue(lab)
    assert output_of(lab.run("head", "srun", *options.split(), shell)).splitlines() == views


@pytest.mark.parametrize(("submit", "request_"), [(sbatch, "-N2 -n8"), (qsub, 8)])
def test_failures_are_named_and_leave_the_job_usable(lab, submit, request_):
    script = """cp ~/xrun/bin/xrun-agent /tmp/only-here
        xrun --agent-path /tmp/only-here true; echo status $?
        xrun sh -c '[ $XRUN_RANK != 7 ] || kill -SEGV $$; sleep 1000'; echo status $?
        xrun --timeout 2 sleep 1000; echo status $?
        xrun probe; rm /tmp/only-here"""
    assert re.fullmatch(
        r"xrun: cannot start the agent on node\d.*only-here.*\nstatus 125\n"
        r"xrun: rank 7 on node\d was killed by SIGSEGV\nstatus 139\n"
        r"xrun: .*--timeout.*\n(xrun:   .*\n)*status 124\n"
        r"ready size=8\n",
        submit(lab, request_, script),
    )


def test_training_under_qsub(lab):
    output = qsub(lab, 8, "xrun -np 8 train --steps 300")
    assert_loss_falls(output, 8, 2)
    assert "xrun:" not in output


def test_a_large_environment_and_input_get_past_qrsh(lab):
    script = """for i in 1 2 3 4 5; do export BIG$i=$(printf %0100000d 0); done
        head -c 1000000 /dev/zero | xrun --stdin 7 sh -c 'echo ${#BIG5} $(wc -c)' | sort -u"""
    assert qsub(lab, 8, script) == "100000 0\n100000 1000000\n"


def xrun_with_stand_in_nvml(lab):
    wrapper = f"#!/bin/sh\nLD_LIBRARY_PATH={STAND_IN_NVML} exec {PREFIX}/bin/xrun-agent\n"
    return f"xrun -N 1 --agent-path {lab.write('agent-with-nvml', wrapper, 0o755)}"


def test_under_sge_a_node_that_shows_no_grant_is_refused_with_stand_in_nvml(lab):
    xrun = xrun_with_stand_in_nvml(lab)
    script = f"export SGE_HGR_gpu='gpu1 gpu3'; {xrun} true; {xrun} --use-all-gpus {GPU_VIEW}"
    refusal, remark, *views = qsub(lab, 8, script).splitlines()
    assert re.match(r"xrun: .* on node\d nothing says which.*--use-all-gpus", refusal)
    assert re.match(r"xrun: granted GPUs are left unused on node\d .*start 2 ranks there", remark)
    assert views == ["0 0 1,3", "1 0"]


def test_under_sge_a_count_of_gpus_names_none_with_stand_in_nvml(lab):
    xrun = f"{xrun_with_stand_in_nvml(lab)} {GPU_VIEW}"
    script = f"SGE_HGR_gpu=2.000000 {xrun}; SGE_HGR_gpu=4.000000 {xrun}"
    remark, *views = qsub(lab, 8, script).splitlines()
    assert re.match(r"xrun: SGE granted 2 GPUs without saying which, so on node\d, node\d", remark)
    assert views == 2 * ["0 0", "1 0"]


def test_the_two_parallel_environments_differ_only_in_what_one_product_lacks():
    sge, ocs = (
        {tuple(line.split()) for line in (SOURCE_DIR / "conf" / name).read_text().splitlines()}
        for name in ("xrun.pe", "xrun-ocs.pe")
    )
    assert sge - ocs == {("qsort_args", "NONE")}
    assert ocs - sge == {
        ("ign_sreq_on_mhost", "FALSE"),
        ("master_forks_slaves", "TRUE"),
        ("daemon_forks_slaves", "TRUE"),
    }


@pytest.mark.parametrize(
    ("submit", "script", "nodes"),
    [("sbatch", "train.sbatch", 2), ("qsub", "train.qsub", 2)],
)
def test_the_example_scripts_work(lab, submit, script, nodes):
    if submit == "qsub":
        environment = lab.write("pe", (SOURCE_DIR / "conf/xrun.pe").read_text())
        lab.admin("head", f"qconf -Ap {environment}; qconf -aattr queue pe_list xrun all.q")
    log = lab.home / "train.log"
    log.unlink(missing_ok=True)
    output_of(
        lab.run("head", submit, lab.write(script, (SOURCE_DIR / "conf" / script).read_text()))
    )
    wait_until(lambda: log.exists() and "step  1000" in log.read_text(), timeout=60)
    assert_loss_falls(log.read_text(), 8, nodes)


def test_a_python_function_runs_in_the_allocation(lab):
    script = (
        "import socket, xrun; print(len(names := xrun.run(socket.gethostname)), len(set(names)))"
    )
    command = f"PYTHONPATH={PREFIX}/lib/python /usr/bin/python3 -c '{script}'"
    assert sbatch(lab, "-N2 -n3", command) == "3 2\n"
    assert qsub(lab, 5, command) == "5 2\n"


def test_status_finds_a_batch_job_that_uses_all_it_has(lab):
    await_empty_queue(lab)
    whole = "sbatch -N2 --exclusive --gres=gpu:4 --mem=0"
    script = "until [ -e begin ]; do sleep 0.1; done; xrun -N 2 holdup.py slow 3; sleep 600"
    with submitted(lab, whole, script) as job:
        wait_until(lambda: "has no xrun on node1 now" in refusal(lab, job, "--launcher", "slurm"))
        lab.write("begin", "")
        name = [job, "--launcher", "slurm"]
        assert await_ranks(lab, *name)["scheduler_job"] == job
        # As from inside another job, and with defaults of the user's.
        elsewhere = {"SLURM_JOB_ID": "999", "SLURM_NTASKS": "7", "SQUEUE_PARTITION": "none"}
        assert "stack of rank" in output_of(status(lab, *name, "--stacks", env=elsewhere))
        stranger = lab.run_as_stranger("head", "xrun", "--status", *name)
        assert stranger.returncode == 2 and f"Slurm job {job} belongs to alice" in stranger.stderr

        viewer = lab.start("head", "xrun", "--status", *name, "--follow", "--json")
        wait_until(lambda: json.loads(viewer.stdout.readline())["ranks"][3]["odd"] == "waits less")
        steps = ["head", "squeue", "--steps", "--noheader", "--format=%i %j"]
        [step] = re.findall(r"(\S+) xrun-status", output_of(lab.run(*steps)))
        output_of(lab.run("node1", "sh", "-c", "kill -USR1 $(pgrep -f '[-]-status-relay')"))
        viewer.stdout.readline()
        assert f"{step} xrun-status" in output_of(lab.run(*steps))
        lab.write("fail", "")
        ending = json.loads(output_of(finish(viewer)).splitlines()[-1])
        (lab.home / "fail").unlink()
        assert (ending["state"], ending["exit_status"], ending["culprit"]) == ("ended", 3, 3)
        wait_until(lambda: "xrun-status" not in output_of(lab.run(*steps)))
    wait_until(lambda: f"Slurm job {job} has ended (CANCELLED)" in refusal(lab, *name))
    lab.assert_alice_runs_nothing(["head", *WORKERS])


def test_status_finds_slurms_array_tasks_and_launchers_in_steps(lab):
    await_empty_queue(lab)
    script = """for n in 1 2; do
        srun -N1 -n1 -w node$n --overlap xrun -H localhost sleep 60$SLURM_ARRAY_TASK_ID$n &
    done; wait"""
    with submitted(lab, "sbatch -a 1-3%2 -N2 -w node[1-2]", script) as job:
        slurm = ["--launcher", "slurm"]
        task = f"{job}_2"
        several = wait_until(
            lambda: re.findall(rf"({task}/\w+) .* sleep (\d+)", status(lab, task, *slurm).stderr)
        )
        assert sorted(argument for _, argument in several) == ["6021", "6022"]
        for name, argument in several:
            assert await_ranks(lab, name, *slurm)["command"] == ["sleep", argument]
        assert f"name one of its tasks: {job}_1, {job}_2" in refusal(lab, job, *slurm)
        assert f"Slurm job {job}_3 has not started" in refusal(lab, f"{job}_3")
        assert "; Slurm lists none; SGE lists none" in refusal(lab, 987654)


def test_status_reaches_an_sge_job_by_qrsh_but_follows_it_so_only_if_asked(lab):
    with submitted(lab, "qsub -cwd -t 7 -pe mpi 6", "xrun sleep 600") as job:
        task = f"{job}.7"
        seen = await_ranks(lab, task)
        assert (seen["scheduler_job"], seen["size"]) == (job, 6)
        stranger = lab.run_as_stranger("head", "xrun", "--status", task)
        assert stranger.returncode == 2 and f"SGE job {job} belongs to alice" in stranger.stderr
        why = refusal(lab, task, "--follow", exit_status=125)
        assert "Connection refused" in why and "--launcher sge would follow it through qrsh" in why

        viewer = lab.start("head", "xrun", "--status", task, "--follow", "--launcher", "sge")
        assert viewer.stdout.readline().startswith(f"job {seen['job_id']}")
        lab.run("head", "sh", "-c", "kill -KILL $(pgrep -x xrun)")
        finish(viewer)
        lab.assert_alice_runs_nothing(["head"])
        assert await_ranks(lab, task)["state"] == "running"
        assert "killing job" not in (lab.directory / "sge/spool/qmaster/messages").read_text()
    with submitted(lab, "qsub -h -t 2-8:2", "true") as job:
        assert f"SGE job {job}.4 has not started (state hqw)" in refusal(lab, f"{job}.4")
        assert "SGE lists none" in refusal(lab, f"{job}.5")
