"""Groups, requests, messages and parts on GPU memory. gpu-check's steps test their numbers."""

import pytest

from support.commands import output_of
from support.gpu_jobs import (
    DEFERRED,
    NCCL,
    STAGED,
    TRACE,
    assert_all_fail,
    assert_done,
    assert_refusals,
    notices,
    ranks_that,
)
from support.misbehaviour import MISMATCH, PEER_LEFT, TIMEOUT

PROGRAM = "gpu_further_scenarios"
MODES = pytest.mark.parametrize("mode", [{}, DEFERRED, STAGED], ids=["first", "deferred", "staged"])
ROUTES = pytest.mark.parametrize("route", [{}, STAGED], ids=["nccl", "staged"])
SIZES = pytest.mark.parametrize("size", ["small", "large"])


@pytest.mark.parametrize(
    ("step", "parts", "ranks", "route", "settings"),
    [
        ("further", 5, 1, "staged", {}),
        ("further", 5, 3, "staged", STAGED),
        ("further", 6, 2, "nccl", DEFERRED | {"XRUN_OPT_SEGMENT_BYTES": "1024"}),
        ("messages", 4, 3, "staged", STAGED),
        ("messages", 4, 2, "nccl", NCCL | DEFERRED),
        ("parts", 3, 2, "nccl", DEFERRED),
    ],
    ids=["alone", "staged", "in-pieces", "staged-messages", "messages", "parts"],
)
def test_results_with_settings_that_gpu_check_does_not_try(
    job, step, parts, ranks, route, settings
):
    result = job(ranks, "gpu-check-rank", step, route, 1, STAND_IN_DELAY_US="20", **settings)
    assert output_of(result).count("right: ") == parts


@MODES
@pytest.mark.parametrize(
    ("scenario", "mentions"),
    [
        ("other-counts", ["call 2, alltoallv", "sends 10 elements but rank 1 on ", "expects 9"]),
        ("other-group", ["call 2", "50 calls", "with other calls in it"]),
        ("other-request", ["call 2", "allreduce(999 x f32"]),
    ],
)
def test_a_mismatch(job, mode, scenario, mentions):
    assert_all_fail(job(2, PROGRAM, scenario, **mode), 2, MISMATCH, *mentions)


def test_a_group_is_one_launch_of_nccl(job):
    result = job(2, PROGRAM, "group", **TRACE)
    assert_done(result, 2)
    assert ranks_that("allreduce", result).count(0) == 51
    assert ranks_that("launch", result) == [0, 0, 1, 1]


@ROUTES
def test_starting_a_call_waits_for_no_rank(job, route):
    assert_done(job(2, PROGRAM, "start-ahead", **route), 2)


def test_staged_requests_of_two_communicators_may_share_a_stream_in_any_order(job):
    assert_done(job(2, PROGRAM, "two-orders", **STAGED), 2)


def test_a_request_on_pinned_memory_waits_for_its_callers_stream(job):
    assert_done(job(2, PROGRAM, "pinned", STAND_IN_DELAY_US="50000"), 2)


@ROUTES
def test_refusals_come_at_the_call_and_do_no_harm(job, route):
    result = job(2, PROGRAM, "misuse", **route)
    assert_done(result, 2)
    expected = [
        "xrun_recv_any: a receive from any rank works only on host memory",
        "xrun_igroup_end: the buffer is on GPU 1, but this rank's is GPU 0",
        "xrun_igroup_end: the stream does not belong to the primary context of GPU 0",
        "all on one GPU",
        "all in host memory, or all on the GPU",
        "all use one stream",
        "all use one stream",
        "xrun_igroup_end: a message cannot be captured",
        "xrun_igroup_end: a stream cannot be waited for while it is captured",
    ]
    assert_refusals(result, expected)


@SIZES
def test_only_a_large_message_starts_nccl(job, size):
    result = job(2, PROGRAM, "message", size, **TRACE, **NCCL)
    assert_done(result, 2)
    events = [ranks_that(event, result) for event in ["init", "send", "recv", "destroy"]]
    assert events == ([[0, 1], [0], [1], [0, 1]] if size == "large" else [[]] * 4)
    assert notices(result) == []


