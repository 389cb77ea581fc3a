"""Real Slurm as sites set it up: memory is counted, and GPUs are of several vendors."""

import pytest

from support.batch_jobs import await_empty_queue, run_script, sbatch
from support.commands import output_of, wait_until
from support.lab import running_lab

AMD, INTEL, OPENCL, UNLISTED = "node1,node2", "node3", "node4", "node5,node6"
FLAGS = ["amd_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", *2 * ["no_gpu_env"]]
GPU_LISTS = "env | grep -E '_VISIBLE_DEVICES|^ZE_AFFINITY_MASK|^GPU_DEVICE_ORDINAL' | sort"


@pytest.fixture(scope="module")
def lab(build_dir):
    flags = [word for each in FLAGS for word in ("--gpu-flags", each)]
    with running_lab(build_dir, "-n", "6", "--slurm", "--count-memory", *flags) as running:
        running.write(
            "xrun/bin/view", f"#!/bin/sh\necho $XRUN_RANK $XRUN_GPU $({GPU_LISTS})\n", 0o755
        )
        yield running


def views(*lists):
    """What ranks print that take two GPUs a node in turn."""
    return [f"{rank} {rank % 2} {lists[rank // 2]}" for rank in range(2 * len(lists))]


FIRST_TWO = views(*2 * ["ROCR_VISIBLE_DEVICES=0,1"])
TWO_BY_TWO = f"-N2 -w {AMD} --ntasks-per-node=2 --gres=gpu:2"
# Prints the memory of the step that it runs in.
STEP_MEMORY = "scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o 'mem=[0-9]*M'"


@pytest.mark.parametrize(
    ("outer", "inner", "memory"),
    [
        ("--mem-per-cpu=50", "--mem=700", 1400),
        ("--mem=9000", "--mem-per-cpu=200", 800),
        ("--gpus-per-node=4 --mem-per-gpu=2000", "--mem=700", 1400),
        ("--mem=9000", "--mem-per-gpu=300", 1200),
        ("--gpus=4 --cpus-per-gpu=2 --threads-per-core=1 --overcommit", "--mem=700", 1400),
        ("-N2 -n4 -c2 --gpus-per-task=1 --mem-per-cpu=50 -m plane=2", "--mem=700", 1400),
        ("--mem=9000 : --mem=8000", "--mem=700", 1400),
    ],
)
def test_a_job_submitted_from_another_gets_all_that_it_holds(lab, outer, inner, memory):
    # Where the outer job has tasks, the inner one is submitted from the first of them.
    in_step = "srun --output=0" if "-n4" in outer else ""
    printed = sbatch(lab, outer, f"{in_step} env -0 2>/dev/null").split("\0")
    inherited = dict(line.split("=", 1) for line in printed if line.startswith(("SLURM", "ROCR")))
    lab.write("memory", f"#!/bin/sh\n[ $XRUN_RANK != 0 ] || {STEP_MEMORY}\n", 0o755)
    output = sbatch(lab, f"{TWO_BY_TWO} {inner}", "xrun view | sort; xrun ./memory", inherited)
    assert output.splitlines()[:4] == FIRST_TWO, output
    # An external launcher's step has no share of its own to look at.
    if lab.run("head", "srun", "--external-launcher", "--version").returncode != 0:
        assert output.splitlines()[4:] == [f"mem={memory}M"]


def test_requests_meant_for_another_srun_do_not_reach_ours_but_do_reach_the_ranks(lab):
    stale = "SLURM_GRES=gpu:4 SLURM_STEP_GRES=gpu:4 SLURM_CONSTRAINT=other SLURM_THREADS_PER_CORE=2"
    stale += " SLURM_GPUS_PER_SOCKET=4 SLURM_CPUS_PER_GPU=8 SLURM_SRUN_MULTI=1"
    script = f"{stale} xrun printenv SLURM_MEM_PER_NODE SLURM_GPUS_PER_NODE"
    values = sbatch(lab, "-N2 --mem=700 --gpus-per-node=1", script).split()
    assert sorted(values) == ["1", "1", "700", "700"]


def test_each_task_of_an_array_has_its_own_gpus(lab):
    script = """#!/bin/sh
        meet() { touch $1$SLURM_ARRAY_TASK_ID; until [ -e ${1}0 -a -e ${1}1 ]; do sleep .1; done; }
        meet began; xrun --start-timeout 20 view | sort; meet ended"""
    await_empty_queue(lab)
    options = ["--array=0-1", "--output=task%a", *TWO_BY_TWO.split()]
    output_of(lab.run("head", "sbatch", *options, lab.write("array", script)))
    wait_until(lambda: len(list(lab.home.glob("ended?"))) == 2, timeout=60)
    outputs = sorted((lab.home / f"task{task}").read_text().splitlines() for task in (0, 1))
    assert outputs == [FIRST_TWO, views(*2 * ["ROCR_VISIBLE_DEVICES=2,3"])]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (AMD, FIRST_TWO),
        (f"{INTEL},{OPENCL}", views("ZE_AFFINITY_MASK=0,1", "GPU_DEVICE_ORDINAL=0,1")),
        (UNLISTED, ["0", "1", "2", "3"]),
    ],
)
def test_other_vendors_gpus_inside_a_step(lab, nodes, expected):
    shell = lab.write("shell", "#!/bin/sh\n[ $SLURM_PROCID != 0 ] || xrun view | sort\n", 0o755)
    options = ["-N2", "-w", nodes, "--ntasks-per-node=2", "--gres=gpu:2"]
    await_empty_queue(lab)
    assert output_of(lab.run("head", "srun", *options, shell)).splitlines() == expected


def test_each_node_deals_out_its_own_list(lab):
    await_empty_queue(lab)
    busy = output_of(lab.run("head", "sbatch", "--parsable", "-wnode2", "-G1", "--wrap=sleep 600"))
    try:
        wait_until(lambda: output_of(lab.run("head", "squeue", "-h", "-tR")))
        script = "xrun view | sort; xrun --gpu-bind isolate view | sort"
        output = run_script(lab, f"sbatch {TWO_BY_TWO}", script).splitlines()
    finally:
        lab.run("head", "scancel", busy.strip())
    assert output[:4] == views("ROCR_VISIBLE_DEVICES=0,1", "ROCR_VISIBLE_DEVICES=1,2")
    assert output[4:] == [f"{r} 0 ROCR_VISIBLE_DEVICES={gpu}" for r, gpu in enumerate([0, 1, 1, 2])]


def test_a_job_that_leaves_gpus_unused_is_told_what_to_do(lab):
    script = "xrun true; echo then; xrun --gpus-per-rank 4 true"
    remark, *rest = sbatch(
        lab, f"-N2 -w {AMD} --ntasks-per-node=1 --gpus-per-node=4", script
    ).splitlines()
    assert remark.startswith("xrun: granted GPUs are left unused on node1, node2 (ranks get 1 of 4")
    assert "--ntasks-per-node=4" in remark and "--gpus-per-rank 4" in remark
    assert rest == ["then"]
