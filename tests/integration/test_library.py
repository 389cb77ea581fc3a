import os
import re

import pytest

from support.commands import only_message, output_of, sorted_lines
from support.misbehaviour import ABORTED, MISMATCH, PEER_LEFT, TIMEOUT, assert_ranks_report
from support.sandboxes import bubblewrap, denying, places
from support.training import assert_loss_falls, assert_same_weights

TINY_SEGMENTS = {"XRUN_OPT_SEGMENT_BYTES": "1024"}


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
@pytest.mark.parametrize(("mode", "env"), [("small", {}), ("small", TINY_SEGMENTS), ("large", {})])
def test_collectives_are_correct(xrun, ranks, mode, env):
    result = xrun("-np", ranks, "check_collectives", mode, env=env)
    assert output_of(result) == f"correct on {ranks} ranks, 1 nodes\n"


def test_a_count_above_2_to_the_31(xrun):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30:
        pytest.skip("it needs 12 GiB of memory")
    result = xrun("-np", 2, "check_collectives", "huge", timeout=300)
    assert output_of(result) == "correct on 2 ranks, 1 nodes\n"


def test_eight_ranks_train_to_the_same_weights_as_one(xrun, tmp_path):
    assert_loss_falls(output_of(xrun.shell("train --save one")), 1, 1)
    assert_loss_falls(output_of(xrun("-np", 8, "train", "--save", "eight")), 8, 1)
    assert_same_weights(tmp_path / "eight", tmp_path / "one")


def test_a_script_can_run_two_programs_in_turn(xrun):
    assert output_of(xrun("-np", 3, "sh", "-c", "probe; probe")) == 2 * "ready size=3\n"


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"])
def test_another_launcher_does_not_make_silent_worlds_of_one(xrun, variable):
    result = xrun.shell("probe", env={variable: "4"})
    assert result.returncode == 9
    assert variable in result.stderr and "with xrun" in result.stderr


@pytest.mark.parametrize("scene", ["count", "dtype", "op", "root", "kind"])
@pytest.mark.parametrize("count", [4, 500_000])
def test_ranks_that_disagree_all_get_an_error(xrun, scene, count):
    result = xrun("-np", 4, "misbehave", scene, 2, count)
    assert_ranks_report(result, 4, MISMATCH, "disagree on call 1", "rank 2 on")
    assert result.returncode == 9


@pytest.mark.parametrize("scene", ["exit", "orphan"])
def test_no_wait_outlives_a_rank_that_left(xrun, scene):
    assert_ranks_report(
        xrun("-np", 3, "misbehave", scene, 1, 10), 2, PEER_LEFT, "rank 1 on", "left"
    )


@pytest.mark.parametrize(("scene", "status"), [("crash", 137), ("finalize-then-fail", 42)])
def test_the_rank_that_failed_first_is_blamed_and_not_its_victims(xrun, scene, status):
    result = xrun("-np", 3, "misbehave", scene, 1, 10)
    assert result.returncode == status
    assert only_message(result).startswith("xrun: rank 1 on")


def test_a_stalled_collective_has_a_deadline(xrun):
    result = xrun("-np", 3, "--stall-timeout", "0.3", "misbehave", "stall", 1, 10)
    assert_ranks_report(result, 2, TIMEOUT, "for rank 1 on", "--stall-timeout")
    assert result.returncode == 124


def test_any_thread_can_abort_every_rank(xrun):
    assert_ranks_report(xrun("-np", 3, "misbehave", "abort", 1, 10), 3, ABORTED, "aborted: enough")


@pytest.mark.parametrize("scene", ["fork", "two", "bad-argument"])
def test_forks_second_communicators_and_refused_calls_do_no_harm(xrun, scene):
    assert sorted_lines(xrun("-np", 3, "misbehave", scene, 1, 10)) == 3 * ["sum 3"]


