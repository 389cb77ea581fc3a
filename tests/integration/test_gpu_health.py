"""What xrun and --doctor make of NVML's errors. NVML is the stand-in."""

import re

import pytest

from support import cuda_stand_ins
from support.commands import finish, only_message, output_of, sorted_lines
from support.doctor_reports import findings
from support.mpis import conda_environment

SHOW_GPU = ["sh", "-c", "echo ${XRUN_GPU-none}"]
LOST = {"STAND_IN_ERROR": "0 0 15"}
GPU_2_IS_LOST = "GPU 2 has failed (GPU is lost, NVML error 15)"
MISMATCH = "the NVIDIA driver does not work (Driver/library version mismatch, NVML error 18)"


@pytest.fixture(autouse=True)
def with_stand_in(xrun):
    xrun.env["LD_LIBRARY_PATH"] = xrun.stand_ins


def grant(tokens):
    return {"CUDA_VISIBLE_DEVICES": tokens}


def refusal(result):
    assert (result.returncode, result.stdout) == (125, "")
    return only_message(result)


def test_eight_ranks_do_not_share_seven_gpus(xrun):
    env = {"STAND_IN_GPUS": "8", "STAND_IN_ERROR": "0 0 0 0 0 15"}
    message = refusal(xrun("-np", 8, *SHOW_GPU, env=env))
    assert re.match(r"xrun: \S+: GPU 5 has failed \(GPU is lost, NVML error 15\); ", message)
    assert "CUDA_VISIBLE_DEVICES" in message and "--gpu-bind none" in message


@pytest.mark.parametrize(
    ("env", "words", "cause"),
    [
        ({"STAND_IN_ERROR": "999"}, "", "GPU 0 has failed (Unknown Error"),
        ({"STAND_IN_ERROR": "8 0 11"}, "", "Power, NVML error 8); GPU 2 has failed (Interrupt"),
        ({"STAND_IN_ERROR": "15", "STAND_IN_GPUS": "1"}, "", "GPU 0 has failed"),
        (LOST, "--gpus-per-rank 4", GPU_2_IS_LOST),
        (LOST, "--bind-to none --max-restarts 2", GPU_2_IS_LOST),
        (LOST | {"STAND_IN_MIG": "2 2 2 2"}, "", GPU_2_IS_LOST),
        (LOST | grant("1,2"), "", GPU_2_IS_LOST),
        (LOST | grant("GPU-0123"), "", GPU_2_IS_LOST),
        (LOST | grant("0,1,2") | {"STAND_IN_DENIED": "1"}, "", GPU_2_IS_LOST),
        (LOST | grant("0"), "-x CUDA_VISIBLE_DEVICES=2", GPU_2_IS_LOST),
        (LOST | {"SGE_HGR_gpu": "gpu2"}, "", GPU_2_IS_LOST),
    ],
)
def test_an_error_that_takes_a_gpu_from_the_job_is_refused(xrun, env, words, cause):
    result = xrun(*words.split(), *SHOW_GPU, env=env)
    assert (result.returncode, result.stdout) == (125, "") and cause in result.stderr


@pytest.mark.parametrize(
    ("query", "error", "name"),
    [
        ("UUID", 15, r"bus 0000:10:00\.0"),
        ("PciInfo_v3", 999, r"GPU-[-0-9a-f]{36}"),
        ("CpuAffinityWithinScope", 15, "GPU-.*, bus .*"),
        ("MigMode", 16, "GPU-.*, bus .*"),
        ("MaxMigDeviceCount", 999, "GPU-.*, bus .*"),
        ("MigDeviceHandleByIndex", 999, "GPU-.*, bus .*"),
    ],
)
def test_a_gpu_that_fails_in_a_later_query_is_named_as_far_as_it_is_known(xrun, query, error, name):
    env = {"STAND_IN_ERROR": str(error), "STAND_IN_FAILS_IN": "nvmlDeviceGet" + query}
    message = refusal(xrun(*SHOW_GPU, env=env | {"STAND_IN_MIG": "2"}))
    assert re.search(rf"GPU 0 \({name}\) has failed \(.*NVML error {error}\)", message)


@pytest.mark.parametrize(
    ("env", "words", "gpus"),
    [
        ({"STAND_IN_DENIED": "2"}, "", "0 1"),
        ({"STAND_IN_ERROR": "17 4"}, "", "0 1"),
        ({"STAND_IN_ERROR": "3", "STAND_IN_FAILS_IN": "nvmlDeviceGetUUID"}, "", "0 1"),
        (
            {"STAND_IN_ERROR": "999", "STAND_IN_FAILS_IN": "nvmlDeviceGetCpuAffinityWithinScope"},
            "",
            "0 1",
        ),
        (LOST, "--gpu-bind none", "none none"),
        (LOST | grant(""), "", "none none"),
        ({"STAND_IN_DRIVER": "18"}, "--gpu-bind none", "none none"),
        ({"STAND_IN_DRIVER": "18"}, "-x CUDA_VISIBLE_DEVICES=", "none none"),
        *(({"STAND_IN_DRIVER": code}, "", "none none") for code in ["4", "9", "17", "28"]),
    ],
)
def test_hidden_gpus_and_a_missing_driver_are_no_fault(xrun, env, words, gpus):
    result = xrun("-np", 2, *words.split(), *SHOW_GPU, env=env)
    assert (sorted_lines(result), result.stderr) == (gpus.split(), "")


