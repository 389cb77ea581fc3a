"""Real jobs on two real CPUs, which hwloc is told are two sockets, with the stand-in for NVML."""

import json
import os
import re

import pytest

from support import commands
from support.commands import SOURCE_DIR, only_message, output_of, sorted_lines
from support.mpis import conda_environment

CPUS = "$(awk '/Cpus_allowed_list/ {print $2}' /proc/self/status)"
BUS_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@pytest.fixture
def job(xrun):
    """Runs xrun where GPUs 0 and 3 are next to CPU 1, and GPUs 1 and 2 next to CPU 0."""
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("this takes CPUs 0 and 1")
    machine = {
        "LD_LIBRARY_PATH": xrun.stand_ins,
        "HWLOC_SYNTHETIC": "pack:2 numa:1 core:1 pu:1",
        "STAND_IN_NEAR_CPU": "1 0 0 1",
    }

    def run(words, env=None, show=CPUS, cpus="0,1"):
        argv = ["taskset", "-c", cpus, xrun.program, *words.split()]
        argv += ["sh", "-c", f"echo $XRUN_RANK {show}"]
        return commands.run(argv, env=xrun.env | machine | (env or {}))

    return run


def by_rank(result):
    return [line.partition(" ")[2] for line in sorted_lines(result)]


@pytest.mark.parametrize(
    ("words", "env", "cpus"),
    [
        ("-np 2", {}, "1 0"),
        ("-np 2", {"STAND_IN_REVERSED": "1", "STAND_IN_NEAR_CPU": "1 0 1 0"}, "1 0"),
        ("-np 2", {"STAND_IN_DENIED": "2"}, "0 1"),
        ("-np 2 --gpu-bind isolate", {}, "1 0"),
        ("-np 2", {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, "1 0"),
        ("-np 2", {"CUDA_VISIBLE_DEVICES": "2,3"} | BUS_ORDER, "0 1"),
        ("-np 2", {"SGE_HGR_gpu": "gpu2 gpu3"}, "0 1"),
        ("-np 3", {}, "1 0-1 0-1"),
        ("-np 2 --gpus-per-rank 2", {"STAND_IN_NEAR_CPU": "1 1 0 1"}, "1 0-1"),
        ("-np 2 --gpus-per-rank 2", {"STAND_IN_NEAR_CPU": "1 1 0 0"}, "1 0"),
        ("-np 2 --bind-to core", {}, "1 0"),
        ("-np 2 --bind-to socket", {}, "1 0"),
        ("-np 2 --bind-to numa", {}, "1 0"),
        ("-np 2 --bind-to none", {}, "0-1 0-1"),
        ("-np 2 --map-by slot:PE=1", {}, "1 0"),
        ("-np 1 --map-by slot:PE=2", {}, "0-1"),
        ("-np 3 --map-by socket", {}, "0 1 0"),
        ("--map-by ppr:2:socket", {}, "0 0 1 1"),
        ("-npersocket 2 --rank-by socket", {}, "0 1 0 1"),
        ("-np 2 --map-by numa", {}, "0 1"),
        ("-np 2 --bind-to l3cache", {}, "1 0"),
        ("--use-hwthread-cpus --bind-to hwthread", {}, "1 0"),
        ("-np 2 --cpu-list 1", {}, "1 1"),
        ("-np 2 --cpu-list 0,1 --bind-to cpu-list:ordered", {}, "0 1"),
        ("-np 2 --map-by node:PE=2 --bind-to core:overload-allowed", {}, "0-1 0-1"),
        ("-n 2 --cpu-bind depth --depth 1", {}, "0 1"),
        ("-n 3 --cpu-bind list:1:0-1", {}, "1 0-1 1"),
        ("-n 2", {"I_MPI_PIN": "off"}, "0-1 0-1"),
        ("-n 2", {"I_MPI_PIN_PROCESSOR_LIST": "0-23"}, "0 1"),
        ("-n 2", {"I_MPI_PIN_PROCESSOR_LIST": "1,0,8-23"}, "1 0"),
        ("-n 1 --gpu-bind none", {"I_MPI_PIN_CELL": "core"}, "0-1"),
        ("-n 1", {"OMPI_MCA_rmaps_base_mapping_policy": "slot:PE=2"}, "0-1"),
        ("-np 2 --gpu-bind none", {}, "0-1 0-1"),
        ("-np 2", {"HWLOC_SYNTHETIC": "pack:2 core:1 pu:1"}, "0-1 0-1"),
        ("-np 2", {"HWLOC_SYNTHETIC": "[numa] pack:2 [numa] core:1 pu:1"}, "1 0"),
    ],
)
def test_ranks_run_near_their_gpus(job, words, env, cpus):
    result = job(words, env)
    assert by_rank(result) == cpus.split()
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-np 3 -npersocket 1", "ppr:1:socket has room for only 2 of the 3 ranks"),
        ("--cpu-list 1-2", "core 2: the job has only 2 cores"),
        ("--cpu-bind list:7", "CPU 7: the job has only CPUs 0-1"),
        ("--cpu-list 2:0", "socket 2: the job has only 2 sockets"),
    ],
)
def test_cpus_that_the_node_lacks_are_refused_and_a_dry_run_says_so(job, words, cause):
    result = job(words)
    assert (result.returncode, result.stdout) == (2, "") and cause in only_message(result)
    assert re.search(f"would be refused: .*{cause}", output_of(job("--dry-run " + words)))


