"""Right answers on GPU memory, in stream order, and clear refusals."""

import re

import pytest

from support.commands import output_of
from support.gpu_jobs import (
    DEFERRED,
    STAGED,
    TRACE,
    assert_done,
    assert_refusals,
    notices,
    ranks_that,
)

NCCL = {"XRUN_OPT_REQUIRE_ROUTE": "nccl"}
ROUTES = pytest.mark.parametrize("route", [NCCL, STAGED], ids=["nccl", "staged"])


@pytest.mark.parametrize(
    ("ranks", "size", "settings"),
    [
        (1, "small", {}),
        (3, "small", NCCL),
        (2, "small", NCCL | DEFERRED | {"GPU_MEMORY": "managed", "GPU_STREAM": "null"}),
        (2, "small", NCCL | {"GPU_STREAM": "per-thread"}),
        (2, "small", STAGED | {"GPU_STREAM": "per-thread"}),
        (3, "small", STAGED),
        (2, "large", STAGED | {"GPU_MEMORY": "managed", "GPU_STREAM": "null"}),
        (3, "large", STAGED | {"STAND_IN_DELAY_US": "2000"}),
    ],
    ids=[
        "alone",
        "nccl",
        "nccl-managed",
        "nccl-per-thread",
        "staged-per-thread",
        "staged",
        "staged-managed",
        "staged-pipeline",
    ],
)
def test_every_collective_type_and_operation(job, ranks, size, settings):
    result = job(ranks, "check_gpu_collectives", size, **({"STAND_IN_DELAY_US": "50"} | settings))
    assert output_of(result) == f"correct on {ranks} ranks, 1 nodes\n"
    assert notices(result) == []


def test_a_program_without_cuda_never_loads_it(job):
    result = job(2, "sh", "-c", "LD_DEBUG=files exec check_collectives large")
    assert "correct on 2 ranks" in output_of(result)
    loaded = " ".join(re.findall(r"calling init: (.*)", result.stderr))
    assert "libc.so" in loaded and "libcuda" not in loaded and "libnccl" not in loaded


@ROUTES
def test_misplaced_buffers_are_refused_and_do_no_harm(job, route):
    result = job(2, "gpu_scenarios", "misplace", **route)
    assert_done(result, 2)
    expected = [
        "in is in host memory but out is on GPU 0",
        "in is on GPU 0 but out is in host memory",
        "in is on GPU 0 but out is on GPU 1",
        "on GPU 1, but this rank's is GPU 0; call cudaSetDevice(xrun_gpu(comm))",
        "the stream does not belong to the primary context of GPU 0",
        "on GPU 1, but this communicator works on GPU 0",
    ]
    assert_refusals(result, expected)


@ROUTES
@pytest.mark.parametrize("scenario", ["contexts", "per-thread", "two", "leave-queued"])
def test_the_callers_contexts_threads_and_forks_do_not_matter(job, route, scenario):
    result = job(2, "gpu_scenarios", scenario, STAND_IN_DELAY_US="5000", **route, **TRACE)
    assert_done(result, 2)
    assert ranks_that("destroy", result) == ranks_that("init", result)
    assert notices(result) == []


def test_a_call_on_pinned_memory_waits_for_its_stream(job):
    assert_done(job(2, "gpu_scenarios", "pinned", STAND_IN_DELAY_US="50000"), 2)


@pytest.mark.parametrize(
    ("scenario", "checks"),
    [("graph", {}), ("graph", DEFERRED), ("per-thread-graph", {})],
    ids=["first", "deferred", "per-thread"],
)
def test_calls_are_captured_into_a_graph_without_waiting_for_peers(job, scenario, checks):
    result = job(3, "gpu_scenarios", scenario, STAND_IN_DELAY_US="30000", **checks)
    assert_done(result, 3)
    assert "while a graph is captured; call xrun_gpu_start before" in result.stdout
    assert "a stream cannot be waited for while it is captured" in result.stdout


def test_the_staged_route_refuses_capture(job):
    result = job(2, "gpu_scenarios", "staged-graph", **STAGED)
    assert_done(result, 2)
    assert "cannot be captured into a graph; they need NCCL" in result.stdout


def test_the_host_runs_ahead_only_when_checks_are_deferred(job, tmp_path):
    assert_done(job(2, "gpu_scenarios", "run-ahead", **DEFERRED), 2)
    (tmp_path / "queued").unlink()
    result = job(2, "--stall-timeout", 1, "--grace", 0, "gpu_scenarios", "run-ahead")
    assert result.returncode == 124
    assert "for rank 1 on " in result.stdout