@pytest.mark.parametrize(("nccl", "reason"), [(True, "REQUIRE_ROUTE=nccl"), (False, "libnccl")])
def test_a_large_message_is_otherwise_staged_and_announced(job, nccl, reason):
    result = job(2, PROGRAM, "message", "large", nccl=nccl, **TRACE)
    assert_done(result, 2)
    (notice,) = notices(result)
    assert "staged through host memory" in notice and reason in notice
    assert ranks_that("init", result) == []


@SIZES
@pytest.mark.parametrize(
    ("scenario", "other"),
    [("shorter-message", "recv(9 x f32"), ("host-message", "from rank 0)")],
)
def test_a_message_that_does_not_fit(job, size, scenario, other):
    result = job(2, PROGRAM, scenario, size)
    assert_all_fail(result, 2, MISMATCH, "disagree on a message", "to rank 1, GPU memory)", other)


def test_a_send_that_nobody_takes_is_named(job):
    result = job(2, "--stall-timeout", 1, "--grace", 0, PROGRAM, "receiver-sleeps", "large")
    assert_all_fail(result, 1, TIMEOUT, "for rank 1 on ", "send(100000 x f32", "tag 5,")


def test_another_tag_takes_nothing(job):
    result = job(2, "--stall-timeout", 1, PROGRAM, "other-tag", "large")
    assert_all_fail(result, 2, "status ", "(100000 x f32, tag ")


@pytest.mark.parametrize(
    ("scenario", "size", "call"),
    [
        ("receiver-leaves", "large", "send("),
        ("sender-leaves", "small", "recv("),
        ("leave-amid-message", "large", "send("),
        ("die-amid-message", "large", ""),
    ],
)
def test_the_other_rank_of_a_message_goes(job, scenario, size, call):
    result = job(2, "--grace", 30, PROGRAM, scenario, size, STAND_IN_NCCL_FAULT="hang-send", **NCCL)
    assert_all_fail(result, 1, PEER_LEFT, "rank 1 on ", call)


def test_a_rank_that_leaves_while_nccl_starts(job):
    result = job(2, PROGRAM, "leave-amid-message", "large", STAND_IN_NCCL_FAULT="hang-init", **NCCL)
    assert_all_fail(result, 1, PEER_LEFT, "rank 1 on ", "send(")


@pytest.mark.parametrize(("size", "route"), [("small", {}), ("large", {}), ("large", NCCL)])
def test_finalize_finishes_sends_and_cancels_receives(job, size, route):
    assert_done(job(2, PROGRAM, "finalize-amid-messages", size, **route), 2)


@pytest.mark.parametrize(("scenario", "splits"), [("halves", [0, 1, 2, 3]), ("halves-first", [])])
def test_nccl_is_split_if_it_has_started(job, scenario, splits):
    result = job(4, PROGRAM, scenario, **TRACE)
    assert_done(result, 4)
    assert ranks_that("split", result) == splits
    assert ranks_that("destroy", result) == ranks_that("init", result)
    assert notices(result) == []


def test_a_split_that_hangs_has_a_deadline(job):
    result = job(4, "--init-timeout", 2, PROGRAM, "halves", STAND_IN_NCCL_FAULT="hang-split:1")
    assert_all_fail(result, 4, TIMEOUT, "for NCCL to start", "xrun_split")


def test_parts_do_not_repeat_a_warning(job):
    result = job(4, PROGRAM, "halves", nccl=False)
    assert_done(result, 4)
    assert len(notices(result)) == 1


def test_errors_in_parts_name_the_jobs_ranks(job):
    result = job(4, PROGRAM, "halves-differ")
    assert_all_fail(result, 4, MISMATCH, "in the group of ranks 2-3", "rank 3 on ", "rank 2 on ")
    script = f"[ $XRUN_RANK != 3 ] || export NCCL_ALGO=Ring; exec {PROGRAM} halves-first"
    assert_all_fail(
        job(4, "sh", "-c", script), 4, MISMATCH, "'Ring' for rank 3 on ", "for rank 2 on "
    )
