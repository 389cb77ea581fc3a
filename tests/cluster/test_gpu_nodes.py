"""GPU collectives across nodes: the stand-ins, and the real NCCL as far as it needs no GPU."""

import pytest

from support import cuda_stand_ins
from support.commands import output_of, sorted_lines
from support.gpu_jobs import DEFERRED, STAGED, assert_all_fail, assert_done, notices, on_rank_1
from support.lab import PREFIX, running_lab
from support.misbehaviour import MISMATCH, PEER_LEFT
from support.skips import skip_optional

STAND_INS = {"LD_LIBRARY_PATH": f"{PREFIX}/bin/stand_in:{PREFIX}/bin/stand_in/nccl"}

# The id holds the listener's sockaddr after 8 bytes of magic.
WHERE_NCCL_LISTENS = """
import ctypes, socket, subprocess, sys
unique_id = ctypes.create_string_buffer(128)
assert ctypes.CDLL(sys.argv[1]).ncclGetUniqueId(unique_id) == 0
port, address = int.from_bytes(unique_id[10:12], "big"), socket.inet_ntoa(unique_id[12:16])
assert f" {address}:{port} " in subprocess.check_output(["ss", "-Hltn"], text=True)
print(address)
"""


@pytest.fixture(scope="module")
def lab(build_dir):
    cuda_stand_ins.environment(build_dir)
    with running_lab(build_dir, "-n", "2", "--slurm") as running:
        yield running


def job(lab, *words, hosts="node1:2,node2:2", gpus="0,1", **settings):
    grant = ["-x", f"CUDA_VISIBLE_DEVICES={gpus}"]
    return lab.run("head", "xrun", "-H", hosts, *grant, *words, env=STAND_INS | settings)


@pytest.mark.parametrize(
    ("size", "settings"),
    [("small", {"XRUN_OPT_REQUIRE_ROUTE": "nccl"}), ("large", STAGED)],
    ids=["nccl", "staged"],
)
def test_collectives_are_right_despite_the_decoy(lab, size, settings):
    result = job(lab, "check_gpu_collectives", size, hosts="node1:2,node2", **settings)
    assert output_of(result) == "correct on 3 ranks, 2 nodes\n"


@pytest.mark.parametrize(
    ("step", "route", "parts"),
    [("further", "staged", 5), ("messages", "nccl", 4), ("parts", "nccl", 3)],
)
def test_further_calls_are_right(lab, step, route, parts):
    words = ["gpu-check-rank", step, route, 1]
    result = job(lab, *words, hosts="node1:2,node2", XRUN_OPT_REQUIRE_ROUTE=route)
    assert output_of(result).count("right: ") == parts


def test_the_users_interface_is_obeyed_and_a_bad_one_does_not_hang(lab):
    result = job(lab, "--init-timeout", 5, "gpu_scenarios", "sum", NCCL_SOCKET_IFNAME="docker0")
    assert_all_fail(result, 4, "status ", "NCCL")


def test_one_nodes_shared_gpu_puts_all_on_the_staged_route(lab):
    result = job(lab, "gpu_scenarios", "report", hosts="node1,node2:2", gpus="0")
    assert_done(result, 3)
    assert "ranks 1-2 on node2 share the GPU" in notices(result)[-1]
    assert "info 2 route 2 access 4 " in result.stdout


def test_nodes_may_differ_in_driver_and_in_settings_of_their_own(lab):
    words = on_rank_1("STAND_IN_DRIVER_VERSION=12040 NCCL_P2P_DISABLE=1")
    result = job(lab, *words, hosts="node1,node2")
    assert_done(result, 2)
    (notice,) = notices(result)
    assert "nodes differ in the driver's CUDA version" in notice and "12.4 for rank 1 on" in notice


def test_a_deferred_check_finds_a_mismatch(lab):
    result = job(lab, "gpu_scenarios", "other-count", **DEFERRED)
    assert_all_fail(result, 4, MISMATCH, "999 x f32")


def test_a_nodes_only_rank_leaves_while_work_is_queued(lab):
    words = ["gpu_scenarios", "leave-amid-work"]
    result = job(lab, *words, hosts="node1,node2", STAND_IN_NCCL_FAULT="hang")
    assert_all_fail(result, 1, PEER_LEFT, "rank 1 on node2 left")


def test_under_srun_ranks_find_their_gpus_and_the_interface(lab):
    srun = ["srun", "--mpi=pmix", "-N2", "-n4", "--ntasks-per-node=2"]
    env = STAND_INS | {"XRUN_OPT_REQUIRE_ROUTE": "nccl"}
    whole = lab.run("head", *srun, "--gpus-per-node=2", "gpu_scenarios", "sum", env=env)
    assert_done(whole, 4)
    assert notices(whole) == []
    bound = lab.run("head", *srun, "--gpus-per-task=1", "gpu_scenarios", "sum", env=env)
    assert_done(bound, 4)
    (notice,) = notices(bound)
    assert "cannot see the GPUs" in notice and "instead of --gpus-per-task" in notice


def test_the_real_nccl_listens_on_the_proved_interface(lab, build_dir):
    nccl = (build_dir / "tests/programs/bin/real_gpu_libraries").read_text().splitlines()[1]
    if nccl.endswith("NOTFOUND"):
        skip_optional("CMake found no real NCCL")
    # NCCL avoids docker0 by itself, but prefers any ib*. These lead nowhere.
    for node in ("node1", "node2"):
        lab.admin(node, "ip link add ib0 up type bridge; ip address add 172.18.0.1/16 dev ib0")
    ask = ["/usr/bin/python3", lab.write("listens.py", WHERE_NCCL_LISTENS), nccl]
    assert output_of(lab.run("node1", *ask)) == "172.18.0.1\n"
    result = lab.run("head", "xrun", "-H", "node1,node2", *ask)
    assert sorted_lines(result) == ["10.77.0.1", "10.77.0.2"]
