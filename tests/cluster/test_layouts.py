"""Each rank's host and CPUs beside what the real launchers give, on a synthetic machine."""

import json
import re
import shlex

import pytest

from support.commands import only_message, output_of, sorted_lines
from support.lab import running_lab
from support.mpis import find_mpi

# Core N has the hardware threads 2N and 2N + 1.
MACHINE = {"HWLOC_SYNTHETIC": "pack:2 numa:2 l3:1 l2:2 l1:1 core:1 pu:2"}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        lstopo = find_mpi("openmpi5").prefix / "bin/lstopo-no-graphics"
        output_of(running.run("head", lstopo, "--of", "xml", "machine.xml", env=MACHINE))
        running.write(
            "ranks", "rank 0=node1 slot=1:0-1\nrank 1=+n1 slot=0:*\nrank 2=node1 slot=2,3\n"
        )
        yield running


def numbers_in(text):
    """From "0-2,5"."""
    ranges = [part.split("-") for part in text.split(",")]
    return [n for ends in ranges for n in range(int(ends[0]), int(ends[-1]) + 1)]


def xruns_map(lab, line, env=None):
    """Each rank's host and CPUs."""
    words = ["xrun", "--dry-run", "--json", *shlex.split(line), "true"]
    hosts = json.loads(output_of(lab.run("head", *words, env=MACHINE | (env or {}))))["hosts"]
    return {
        rank: (host["name"], numbers_in(cpus))
        for host in hosts
        for rank, cpus in zip(host["ranks"], host.get("cpus", []), strict=True)
    }


def xruns_cpus(lab, line, env=None):
    return {rank: cpus for rank, (_, cpus) in xruns_map(lab, line, env).items()}


@pytest.mark.parametrize(
    "line",
    [
        "--map-by ppr:2:socket",
        "--map-by ppr:1:numa:pe=2",
        "-np 10 --map-by ppr:1:core",
        "-np 6 --map-by ppr:1:l3cache --bind-to core",
        "-np 8 --map-by ppr:2:socket --rank-by node",
        "-npersocket 1",
        "-np 6 --map-by socket:span --bind-to core",
        "-np 10 --map-by socket --rank-by fill --bind-to core",
        "-np 10 --map-by socket --rank-by span --bind-to core",
        "-np 6 --map-by node --rank-by slot --bind-to core",
        "-np 4 --map-by hwthread",
        "-np 6 --map-by slot:PE=2",
        "-np 3 --map-by pe-list=5,1,2:ordered",
        "--rankfile ranks",
    ],
)
def test_the_map_is_open_mpi_5s(lab, line):
    line = "-H node1:8,node2:8 " + line
    flags = "--runtime-options donotlaunch --prtemca hwloc_use_topo_file machine.xml --display map"
    argv = [find_mpi("openmpi5").mpirun, *flags.split(), *line.split(), "true"]
    theirs = {}
    for part in output_of(lab.run("head", *argv, env=MACHINE)).split("Data for node: ")[1:]:
        for rank, unit, text in re.findall(r"rank: (\d+) Bound: .*\[(core|hwt):L([\d,-]+)\]", part):
            width = 2 if unit == "core" else 1
            cpus = [width * n + thread for n in numbers_in(text) for thread in range(width)]
            theirs[int(rank)] = (part.split()[0], cpus)
    assert xruns_map(lab, line) == theirs


@pytest.mark.parametrize(
    "line",
    [
        "-np 6 --map-by numa --bind-to core",
        "-np 4 --map-by socket:pe=2",
        "-np 4 --map-by ppr:2:socket --rank-by socket --bind-to core",
        "-np 4 --map-by slot:pe=3 --use-hwthread-cpus",
        "-np 4 --map-by socket --bind-to hwthread",
    ],
)
def test_the_map_is_open_mpi_4s(lab, line):
    flags = "-H localhost:8 --display-map --do-not-launch"
    argv = [find_mpi("openmpi4").mpirun, *flags.split(), *line.split(), "true"]
    # It prints the map, and then takes not launching for an error.
    result = lab.run("head", *argv, env=MACHINE | {"HWLOC_THISSYSTEM": "1"})
    theirs = {
        int(rank): [cpu for cpu, mark in enumerate(re.findall("[B.]", marks)) if mark == "B"]
        for rank, marks in re.findall(r"rank: (\d+) Bound: .*:(\[.*)", result.stdout)
    }
    assert xruns_cpus(lab, line) == theirs


@pytest.mark.parametrize(
    "line",
    [
        "-n 5 -bind-to core:2",
        "-n 5 -bind-to hwthread:2",
        "-n 2 -bind-to numa:2",
        "-n 5 -bind-to rr",
        "-n 3 -bind-to user:0+2,1+4,3",
        "-n 5 -bind-to hwthread -map-by core",
        "-n 5 -bind-to core -map-by core:2",
        "-n 5 -bind-to socket -map-by core",
    ],
)
def test_the_map_is_hydras(lab, line):
    env = MACHINE | {"HYDRA_TOPO_DEBUG": "1"}
    output = output_of(lab.run("head", find_mpi("mpich5").mpirun, *line.split(), "true", env=env))
    theirs = {
        int(rank): [cpu for cpu, mark in enumerate(marks) if mark == "1"]
        for rank, marks in re.findall(r"process (\d+) binding: (\d+)", output)
    }
    assert xruns_cpus(lab, line) == theirs


