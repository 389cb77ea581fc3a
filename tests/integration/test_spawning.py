import os
import socket

import pytest

from support.commands import finish, only_message, output_of, sorted_lines

AWKWARD = [b"", b"a b", b"'\"$HOME `id`;*\\", b"two\nlines", b"\xff\xfe", b"--help", b":", b"[1,2]"]


def echo(*names):
    return ["sh", "-c", "echo " + " ".join(f"${{{name}-unset}}" for name in names)]


def test_ranks_learn_who_they_are(xrun):
    names = ["RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "NODE_RANK", "NUM_NODES", "ATTEMPT"]
    result = xrun("-np", 2, *echo(*(f"XRUN_{name}" for name in [*names, "IFNAME", "ADDR"])))
    assert sorted_lines(result) == ["0 2 0 2 0 1 0 lo 127.0.0.1", "1 2 1 2 0 1 0 lo 127.0.0.1"]


def test_ranks_share_a_job_id_that_no_other_job_has(xrun):
    jobs = [set(sorted_lines(xrun("-np", 2, "printenv", "XRUN_JOB_ID"))) for _ in range(2)]
    assert len(jobs[0]) == len(jobs[1]) == 1 and jobs[0] != jobs[1]


def test_arguments_and_variables_arrive_byte_for_byte(xrun):
    assert output_of(xrun("printf", "%s\\0", *AWKWARD, text=False)).split(b"\0")[:-1] == AWKWARD
    value = b"".join(AWKWARD)
    result = xrun("-x", b"A=" + value, "printenv", "A", "B", env={"B": value}, text=False)
    assert output_of(result) == 2 * (value + b"\n")


def test_programs_joined_by_a_colon_form_one_job(xrun):
    result = xrun("-np", 1, "sh", "-c", "echo first $XRUN_RANK", ":", "-np", 2, *echo("XRUN_RANK"))
    assert sorted_lines(result) == ["1", "2", "first 0"]


def test_a_program_is_found_in_path_and_then_in_the_working_directory(xrun, tmp_path):
    (tmp_path / "work").mkdir()
    for name in ["mine", "true"]:
        (tmp_path / "work" / name).write_text("pwd\n")
        (tmp_path / "work" / name).chmod(0o755)
    assert output_of(xrun("--wdir", "work", "mine")) == f"{tmp_path}/work\n"
    assert output_of(xrun("--wdir", "work", "true")) == ""


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["absent"], 127, "'absent': not found"),
        (["./plain"], 126, "Permission denied"),
        (["./windows"], 127, "Windows line ends"),
        (["--wdir", "/absent", "true"], 2, "directory '/absent'"),
        (["--agent-path", "/absent", "true"], 125, "'/absent'"),
        (["--nic", "absent0", "true"], 125, "no interface matches --nic absent0"),
    ],
)
def test_a_start_that_fails_gives_one_message_with_the_host(xrun, tmp_path, words, status, cause):
    (tmp_path / "plain").write_text("true\n")
    (tmp_path / "windows").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (tmp_path / "windows").chmod(0o755)
    result = xrun("-np", 4, *words)
    assert result.returncode == status
    assert cause in only_message(result) and socket.gethostname() in only_message(result)


def test_a_start_that_blocks_on_a_file_has_a_deadline(xrun, tmp_path):
    os.mkfifo(tmp_path / "stuck")  # hwloc's open() of it never returns, as on a dead file server
    words = ["--start-timeout", 2, "--grace", 0, "--bind-to", "core", "true"]
    process = xrun.start(*words, env={"HWLOC_XMLFILE": "stuck"})
    assert "(--start-timeout) starting the ranks" in process.stderr.readline()
    (tmp_path / "stuck").write_text("")
    assert finish(process).returncode == 124


def test_ranks_start_with_clean_signals_descriptors_and_limits(xrun):
    rank = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -Sn"
    result = xrun.shell(f"ulimit -Sn 200; trap '' INT; xrun sh -c \"{rank}\" 7</dev/null")
    none = 16 * "0"
    assert output_of(result).split() == ["SigBlk:", none, "SigIgn:", none, *"0123", "200"]


def test_ranks_that_start_side_by_side_get_none_of_each_others_pipes(xrun):
    rank = "echo $XRUN_RANK $(grep SigIgn /proc/self/status) $(ls /proc/self/fd)"
    lines = output_of(xrun("-np", 32, "sh", "-c", rank)).splitlines()
    assert sorted(lines) == sorted(f"{rank} SigIgn: {16 * '0'} 0 1 2 3" for rank in range(32))


def test_binding_stays_inside_the_allowed_cpus(xrun):
    allowed = sorted(os.sched_getaffinity(0))
    rank = "awk '/Cpus_allowed_list/ {print $2}' /proc/self/status"
    for level in ["core", "socket", "numa"]:
        result = xrun.shell(f"taskset -c {allowed[-1]} xrun -np 2 --bind-to {level} {rank}")
        assert sorted_lines(result) == 2 * [str(allowed[-1])]


def test_ranks_bound_to_cores_get_different_ones(xrun):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one CPU")
    cpus = f"pack:1 core:{os.cpu_count()} pu:1"  # the real CPUs may be threads of one core
    words = ["-np", 2, "--bind-to", "core", "grep", "Cpus_allowed_list", "/proc/self/status"]
    lines = sorted_lines(xrun(*words, env={"HWLOC_SYNTHETIC": cpus}))
    assert sorted(int(line.split()[1]) for line in lines) == sorted(os.sched_getaffinity(0))[:2]


GPU_VIEW = echo("XRUN_RANK", "XRUN_GPU", "CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("env", "words", "views"),
    [
        ({"CUDA_VISIBLE_DEVICES": "1,6"}, [], ["0 0 1,6", "1 1 1,6"]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a,MIG-b/1"}, ["isolate"], ["0 0 GPU-a", "1 0 MIG-b/1"]),
        ({"CUDA_VISIBLE_DEVICES": "1,6"}, ["none"], ["0 unset 1,6", "1 unset 1,6"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, [], ["0 unset", "1 unset"]),
        ({"SGE_HGR_gpu": "gpu1 gpu3"}, [], ["0 0 1,3", "1 1 1,3"]),
        ({}, [], ["0 0 unset", "1 1 unset"]),
        ({"STAND_IN_GPUS": "0"}, [], ["0 unset unset", "1 unset unset"]),
    ],
)
def test_gpus_come_from_the_grant_or_else_from_stand_in_nvml(xrun, env, words, views):
    binding = ["--gpu-bind", *words] if words else []
    result = xrun("-np", 2, *binding, *GPU_VIEW, env=env | {"LD_LIBRARY_PATH": xrun.stand_ins})
    assert sorted_lines(result) == views
    assert result.stderr == ""


def test_more_ranks_than_usable_gpus_share_them_with_one_notice(xrun):
    env = {"LD_LIBRARY_PATH": xrun.stand_ins, "STAND_IN_DENIED": "2"}
    result = xrun("-np", 3, *GPU_VIEW, env=env)
    assert sorted_lines(result) == ["0 0 unset", "1 1 unset", "2 0 unset"]
    assert "share GPUs" in only_message(result) and "3 ranks and 2 GPUs" in only_message(result)
