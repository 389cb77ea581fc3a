"""One rank of a PyTorch or MPI job is slow, call after call."""

import json

import pytest

from support.lab import running_lab
from support.report_page import Page
from support.watched_jobs import run, started
from support.watched_libraries import IS_WHOLE_MATRIX, libraries

SLOW = "is slow, call after call: the other ranks lose "


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def slow_loop(step):
    return 25 * ["2: nap 200", step]


def assert_is_rank_2(straggler):
    assert straggler is not None
    assert (straggler["rank"], straggler["ranks"], straggler["host"]) == (2, [2], "node2")
    assert straggler["gpus"] == [0]
    assert 0.25 < straggler["lost_share"] <= 1


@libraries("pytorch", "openmpi4")
def test_the_straggler_is_in_the_status_in_the_report_and_in_one_line(lab, library):
    steps = ["init", *slow_loop("allreduce 16"), "0: say 25", "hang", "finalize"]
    options = ["-x", "CUDA_VISIBLE_DEVICES=0,1", "--report-html", "page.html"]
    with started(lab, library, steps, *options) as job:
        job.wait_for("step 25", "stdout")
        status, table = json.loads(job.status("--json")), job.status()
        job.release()
        ending = job.finish()
    assert_is_rank_2(status["straggler"])
    assert f"rank 2 on node2 (GPU 0) {SLOW}" in table
    assert (ending.status, ending.culprit) == (0, None), str(ending)
    assert_is_rank_2(ending.report["attempts"][0]["straggler"])
    ending.assert_says_only(f"rank 2 on node2 (GPU 0) {SLOW}", "% of their time")
    assert "Slowest: rank 2 on node2," in Page(job.folder / "page.html").text()


if IS_WHOLE_MATRIX:

    @pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
    def test_the_straggler_is_found_in_the_calls_that_pytorch_makes_itself(lab, wrapper):
        ending = run(lab, "pytorch", ["init", wrapper, *slow_loop("train")])
        assert ending.status == 0, str(ending)
        ending.assert_says_only(f"rank 2 on node2 {SLOW}")
