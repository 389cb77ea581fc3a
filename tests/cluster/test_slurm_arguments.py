"""--srun-args with real Slurm. A task prolog changes the step's variables, as pyxis would."""

import re

import pytest

from support.batch_jobs import await_empty_queue, sbatch
from support.commands import output_of
from support.lab import running_lab

PROLOG = """#!/bin/sh
echo export PATH=/home/alice/image:/usr/bin:/bin
echo export LD_LIBRARY_PATH=/image/lib
echo export SLINGSHOT_VNIS=$SLURMD_NODENAME
echo export FORCED=image
echo unset LANG
"""
# Only the step's PATH leads to it.
VIEW = "#!/bin/sh\necho $LD_LIBRARY_PATH $SLINGSHOT_VNIS $FORCED $KEPT ${LANG-none} $XRUN_GPU\n"
OURS = "LD_LIBRARY_PATH=/ours SLINGSHOT_VNIS=ours FORCED=ours KEPT=kept LANG=C"
XRUN = f"{OURS} xrun --srun-args '--task-prolog /home/alice/prolog' -x FORCED"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2", "--slurm") as running:
        running.write("prolog", PROLOG, 0o755)
        (running.home / "image").mkdir()
        running.write("image/view", VIEW, 0o755)
        yield running


def views(*nodes):
    return [f"/image/lib {node} ours kept none {gpu}" for node in nodes for gpu in (0, 1)]


@pytest.mark.parametrize("nodes", [["node1"], ["node1", "node2"]])
def test_what_the_step_sets_beats_the_launchers_values_but_not_forced_ones(lab, nodes):
    request = f"-w {','.join(nodes)} -N{len(nodes)} --ntasks-per-node=2 --gres=gpu:2"
    assert sbatch(lab, request, f"{XRUN} view | sort").splitlines() == views(*nodes)


def test_the_flags_apply_inside_a_step_of_one_node(lab):
    shell = lab.write("shell", f"#!/bin/sh\n[ $SLURM_PROCID != 0 ] || {XRUN} view | sort\n", 0o755)
    await_empty_queue(lab)
    result = lab.run("head", "srun", "-wnode1", "-N1", "-n2", "--gres=gpu:2", shell)
    assert output_of(result).splitlines() == views("node1")


def test_without_the_flags_only_slingshots_variables_are_the_steps(lab):
    site = "SLURM_TASK_PROLOG=/home/alice/prolog"
    script = f"{OURS} {site} xrun printenv SLINGSHOT_VNIS LD_LIBRARY_PATH | sort"
    assert sbatch(lab, "-N2", script).splitlines() == ["/ours", "/ours", "node1", "node2"]


def test_bad_flags_are_named_and_the_doctor_uses_the_good_ones(lab):
    script = f"""xrun --srun-args='--overlap -n 8' true; echo status $?
        xrun --srun-args=--container-image=a.sqsh true; echo status $?
        {XRUN} --doctor view | grep -o 'started by .*'; echo status $PIPESTATUS"""
    assert re.fullmatch(
        r"xrun: --srun-args cannot have -n: .*\n(xrun: .*\n)?status 2\n"
        r"xrun: cannot start the agent on .*unrecognized option '--container-image.*\nstatus 125\n"
        r"started by srun\nstatus 0\n",
        sbatch(lab, "-N1", script),
    )
