"""Hidden and folded output, and the summary of failures, across nodes."""

import re

import pytest

from support.commands import finish, sorted_lines
from support.lab import running_lab
from support.mpis import mpi_program
from support.python_ranks import python_of

# SIGTERM ends no rank, so each gets to its own error.
TRAINING = """
import signal, warnings
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
import torch.distributed as dist

dist.init_process_group("gloo")
warnings.warn("an old call")
dist.barrier()
if dist.get_rank() == 3:
    signal.sigwait([signal.SIGTERM])
    raise KeyError("something else")
raise ValueError(f"cannot use {object()}")
"""


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def test_pytorchs_warnings_and_tracebacks_are_told_once(lab):
    lab.write("train.py", TRAINING)
    flags = ["--fanout", 1, "-H", "node[1-2]:2", "--fold-output", "--show-ranks", "0-2"]
    result = lab.run("head", "xrun", *flags, python_of("pytorch"), "train.py", timeout=300)
    before, summary = result.stderr.split("xrun: summary: ")
    assert len(re.findall(r"(?m)^(?!xrun).*warnings\.warn", before)) == 1
    assert "xrun: hidden rank 3 on node2 exited with status 1\n" in before
    assert "xrun:   | KeyError: 'something else'\n" in before
    assert "the last lines of ranks 0-2 on stderr" in summary
    assert summary.count("| Traceback") == summary.count("| ValueError: cannot use <object") == 1
    assert summary.endswith(
        "also, rank 3 on node2 exited with status 1: 'KeyError: 'something else''\n"
    )


def test_each_nodes_xrun_hides_ranks_and_the_launcher_shows_their_failure(lab):
    flags = ["--nnodes", 2, "--nproc-per-node", 2, "--rdzv-endpoint", "node1:21000"]
    script = """echo I am $RANK; touch said.$RANK
        until [ $(ls said.* | wc -l) = 4 ]; do sleep 0.01; done; [ $RANK != 3 ] || exit 5"""
    words = [*flags, "--show-ranks", "0,2", "--no-python", "sh", "-c", script]
    xruns = [lab.start(f"node{rank + 1}", "xrun", "--node-rank", rank, *words) for rank in (0, 1)]
    first, second = (finish(xrun) for xrun in xruns)
    assert (first.stdout, second.stdout) == ("I am 0\n", "I am 2\n")
    assert first.returncode == second.returncode == 5
    assert re.search(r"rank 3's last lines on stdout:\nxrun:   \| I am 3\n", first.stderr)


def test_a_list_of_ranks_hides_spawned_ranks(lab):
    program = [mpi_program(lab, "openmpi4", "mpi_family"), "children=1", "show=HOME"]
    settings = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^ofi,uct,openib"}
    result = lab.run("node1", "xrun", "-np", 1, "--show-ranks", 0, *program, env=settings)
    assert [line for line in sorted_lines(result) if " has " in line] == [
        "parent 0 has /home/alice"
    ]
