"""What ranks are shown of AMD's and Intel's GPUs. No runtime of theirs takes part."""

import pytest

from support.commands import sorted_lines

NAMES = {
    "CUDA": "CUDA_VISIBLE_DEVICES",
    "HIP": "HIP_VISIBLE_DEVICES",
    "ROCR": "ROCR_VISIBLE_DEVICES",
    "ZE": "ZE_AFFINITY_MASK",
    "CL": "GPU_DEVICE_ORDINAL",
}
VIEW = " ".join(f"${{{name}+{short}=${name}}}" for short, name in NAMES.items())


def second_ranks_view(xrun, lists, *options, **env):
    env |= {NAMES[short]: value for short, value in (each.split("=") for each in lists.split())}
    result = xrun("-np", 2, *options, "sh", "-c", f"echo $XRUN_RANK $XRUN_GPU {VIEW}", env=env)
    return sorted_lines(result)[1].removeprefix("1 ")


@pytest.mark.parametrize(
    ("lists", "isolated"),
    [
        ("ROCR=2,3", "ROCR=3"),
        ("HIP=2,3", "HIP=3"),
        ("ZE=2,3", "ZE=3"),
        ("CL=2,3", "CL=3"),
        ("HIP=2,0 ROCR=4,5,6", "HIP=0 ROCR=4,5,6"),
        ("ROCR=0,1 CL=0,1", "ROCR=1"),
        ("CUDA=0,1 HIP=0,1", "CUDA=1 HIP=1"),
        ("CUDA=0,1 ROCR=0,1 ZE=0,1 CL=0,1", "CUDA=1 ROCR=0,1 ZE=1 CL=1"),
    ],
)
def test_a_rank_gets_its_gpu_in_the_list_that_its_runtime_reads(xrun, lists, isolated):
    assert second_ranks_view(xrun, lists) == f"1 {lists}"
    assert second_ranks_view(xrun, lists, "--gpu-bind", "isolate") == f"0 {isolated}"


def test_a_mask_of_tiles_is_left_alone(xrun):
    assert second_ranks_view(xrun, "ZE=0.0,0.1", "--gpu-bind", "isolate") == "ZE=0.0,0.1"


def test_gpus_that_the_stand_in_nvml_lists_come_first(xrun):
    view = second_ranks_view(xrun, "ZE=3", "--gpu-bind", "isolate", LD_LIBRARY_PATH=xrun.stand_ins)
    assert view == "0 CUDA=1 ZE=3"


def test_the_doctor_expects_no_cuda_on_them(xrun):
    result = xrun("-np", 2, "--doctor", env={"ROCR_VISIBLE_DEVICES": "2,3"})
    assert "The job can run" in result.stdout and "CUDA finds" not in result.stdout