# As on real machines, the two threads of a core have numbers that lie far apart.
SIBLINGS_APART = {"HWLOC_SYNTHETIC": "pack:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)"}


@pytest.mark.parametrize(
    ("words", "cpus"),
    [
        ("-n 2 --depth 2", "0-1 2-3"),
        ("-n 2 --cpu-bind core -d 2", "0-1,4-5 2-3,6-7"),
        ("-n 2 --cpu-bind socket -d 2", "0-1,4-5 2-3,6-7"),
        ("-n 2 --cpu-bind verbose,mask:0x11,c", "0,4 2-3"),
        ("-n 2 --map-by slot:PE=2:HWTCPUS", "0,4 1,5"),
        ("-n 2 --cpu-list 1-2 --use-hwthread-cpus --bind-to hwthread", "4 1"),
        ("-n 2 -binding domain=[3,c0]", "0-1 6-7"),
        ("-n 2 -binding map=5,1", "5 1"),
    ],
)
def test_a_dry_run_maps_a_described_machine(xrun, words, cpus):
    result = xrun("--dry-run", "--json", "-H", "far", *words.split(), env=SIBLINGS_APART)
    assert json.loads(output_of(result))["hosts"][0]["cpus"] == cpus.split()


def test_a_rank_file_may_mark_sockets_and_cores_with_letters(xrun, tmp_path):
    (tmp_path / "f").write_text("rank 0=far slot=S0:C0-1\nrank 1=far slot=s1:c1\n")
    result = xrun("--dry-run", "--json", "--rankfile", "f", env=SIBLINGS_APART)
    assert json.loads(output_of(result))["hosts"][0]["cpus"] == ["0-1,4-5", "3,7"]


def test_a_dry_run_shows_only_the_cpus_that_it_can_know(xrun):
    def hosts(*words):
        return json.loads(output_of(xrun("--dry-run", "--json", "-H", "localhost,far", *words)))[
            "hosts"
        ]

    first_core = output_of(xrun("--bind-to", "core", "sh", "-c", f"echo {CPUS}")).strip()
    assert [host.get("cpus") for host in hosts("--bind-to", "core")] == [[first_core], None]
    assert hosts("--cpu-bind", "list:8-9")[1]["cpus"] == ["8-9"]
    assert [host.get("cpus") for host in hosts()] == [None, None]
    rows = output_of(xrun("--dry-run", "-H", "far:2", "--cpu-bind", "list:8-9:3")).splitlines()[-3:]
    assert [row.split() for row in rows] == [
        ["host", "rank", "CPUs"],
        ["far", "0", "8-9"],
        ["far", "1", "3"],
    ]


