"""Averages of floats through NCCL: a sum, and then libxrun's own kernels."""

import pytest

from support import commands, cuda_stand_ins
from support.commands import output_of
from support.gpu_jobs import TRACE, assert_done, notices, ranks_that

NCCL = {"XRUN_OPT_REQUIRE_ROUTE": "nccl"}
PIECES = {"XRUN_OPT_SEGMENT_BYTES": "1100"}


@pytest.mark.parametrize(
    ("ranks", "mode", "settings"),
    [
        (3, "direct", {}),
        (5, "direct", PIECES | {"GPU_STREAM": "null", "STAND_IN_GPUS": "5"}),
        (3, "graph", PIECES),
        (3, "graph", {"GPU_STREAM": "per-thread"}),
        (3, "two-streams", {}),
    ],
    ids=["whole", "in-pieces", "graph", "per-thread-graph", "two-streams"],
)
def test_they_equal_the_hosts(job, ranks, mode, settings):
    result = job(ranks, "check_gpu_averages", mode, **NCCL, **settings)
    assert_done(result, ranks)
    assert notices(result) == []


def test_they_can_use_nvlink_sharp(job):
    result = job(2, "gpu_scenarios", "average", **TRACE)
    assert_done(result, 2)
    assert ranks_that("connect nvls", result) == [0, 1]


def test_if_one_rank_cannot_load_the_kernels_all_use_nccls_average(job):
    script = "[ $XRUN_RANK = 0 ] || export CUDA_DISABLE_PTX_JIT=1; exec gpu_scenarios average"
    result = job(2, "sh", "-c", script, **TRACE)
    assert_done(result, 2)
    assert ranks_that("connect ring", result) == [0, 1]
    (notice,) = notices(result)
    assert "averages are left to NCCL" in notice
    assert "rank 1 on " in notice and "JIT_COMPILATION_DISABLED" in notice


def test_nvidias_assembler_takes_the_kernels_for_its_oldest_and_newest_gpu(build_dir, tmp_path):
    cuda_stand_ins.environment(build_dir)
    programs = build_dir / "tests/programs/bin"
    nvcc = (programs / "real_gpu_libraries").read_text().splitlines()[2]
    if nvcc.endswith("NOTFOUND"):
        pytest.skip("CMake found no nvcc")
    source = tmp_path / "kernels.ptx"
    source.write_text(output_of(commands.run([programs / "check_gpu_abi", "ptx"])))
    gpus = output_of(commands.run([nvcc, "--list-gpu-code"])).split()
    for gpu in gpus[0], gpus[-1]:
        code = tmp_path / gpu
        output_of(commands.run([nvcc, "-cubin", f"-arch={gpu}", source, "-o", code]))
        assert b"narrow_to_f16" in code.read_bytes()
