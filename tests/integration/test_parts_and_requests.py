"""Splits, messages, groups and requests on one node. Across nodes: cluster/test_parts.py."""

import sys

import pytest

from support import python_ranks
from support.commands import only_message, output_of, run
from support.misbehaviour import DESERTED_CALLS, PEER_LEFT, assert_desertion_is_reported
from support.python_ranks import PROGRAMS, assert_checks_pass
from support.rendezvous import lines_of
from support.sandboxes import denying

TINY_SEGMENTS = {"XRUN_OPT_SEGMENT_BYTES": "1024"}


@pytest.fixture
def env(build_dir):
    return python_ranks.environment(build_dir)


@pytest.mark.parametrize(
    ("ranks", "wrapper", "settings"),
    [(2, [], {}), (5, [], TINY_SEGMENTS), (3, denying("memfd_create", "*"), {})],
    ids=["two", "tiny-segments", "no-shared-memory"],
)
def test_random_calls_agree_with_numpy(xrun, env, ranks, wrapper, settings):
    argv = [*wrapper, sys.executable, PROGRAMS / "random_calls.py", ranks]
    assert_checks_pass(xrun("-np", ranks, *argv, env=env | settings), "random_calls.py", ranks)


def test_random_calls_in_a_world_of_one(env):
    result = run([sys.executable, PROGRAMS / "random_calls.py", 1], env=env)
    assert_checks_pass(result, "random_calls.py", 1)


def test_every_mismatch_is_an_error_on_all_ranks(xrun, env):
    result = xrun("-np", 3, sys.executable, PROGRAMS / "mismatches.py", env=env)
    assert_checks_pass(result, "mismatches.py", 3)


@pytest.mark.parametrize("wrapper", [[], denying("memfd_create", "*")], ids=["memory", "tcp"])
def test_threads_refusals_forks_deadlines_and_leaks(xrun, wrapper):
    assert output_of(xrun("-np", 3, *wrapper, "check_requests")) == 3 * "correct\n"


@pytest.mark.parametrize("call", DESERTED_CALLS)
@pytest.mark.parametrize("when", ["first", "later"])
@pytest.mark.parametrize("how", ["exit", "finalize"])
def test_no_wait_in_a_part_outlives_a_rank_that_left_it(xrun, how, when, call):
    ranks = 2 if call == "recv_any" else 3
    result = xrun("-np", ranks, "desert", how, when, call)
    assert_desertion_is_reported(result, ranks, how)
    assert "in the group of ranks" in only_message(result)


@pytest.mark.parametrize("call", ["allreduce", "send", "recv"])
def test_no_wait_outlives_a_rank_that_kept_only_a_part(xrun, call):
    result = xrun("-np", 3, "desert", "finalize-world", "first", call)
    assert_desertion_is_reported(result, 3, "finalize-world")


def test_a_part_whose_first_rank_cannot_make_shared_memory_says_so(xrun):
    result = xrun("-np", 3, *denying("memfd_create", "2"), "desert", "exit", "later", "recv")
    assert result.stdout.count("memfd_create failed: Operation not permitted") == 3


def test_ranks_that_met_at_a_server_notice_a_finalized_part(meeting):
    meeting.serve(2)
    ranks = [meeting.join("desert", "finalize", "first", "allreduce") for _ in range(2)]
    assert [line.split(" on ")[0] for line in lines_of(ranks)] == [
        f"{PEER_LEFT}xrun_{call}: rank 1" for call in ("allreduce", "barrier")
    ]
