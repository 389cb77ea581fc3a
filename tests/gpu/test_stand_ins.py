"""The GPU tests prove little unless the stand-ins are strict."""

import signal
import sys

import pytest

from support import commands, cuda_stand_ins


@pytest.fixture
def play(build_dir):
    def run(scenario, **settings):
        env = cuda_stand_ins.environment(build_dir) | {"NCCL_SOCKET_IFNAME": "=lo"} | settings
        script = commands.SOURCE_DIR / "tests/stand_ins/scenarios.py"
        return commands.run([sys.executable, script, scenario], env=env)

    return run


@pytest.mark.parametrize(
    "scenario",
    [
        "calls_need_init_and_a_context",
        "copies_are_bounded",
        "only_blocking_streams_wait_for_the_legacy_stream",
        "contexts_do_not_mix",
        "captured_work_waits_for_a_launch",
        "a_query_spoils_a_capture_unless_its_thread_is_relaxed",
        "asking_for_a_streams_context_spoils_its_capture",
        "a_query_blocks_while_another_thread_frees_memory",
        "nccl_rounds_the_factor_of_an_average",
        "nccl_connects_each_algorithm_at_its_first_use",
        "nccl_destroy_waits_for_the_nodes_other_ranks",
        "nccl_sums_and_refuses_bad_buffers",
        "nccl_refuses_a_shared_gpu",
        "nccl_hangs_on_a_mismatch_until_an_abort",
    ],
)
def test_rule(play, scenario):
    commands.output_of(play(scenario))


@pytest.mark.parametrize(
    ("scenario", "fault"),
    [("hang_init", "hang-init"), ("fail_init", "fail-init:0"), ("err_later", "async:1:1")],
)
def test_fault(play, scenario, fault):
    commands.output_of(play(scenario, STAND_IN_NCCL_FAULT=fault))


def test_device_memory_faults_on_the_cpu(play):
    result = play("touch_device_memory")
    assert (result.returncode, result.stdout) == (-signal.SIGSEGV, "managed memory was read\n")


def test_an_aborted_communicator_cannot_be_used(play):
    result = play("use_an_aborted_communicator")
    assert result.returncode == -signal.SIGABRT
    assert "aborted or destroyed" in result.stderr
