"""Jobs under real Slurm and SGE, with ssh switched off."""

import re

import pytest

from support.batch_jobs import await_empty_queue, qsub, sbatch
from support.commands import SOURCE_DIR, output_of, wait_until
from support.lab import PREFIX, running_lab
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
