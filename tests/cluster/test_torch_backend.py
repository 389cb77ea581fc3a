"""The backend "xrun" of torch.distributed, with real PyTorch. TORCH_PYTHON names another one."""

import os
import re

import pytest

from support.commands import finish, only_message, output_of, sorted_lines
from support.lab import PREFIX, running_lab
from support.python_ranks import PROGRAMS, assert_checks_pass, python_of

TWO_NODES = ["xrun", "-H", "node1,node2"]
ON_TWO_NODES = ["rank 0 of 2 on 2 nodes", "rank 1 of 2 on 2 nodes"]
ENV = {"PYTHONPATH": f"{PREFIX}/lib/python", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2", "--slurm") as running:
        for program in [*PROGRAMS.glob("backend_*.py"), PROGRAMS / "checks.py"]:
            running.write(program.name, program.read_text())
        yield running


def python(environment="pytorch"):
    """Horovod's has PyTorch 2.1, which also starts sooner."""
    return os.environ.get("TORCH_PYTHON") or python_of(environment)


def run(lab, *argv):
    return lab.run("head", *argv, env=ENV, timeout=300)


@pytest.mark.parametrize(
    ("environment", "hosts", "ranks"), [("pytorch", "node1:3,node2", 4), ("horovod", "node1:2", 2)]
)
def test_every_call(lab, environment, hosts, ranks):
    result = run(lab, "xrun", "-H", hosts, python(environment), "backend_calls.py")
    assert_checks_pass(result, "backend_calls.py", ranks)


def test_each_parallel_style_ends_with_gloos_weights(lab):
    result = run(lab, *TWO_NODES, python(), "backend_training.py")
    assert_checks_pass(result, "backend_training.py", 2)


def test_srun_needs_no_variables(lab):
    srun = ["srun", "--mpi=pmix", "-N2", "-n2"]
    result = run(lab, *srun, python("horovod"), "backend_scenes.py", "sums")
    assert sorted_lines(result) == ON_TWO_NODES


def test_under_torchrun_ranks_meet_through_the_store(lab):
    torchrun = [python("horovod"), "-m", "torch.distributed.run", "--nnodes=2"]
    torchrun += ["--master-addr=node1", "--master-port=29411"]
    agents = [
        lab.start(node, *torchrun, f"--node-rank={index}", "backend_scenes.py", "sums", env=ENV)
        for index, node in enumerate(["node1", "node2"])
    ]
    results = [finish(agent, timeout=300) for agent in agents]
    assert [output_of(result).strip() for result in results] == ON_TWO_NODES


def test_a_ranks_own_children_time_out_start_again_and_lose_a_peer(lab):
    result = run(lab, "xrun", "-np", 1, python(), "backend_scenes.py", "spawns")
    assert output_of(result) == "the children are done\n"


def test_a_skipped_collective_is_named_by_libxrun_alone(lab):
    result = run(lab, *TWO_NODES, python(), "backend_scenes.py", "skips")
    assert result.returncode != 0
    (summary,) = re.findall("(?m)^xrun: summary: .*", result.stderr)
    assert "rank 0 on node1 calls allreduce(5 x f32, sum)" in summary
    assert "rank 1 on node2 calls barrier" in summary
    assert not re.search("(?m)^xrun: .*process group", result.stderr), "the watcher spoke too"


def test_a_killed_rank_is_blamed(lab):
    result = run(lab, *TWO_NODES, python("horovod"), "backend_scenes.py", "dies")
    assert result.returncode == 137
    assert re.search("rank 1 on node2 .*SIGKILL", only_message(result))