@pytest.mark.parametrize(("code", "cause"), [("18", MISMATCH), ("999", "not work (Unknown Error")])
def test_a_broken_driver_is_named_and_does_not_stop_a_job_that_may_need_no_gpu(xrun, code, cause):
    result = xrun(*SHOW_GPU, env={"STAND_IN_DRIVER": code})
    assert output_of(result) == "none\n" and cause in only_message(result)


def test_nvidias_own_library_with_no_driver_is_no_fault(xrun, tmp_path):
    stub = conda_environment("nvml") / "lib/stubs/libnvidia-ml.so"
    (tmp_path / "libnvidia-ml.so.1").symlink_to(stub)
    assert output_of(xrun(*SHOW_GPU, env={"LD_LIBRARY_PATH": tmp_path})) == "none\n"


@pytest.mark.parametrize(
    ("env", "words", "cause"),
    [
        (LOST | grant("0,3"), "", GPU_2_IS_LOST),
        (LOST, "-x CUDA_VISIBLE_DEVICES=0,1", GPU_2_IS_LOST),
        (LOST | grant("0,1") | {"STAND_IN_DENIED": "2", "STAND_IN_GPUS": "5"}, "", GPU_2_IS_LOST),
        (grant("0,1") | {"STAND_IN_DRIVER": "18"}, "", MISMATCH),
        (grant("0,1") | {"STAND_IN_GPUS": "1"}, "", "granted 2 GPUs, but NVML lists only 1"),
    ],
)
def test_a_fault_outside_the_grant_is_only_remarked_on(xrun, env, words, cause):
    result = xrun("-np", 2, *words.split(), *SHOW_GPU, env=env)
    assert sorted_lines(result) == ["0", "1"] and cause in only_message(result)


def test_the_uuids_of_the_working_gpus_are_a_way_out(xrun):
    uuids = re.findall("GPU-[-0-9a-f]{36}", xrun("-np", 4, "--report-bindings", "true").stderr)
    assert GPU_2_IS_LOST in refusal(xrun(*SHOW_GPU, env=LOST | grant(uuids.pop(2))))
    result = xrun("-np", 3, *SHOW_GPU, env=LOST | grant(",".join(uuids)))
    assert sorted_lines(result) == ["0", "1", "2"]


def test_a_gpu_that_fails_during_the_job_is_named_before_a_restart(xrun):
    rank = ["sh", "-c", "echo ran; touch broken; exit 3"]
    result = xrun(
        "--max-restarts", 3, *rank, env=LOST | {"STAND_IN_BREAKS": xrun.directory / "broken"}
    )
    assert (result.returncode, result.stdout) == (125, "ran\n") and GPU_2_IS_LOST in result.stderr


def test_without_xrun_the_library_names_the_failed_gpu(xrun, meeting):
    meeting.serve(1)
    xrun.env |= LOST
    result = finish(meeting.join("embedded", "tour"))
    assert re.match(
        rf"status 2: xrun_rendezvous_open: \S+: {re.escape(GPU_2_IS_LOST)}", result.stdout
    )


SOUND = "NVML reports no failure, uncorrected ECC error or other process on "
SICK = {"STAND_IN_ECC": "0 0 0 3", "STAND_IN_BUSY": "0 0 2", "STAND_IN_MODE": "0 0 0 2"}


@pytest.mark.parametrize(
    ("env", "words", "expected"),
    [
        ({"STAND_IN_ECC": "0 0"}, "", {"ok": [SOUND + "4 GPUs"]}),
        (LOST, "", {"failure": [GPU_2_IS_LOST]}),
        (LOST, "--gpu-bind none", {"warning": [GPU_2_IS_LOST]}),
        (LOST | grant("0"), "", {"warning": [GPU_2_IS_LOST]}),
        ({"STAND_IN_DRIVER": "18"}, "", {"warning": [MISMATCH]}),
        ({"STAND_IN_DRIVER": "9"}, "", {}),
        (
            {"STAND_IN_ERROR": "16", "STAND_IN_FAILS_IN": "nvmlDeviceGetComputeMode"},
            "-np 4",
            {"failure": ["bus 0000:10:00.0) has failed (GPU requires reset"]},
        ),
        (
            SICK,
            "-np 4",
            {
                "warning": [
                    "bus 0000:40:00.0) has had 3 uncorrected ECC errors",
                    "GPU 2 is in use by 2 other processes",
                ],
                "failure": ["GPU 3 is in prohibited mode"],
            },
        ),
        (SICK | grant("0,1"), "-np 2", {"ok": [SOUND + "2 GPUs"]}),
        ({"STAND_IN_MODE": "0 0 0 2"}, "-np 3", {"warning": ["GPU 3 is in prohibited mode"]}),
        ({"STAND_IN_MODE": "3 3 3 3"}, "-np 4", {"ok": ["GPUs 0-3 are in exclusive mode"]}),
        ({"STAND_IN_MODE": "3 3 3 3"}, "-np 5", {"warning": ["GPUs 0-3 are in exclusive mode"]}),
    ],
)
def test_the_doctor_shows_the_health_of_the_jobs_gpus(xrun, build_dir, env, words, expected):
    env = env | cuda_stand_ins.environment(build_dir)
    found = findings(xrun, "gpus", *words.split(), env=env)
    assert found["can run"] == ("failure" not in expected)
    for status in ["warning", "failure"]:
        told = [message for message in found[status] if "CUDA finds" not in message]
        assert len(told) == len(expected.get(status, [])), found
    for status, parts in expected.items():
        assert all(any(part in message for message in found[status]) for part in parts), found