@pytest.mark.parametrize(("mode", "status"), [("no-init", 1), ("late-init", 124)])
def test_a_rank_missing_from_init_is_named(xrun, mode, status):
    result = xrun("-np", 4, "--init-timeout", 1, "probe", mode)
    assert result.returncode == status
    assert "rank 2 on" in only_message(result) and "xrun_init" in only_message(result)


def test_a_program_that_closed_its_stdout_does_not_print_into_the_library(xrun):
    result = xrun("-np", 2, "sh", "-c", "exec train --steps 10 >&- <&-")
    assert (result.returncode, result.stderr) == (0, "")


def test_an_agent_that_runs_out_of_descriptors_says_so(xrun):
    wait = "touch $XRUN_RANK; until [ -e 44 ]; do sleep 0.1; done"
    result = xrun.shell(f"ulimit -n 128; xrun -np 45 sh -c '{wait}; exec probe'")
    assert result.returncode == 125
    assert "Too many open files (see ulimit" in only_message(result)


@pytest.mark.parametrize("extra", ["", "--unshare-user --uid 7"])
def test_a_rank_in_a_container_is_seen_to_leave(xrun, build_dir, extra):
    container = bubblewrap(f"--ro-bind {build_dir} {build_dir} --chdir / {extra}")
    result = xrun("-np", 3, *container, "misbehave", "exit", 1, 10)
    assert_ranks_report(result, 2, PEER_LEFT, "rank 1 on", "left")


@pytest.mark.parametrize(
    ("call", "ranks", "reason"),
    [
        ("memfd_create", "*", r"rank 0 on \S+: memfd_create failed"),
        ("sendmsg", "*", "the node's first rank cannot pass the descriptor"),
        ("recvmsg", "2", r"rank 2 on \S+: cannot receive the descriptor"),
    ],
)
def test_ranks_denied_shared_memory_use_tcp_and_say_so(xrun, call, ranks, reason):
    result = xrun("-np", 3, *denying(call, ranks), "check_collectives", "small", env=TINY_SEGMENTS)
    assert output_of(result) == "correct on 3 ranks, 1 nodes\n"
    assert re.search(f"use TCP.*{reason}: Operation not permitted", only_message(result))
    result = xrun("-np", 3, *denying(call, ranks), "misbehave", "place", 0, 10)
    assert sorted_lines(result) == places([0, 0, 0])


def test_a_rank_that_cannot_make_shared_memory_can_still_be_given_it(xrun):
    result = xrun("-np", 3, *denying("memfd_create", "1|2"), "probe")
    assert (output_of(result), result.stderr) == ("ready size=3\n", "")


@pytest.mark.parametrize(
    ("source", "version"),
    [
        ('const char* PMIx_Get_version(void) { return "2.2.3"; }', "2.2.3"),
        ("", "unknown"),
    ],
)
def test_a_stand_in_for_an_old_pmix_library_is_named(xrun, tmp_path, source, version):
    names = (
        "Init Initialized Finalize Abort Put Commit Get_nb Error_string" if source else "Init"
    ).split()
    (tmp_path / "old.c").write_text(source + "".join(f"void PMIx_{n}(void) {{}}" for n in names))
    env = {"PMIX_NAMESPACE": "job", "PMIX_RANK": "0", "LD_LIBRARY_PATH": str(tmp_path)}
    result = xrun.shell("cc -shared -fPIC old.c -o libpmix.so.2 && probe", env=env)
    assert f"too old ({tmp_path}/libpmix.so.2, version {version})" in result.stderr
    assert result.returncode == 9


def test_libxrun_loads_without_pmix(xrun, build_dir):
    needed = output_of(xrun.shell(f"ldd {build_dir}/lib/libxrun.so"))
    assert "libc.so" in needed and "pmix" not in needed


def test_train_takes_no_flag_for_an_empty_value(xrun, tmp_path):
    result = xrun.shell("train --steps 1 --save= --device")
    assert result.returncode == 1 and "usage: train" in result.stderr
    assert not list(tmp_path.iterdir())