@pytest.mark.parametrize(
    ("line", "env"),
    [
        ("-n 4", {"I_MPI_PIN_DOMAIN": "core"}),
        ("-n 4", {"I_MPI_PIN_DOMAIN": "socket"}),
        ("-n 2", {"I_MPI_PIN_DOMAIN": "auto"}),
        ("-n 3", {"I_MPI_PIN_DOMAIN": "omp", "OMP_NUM_THREADS": "4"}),
        ("-n 4", {"I_MPI_PIN_DOMAIN": "2", "I_MPI_PIN_ORDER": "scatter"}),
        ("-n 4 -genv I_MPI_PIN_ORDER compact", {"I_MPI_PIN_DOMAIN": "core"}),
        ("-n 2", {"I_MPI_PIN_PROCESSOR_LIST": "9,3"}),
        ("-n 2 -cpu-bind list:0-1:4", {}),
    ],
)
def test_the_map_is_intels(lab, line, env):
    mpiexec = find_mpi("intelmpi").prefix / "bin/mpiexec.hydra"
    argv = [mpiexec, *line.split(), "sh", "-c", "echo $PMI_RANK $I_MPI_PIN_INFO"]
    lines = sorted_lines(lab.run("head", *argv, env=MACHINE | env))
    theirs = {int(rank): sorted(numbers_in(cpus)) for rank, cpus in map(str.split, lines)}
    assert xruns_cpus(lab, line, env) == theirs


@pytest.fixture(scope="module")
def unequal_nodes(lab):
    """Flags with which node1's agent finds two sockets, and node2's one."""
    script = """#!/bin/sh
        export HWLOC_SYNTHETIC="pack:2 core:1 pu:1"
        [ "$(hostname)" = node1 ] || HWLOC_SYNTHETIC="pack:1 core:2 pu:1"
        exec taskset -c 0,1 ~/xrun/bin/xrun-agent "$@"
        """
    return ["--agent-path", lab.write("agent", script, 0o755)]


@pytest.mark.parametrize(
    ("line", "places"),
    [
        ("-H node1,node2 --map-by ppr:1:socket", ["node1 0", "node1 1", "node2 0-1"]),
        ("-H node1,node2 -np 4 -npersocket 2", ["node1 0", "node1 0", "node1 1", "node1 1"]),
        ("--rankfile two_ranks", ["node2 1", "node1 1"]),
    ],
)
def test_real_ranks_follow_what_each_node_has(lab, unequal_nodes, line, places):
    lab.write("two_ranks", "rank 1=node1 slot=1:0\nrank 0=node2 slot=0:1\n")
    show = "echo $XRUN_RANK $(hostname) $(awk '/Cpus_allowed_list/ {print $2}' /proc/self/status)"
    result = lab.run("head", "xrun", *unequal_nodes, *line.split(), "sh", "-c", show)
    assert sorted_lines(result) == [f"{rank} {place}" for rank, place in enumerate(places)]
    assert result.stderr == ""


def test_more_ranks_than_the_nodes_have_sockets_start_nothing(lab, unequal_nodes):
    flags = [*unequal_nodes, "-H", "node1,node2", "-np", 4, "-npersocket", 1]
    result = lab.run("head", "xrun", *flags, "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert "ppr:1:socket on 2 hosts from -H makes only 3" in only_message(result)


def test_a_host_that_cannot_be_asked_is_named(lab):
    result = lab.run("head", "xrun", "-H", "node1,nobody@node2", "-npersocket", 1, "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "node2" in result.stderr and "no rank was started" in result.stderr


@pytest.mark.parametrize("slots", [1, 2])
def test_a_host_that_gets_no_rank_is_not_asked(lab, unequal_nodes, slots):
    hosts = f"node1:{slots},node2:{slots},nobody@head:8"
    flags = [*unequal_nodes, "-H", hosts, "-np", 2, "--map-by", "slot:PE=2"]
    assert sorted_lines(lab.run("head", "xrun", *flags, "hostname")) == ["node1", "node2"]


def test_a_missing_interface_is_traced_to_its_variable(lab):
    argv = ["head", "xrun", "-H", "node1,node2", "true"]
    output_of(lab.run(*argv, env={"HYDRA_IFACE": "own0"}))
    add = "ip link add own0 type veth peer name own1; ip addr add 10.1.1.1/24 dev own0"
    add += "; ip link set own0 up; ip link set own1 up"
    with lab.changed("head", add, "ip link del own0"):
        result = lab.run(*argv, env={"HYDRA_IFACE": "own0"})
    assert result.returncode == 125 and "HYDRA_IFACE='own0' (as --nic)" in result.stderr


def test_excluded_variables_do_not_reach_other_hosts(lab):
    argv = ["xrun", "-H", "node1", "-genvexcl", "A,C", "sh", "-c", "echo ${A--} $B"]
    assert output_of(lab.run("head", *argv, env={"A": "1", "B": "2"})) == "- 2\n"
