"""Reading the output of gpu/programs/gpu_scenarios.cpp, and of the stand-in for NCCL."""

import re

from support.commands import output_of

SYSTEM = "status 2: "
TRACE = {"STAND_IN_NCCL_TRACE": "1"}
DEFERRED = {"XRUN_OPT_CHECK_CALLS": "deferred"}
NCCL = {"XRUN_OPT_REQUIRE_ROUTE": "nccl"}
STAGED = {"XRUN_OPT_REQUIRE_ROUTE": "staged"}


def on_rank_1(assignments, scenario="sum"):
    script = f'[ $XRUN_RANK != 1 ] || export {assignments}; exec gpu_scenarios "$0"'
    return ["sh", "-c", script, scenario]


def notices(result):
    return [line for line in result.stderr.splitlines() if line.startswith("xrun:")]


def ranks_that(event, result):
    return sorted(
        int(rank) for rank in re.findall(rf"(?m)^stand-in NCCL: rank (\d+) {event} ", result.stderr)
    )


def assert_done(result, ranks):
    assert output_of(result).splitlines().count("done") == ranks, result.stdout + result.stderr


def assert_refusals(result, expected):
    refusals = [line for line in result.stdout.splitlines() if line.startswith("refused")]
    assert all(text in line for text, line in zip(expected, refusals, strict=True)), refusals


def assert_all_fail(result, ranks, status, *mentions):
    lines = result.stdout.splitlines()
    assert len(lines) == ranks and result.returncode != 0, result.stdout + result.stderr
    for line in lines:
        assert line.startswith(status) and all(mention in line for mention in mentions), line
