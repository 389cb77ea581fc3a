"""Where NCCL and CUDA wait: for connections, for neighbours at the end, and inside a query."""

import pytest

from support.gpu_jobs import DEFERRED, TRACE, assert_all_fail, assert_done, notices, ranks_that
from support.misbehaviour import PEER_LEFT, TIMEOUT
from support.sandboxes import denying


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        ("checkpoint-outlived", {}),
        ("checkpoint-outlived", {"STAND_IN_NCCL_FINALIZE_WAITS": "1"}),
        ("checkpoint", {}),
        ("checkpoint", {"STAND_IN_NCCL_FAULT": "hang-finalize:1"}),
    ],
    ids=["destroy-waits", "finalize-waits", "others-exit", "finalize-misses-them"],
)
def test_a_rank_that_saves_a_checkpoint_holds_up_nobody(job, scenario, settings):
    result = job(3, "gpu_scenarios", scenario, **settings)
    assert_done(result, 3)
    assert notices(result) == []


def test_no_rank_shuts_down_while_a_neighbours_gpu_is_in_their_last_call(job, tmp_path):
    script = "exec gpu_scenarios leave-queued 2>>trace"
    assert_done(job(2, "sh", "-c", script, STAND_IN_NCCL_FAULT="linger:1", **TRACE), 2)
    trace = (tmp_path / "trace").read_text()
    assert trace.index("rank 1 lingered") < trace.index("rank 0 finalize")


@pytest.mark.parametrize(
    ("prefix", "scenario", "call"),
    [([], "wait-for-replay", 2), (denying("memfd_create", "*"), "leave-queued", 1)],
    ids=["a-replay", "no-shared-memory"],
)
def test_no_rank_leaves_while_a_neighbour_has_work_that_it_cannot_see(
    job, tmp_path, prefix, scenario, call
):
    script = f"exec gpu_scenarios {scenario} >>trace 2>&1"
    job(2, *prefix, "sh", "-c", script, STAND_IN_NCCL_FAULT=f"linger:1:{call}", **TRACE)
    trace = (tmp_path / "trace").read_text()
    assert trace.count("done") == 2 and trace.index("rank 1 lingered") < trace.index("done")


def test_a_replay_is_not_aborted_because_a_third_rank_has_left(job):
    settings = {"STAND_IN_NCCL_FAULT": "linger:1:2", "STAND_IN_NCCL_FINALIZE_WAITS": "1"}
    result = job(3, "gpu_scenarios", "leave-after-replay", **settings, **TRACE)
    assert_done(result, 2)
    assert ranks_that("abort", result) == []


def test_nccl_is_not_called_slow_if_a_neighbour_may_be_late(job):
    words = [*denying("memfd_create", "*"), "gpu_scenarios", "sum"]
    result = job(2, *words, STAND_IN_NCCL_FAULT="hang-finalize")
    assert_done(result, 2)
    (notice,) = notices(result)
    assert "cannot share memory" in notice


def test_a_graph_that_outlives_the_communicator_is_named(job):
    result = job(2, "gpu_scenarios", "keep-graph")
    assert_done(result, 2)
    (notice,) = notices(result)
    assert "destroy CUDA graphs that hold its calls before xrun_finalize" in notice


def test_a_later_algorithm_has_the_deadline_of_a_start_to_connect(job):
    fault = {"STAND_IN_NCCL_FAULT": "hang-connect:1:2"}
    words = ["--init-timeout", 2, "gpu_scenarios", "second-algorithm"]
    result = job(2, *words, **fault, **DEFERRED, **TRACE)
    assert_all_fail(result, 2, TIMEOUT, "for NCCL to connect in call 2, ", "(--init-timeout)")
    assert ranks_that("abort", result) == [0, 1]


def test_a_connection_has_a_deadline_even_if_nccl_blocks(job):
    settings = {"STAND_IN_NCCL_FAULT": "hang-connect:1:2", "NCCL_COMM_BLOCKING": "1"}
    result = job(2, "--init-timeout", 2, "gpu_scenarios", "second-algorithm", **settings)
    assert_all_fail(result, 2, TIMEOUT, "for NCCL to connect in call 2, ")


@pytest.mark.parametrize("scenario", ["second-algorithm-late", "capture-late"])
def test_a_late_rank_is_no_failure_to_connect(job, scenario):
    assert_done(job(2, "--init-timeout", 2, "gpu_scenarios", scenario, **DEFERRED), 2)


def test_a_capture_that_waits_to_connect_says_how_to_avoid_it(job):
    result = job(2, "--stall-timeout", 2, "--grace", 1, "gpu_scenarios", "capture-never")
    assert result.returncode == 124
    assert "for NCCL to connect in call 2, " in result.stderr
    assert "make this call once before capturing it" in result.stderr


def test_a_rank_that_leaves_is_noticed_while_nccl_connects(job):
    result = job(2, "gpu_scenarios", "capture-leave")
    assert_all_fail(result, 1, PEER_LEFT, "rank 1 on ", " left ", "call 2")


@pytest.mark.parametrize(
    ("scenario", "settings", "awaited"),
    [
        ("free-amid-work", {"STAND_IN_NCCL_FAULT": "hang"}, "for NCCL, or earlier work"),
        (
            "wait-for-replay",
            {"STAND_IN_NCCL_FAULT": "hang:1:2", "STAND_IN_QUERY_BLOCKS": "1"},
            "for the work on its stream in xrun_wait",
        ),
    ],
    ids=["behind-a-free", "in-xrun-wait"],
)
def test_a_deadline_passes_while_queries_block(job, scenario, settings, awaited):
    result = job(2, "--stall-timeout", 2, "gpu_scenarios", scenario, **settings)
    assert_all_fail(result, 2, TIMEOUT, awaited, "(--stall-timeout)")