@pytest.mark.parametrize(
    ("env", "order"),
    [
        ({"CUDA_VISIBLE_DEVICES": "2,3"}, ""),
        ({"STAND_IN_MODEL": "1 2 2 2"}, ""),
        ({"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}, " FASTEST_FIRST"),
    ],
)
def test_where_cudas_order_is_unknown_nothing_is_guessed_or_changed(job, env, order):
    result = job("-v", env, show=f"{CPUS} $CUDA_DEVICE_ORDER")
    assert by_rank(result) == ["0-1" + order]
    assert re.search(r"rank 0 has .*not identified.*CUDA_DEVICE_ORDER=PCI_BUS_ID", result.stderr)


def test_the_reported_uuid_names_the_same_gpu_whatever_the_order(job):
    pattern = r"rank 1 has CPUs 0, GPU 1 \((GPU-[-0-9a-f]{36}), bus 0000:20:00\.0\)"
    uuid = re.search(pattern, job("-np 2 --report-bindings").stderr)[1]
    assert by_rank(job("", {"CUDA_VISIBLE_DEVICES": uuid, "STAND_IN_MODEL": "1 2"})) == ["0"]


def test_an_index_after_a_failed_gpu_is_not_guessed(job):
    env = {"STAND_IN_ERROR": "0 15", "CUDA_VISIBLE_DEVICES": "0,2"} | BUS_ORDER
    assert by_rank(job("-np 2", env)) == ["1", "0-1"]


def test_a_rank_stays_on_the_jobs_cpus_when_its_gpu_is_near_others(job):
    result = job("-v", cpus="0")
    assert by_rank(result) == ["0"]
    assert "rank 0 has CPUs 0 (not bound: the job has none near the GPU)" in result.stderr


def test_each_rank_sees_one_mig_instance(job):
    env = {"STAND_IN_GPUS": "2", "STAND_IN_MIG": "2 1"}
    views = [view.split() for view in by_rank(job("-np 3", env, f"$CUDA_VISIBLE_DEVICES {CPUS}"))]
    assert all(re.fullmatch("MIG-[-0-9a-f]{36}", uuid) for uuid, _ in views)
    assert len({uuid for uuid, _ in views}) == 3
    assert [cpus for _, cpus in views] == ["0-1", "0-1", "0"]
    assert "only one" in only_message(job("--gpus-per-rank 2", env))


def test_a_job_with_no_gpu_does_not_read_the_topology(xrun, tmp_path):
    os.mkfifo(tmp_path / "stuck")  # hwloc's open() of it would never return
    result = xrun("-v", "-np", 2, "true", env={"HWLOC_XMLFILE": "stuck"})
    assert result.returncode == 0
    assert re.search(r"ranks 0-1 have CPUs \S+ \(not bound\), no GPU", result.stderr)


def test_what_we_declare_of_nvml_is_what_nvidia_does(tmp_path):
    nvidia = conda_environment("nvml")
    ours = SOURCE_DIR / "common/gpu/nvml_api.h"
    functions = re.findall(r"^(?:nvmlReturn_t|const char\*) (\w+)", ours.read_text(), re.MULTILINE)
    constants = re.findall(r"(NVML_\w+) = ", ours.read_text())
    offsets = [f"offsetof(nvmlPciInfo_t, {f})" for f in ["domain", "bus", "device", "pciDeviceId"]]
    offsets += [f"offsetof(nvmlProcessInfo_t, {f})" for f in ["pid", "usedGpuMemory"]]
    offsets += ["offsetof(nvmlUtilization_t, gpu)", "offsetof(nvmlMemory_t, used)"]
    sizes = [f"sizeof({name})" for name in set(re.findall(r"(nvml\w+_t);", ours.read_text()))]
    facts = [*constants, *offsets, *sizes]
    (tmp_path / "facts.c").write_text(
        "#include <stddef.h>\n#include <stdio.h>\n#include NVML_HEADER\nint main(void) {"
        + "".join(f'printf("%d\\n", (int){fact});' for fact in facts)
        + "}"
    )
    answers = []
    for header in [ours, next(nvidia.glob("targets/*/include/nvml.h"))]:
        # The stand-in defines every function, so a prototype that differs does not compile.
        sources = [tmp_path / "facts.c", SOURCE_DIR / "tests/programs/nvml_stand_in.c"]
        output_of(commands.run(["cc", f'-DNVML_HEADER="{header}"', *sources], cwd=tmp_path))
        answers.append(output_of(commands.run([tmp_path / "a.out"])).split())
    assert answers[0] == answers[1]
    symbols = output_of(commands.run(["nm", "-D", nvidia / "lib/stubs/libnvidia-ml.so"])).split()
    assert functions and set(functions) <= set(symbols)
