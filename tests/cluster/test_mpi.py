"""Unmodified MPI programs on two nodes, over ssh."""

import contextlib
import os
import re
import signal
import subprocess

import pytest

from support import commands
from support.commands import SOURCE_DIR, finish, output_of, sorted_lines, wait_until
from support.lab import running_lab
from support.mpis import ALL_NAMES, MPICH_RELATIVES, NAMES, find_mpi, mpi_program, sums

HOSTS = ["-H", "node1:2,node2:2"]
PMIX_AND_PMI1 = ["openmpi4", "mpich5"]
CONTAINER = "bwrap --dev-bind / / --tmpfs /tmp --tmpfs /dev/shm --unshare-pid --proc /proc"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def xrun(lab, *words, **options):
    return lab.run("node1", "xrun", *HOSTS, *words, **options)


def deeds(lab, mpi):
    return mpi_program(lab, mpi, "mpi_deeds")


def files_on(lab, node):
    return output_of(lab.run(node, "find", "/dev/shm", "/tmp", "-mindepth", 1)).split()


def assert_nothing_left(lab):
    for node in ["node1", "node2"]:
        wait_until(lambda node=node: lab.processes_of_alice(node) == [])
        assert files_on(lab, node) == []


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_two_programs_in_turn_each_form_one_world(lab, mpi):
    program = mpi_program(lab, mpi)
    result = xrun(lab, "sh", "-c", f"{program}; {program}")
    assert sorted_lines(result) == sorted(2 * sums(4))
    assert result.stderr == ""
    assert_nothing_left(lab)


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_programs_joined_by_a_colon_know_their_numbers_and_neighbours(lab, mpi):
    program = [deeds(lab, mpi), "describe"]
    result = xrun(lab, "--map-by", "node", "-np", 1, *program, ":", "-np", 2, *program)
    assert sorted_lines(result) == ["0 0 2 3", "1 1 1 3", "2 1 2 3"]


@pytest.mark.parametrize("mpi", ["mpich5", *MPICH_RELATIVES])
def test_ranks_dealt_round_the_nodes_know_their_neighbours(lab, mpi):
    result = xrun(lab, "--map-by", "node", deeds(lab, mpi), "describe")
    assert sorted_lines(result) == [f"{rank} 0 2 6" for rank in range(4)]


def test_intel_mpi_compares_host_names_when_the_map_is_too_long(lab):
    show = '[ $XRUN_RANK != 0 ] || echo "I_MPI_NODEMAP_ALGORITHM=$I_MPI_NODEMAP_ALGORITHM"'
    large = ["xrun", "-H", "node1:130,node2:130", "--map-by", "node", "sh", "-c", show]
    setting = output_of(lab.run("node1", *large)).strip()
    assert setting.endswith("=pmi_alltoall")
    result = xrun(lab, "-x", setting, "--map-by", "node", deeds(lab, "intelmpi"), "describe")
    assert sorted_lines(result) == [f"{rank} 0 2 6" for rank in range(4)]


@pytest.mark.parametrize("mpi", ["openmpi4", "openmpi5"])
@pytest.mark.parametrize(
    ("machine", "groups"),
    [
        ("pack:1 numa:1 l3:2 core:1 pu:1", ["3 3 2 2", "3 3 2 2", "3 3 1 1", "1 1 1 1"]),
        ("pack:2 numa:1 l3:1 core:1 pu:1", ["2 2 2 2", "2 2 2 2", "1 1 1 1", "1 1 1 1"]),
    ],
    ids=["one socket", "two sockets"],
)
def test_bound_open_mpi_ranks_know_what_they_share(lab, mpi, machine, groups):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("this takes CPUs 0 and 1")
    program = mpi_program(lab, mpi, "mpi_neighbours")
    job = ["xrun", "-H", "node1:3,node2:1", "--bind-to", "core", program]
    result = lab.run("node1", "taskset", "-c", "0,1", *job, env={"HWLOC_SYNTHETIC": machine})
    assert sorted_lines(result) == [f"{rank}: {sizes}" for rank, sizes in enumerate(groups)]


# What sites' modules set for srun, and what mpirun_rsh and an older Hydra give their ranks.
OTHER_SET_UPS = {
    "I_MPI_PMI": "pmi2",
    "I_MPI_PMI2": "yes",
    "I_MPI_PMI_LIBRARY": "/usr/lib64/libpmi2.so",
    "I_MPI_PMI_VALUE_LENGTH_MAX": 512,
    "I_MPI_NODEMAP_ALGORITHM": "slurm",
    "I_MPI_HYDRA_BOOTSTRAP": "slurm",
    "I_MPI_HYDRA_IFACE": "ib0",
    "MPIR_CVAR_PMI_VERSION": "x",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME": "node1",
    "MVP_PMI_VERSION": 2,
    "MVP_COMM_WORLD_LOCAL_RANK": 5,
    "MV2_COMM_WORLD_SIZE": 9,
    "OMPI_MCA_ess": "slurm",
    "OMPI_MCA_pmix": "s2",
    "PMIX_MCA_gds": "ds21",
    "PMIX_MCA_psec": "munge",
    "PMIX_MCA_ptl": "usock",
    "SLURM_MPI_TYPE": "pmix",
}


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_a_set_up_for_other_launchers_does_no_harm(lab, mpi):
    result = xrun(lab, mpi_program(lab, mpi), env=OTHER_SET_UPS)
    assert sorted_lines(result) == sums(4)
    assert result.stderr == ""


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_xrun_may_itself_be_started_by_each_mpis_launcher(lab, mpi):
    outer = find_mpi(mpi)
    launcher = outer.prefix / "bin/mpiexec" if mpi == "intelmpi" else outer.mpirun
    job = ["xrun", *HOSTS, deeds(lab, mpi), "describe"]
    result = lab.run("node1", launcher, "-n", 1, *job)
    assert sorted_lines(result) == [f"{rank} 0 2 6" for rank in range(4)]


def test_mpi4py(lab):
    find_mpi("openmpi4")
    script = """if True:
        import sys
        from mpi4py.MPI import COMM_WORLD as w
        sys.stdout.write(f"rank {w.rank} of {w.size}: sum {w.allreduce(w.rank + 1)}\\n")"""
    assert sorted_lines(xrun(lab, "/usr/bin/python3", "-c", script)) == sums(4)


@pytest.mark.parametrize(
    ("mpi", "setting"),
    [
        ("openmpi4", "OMPI_MCA_pml=ucx"),
        ("openmpi5", "OMPI_MCA_pml=ucx"),
        ("mpich5", "MPIR_CVAR_CH4_NETMOD=ofi"),
    ],
)
def test_other_transports(lab, mpi, setting):
    assert sorted_lines(xrun(lab, "-x", setting, mpi_program(lab, mpi))) == sums(4)


def test_addresses_fetched_on_demand_are_the_current_programs(lab):
    program = mpi_program(lab, "openmpi4")
    lazy = {"OMPI_MCA_pmix_base_async_modex": 1, "OMPI_MCA_pmix_base_collect_data": 0}
    result = xrun(lab, "sh", "-c", f"{program}; {program}", env=lazy)
    assert sorted_lines(result) == sorted(2 * sums(4))


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_ranks_in_containers_of_their_own_still_join(lab, mpi):
    result = xrun(lab, *CONTAINER.split(), deeds(lab, mpi), "describe")
    assert sorted_lines(result) == [f"{rank} 0 1 6" for rank in range(4)]
    assert "keep them from sharing memory" in result.stderr


def test_open_mpi_survives_containers_that_differ_only_in_process_ids(lab):
    container = CONTAINER.replace("--tmpfs /dev/shm", "").split()
    assert sorted_lines(xrun(lab, *container, mpi_program(lab, "openmpi4"))) == sums(4)


def test_variables_describe_the_rank_and_replace_an_outer_launchers(lab):
    names = [f"OMPI_COMM_WORLD_{name}" for name in ["RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"]]
    names += ["PMI_RANK", "OMPI_MCA_btl_tcp_if_include", "UCX_NET_DEVICES", "FI_TCP_IFACE"]
    echo = "echo " + " ".join(f"${name}" for name in names) + "$PMI_FD$PMIX_SERVER_URI5"
    outer = {"PMI_FD": 9, "PMI_RANK": 7, "PMIX_SERVER_URI5": "stale", "FI_TCP_IFACE": "mine"}
    assert sorted_lines(xrun(lab, "sh", "-c", echo, env=outer)) == [
        f"{rank} 4 {rank % 2} 2 {rank} eth0 eth0 mine" for rank in range(4)
    ]


@pytest.mark.parametrize(("ranks", "told"), [(1, "0"), (2, "1")])
def test_open_mpi_is_told_of_oversubscription(lab, ranks, told):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    argv = ["xrun", "-np", ranks, "printenv", "OMPI_MCA_mpi_oversubscribe"]
    assert output_of(lab.run("node1", *one_cpu, *argv)).split() == ranks * [told]


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_the_code_of_mpi_abort_is_the_exit_status(lab, mpi):
    result = xrun(lab, "sh", "-c", f"{deeds(lab, mpi)} abort 2 7; sleep 100")
    assert result.returncode == 7
    assert "xrun: rank 2 on node2 aborted with code 7" in result.stderr
    assert_nothing_left(lab)


@pytest.mark.parametrize("mpi", PMIX_AND_PMI1)
@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("exec {} exit 3 0", 1, "rank 3 on node2 exited with status 0 .* MPI_Finalize"),
        (
            "[ $XRUN_RANK = 3 ] || exec {} hang",
            1,
            "rank 3 on node2 exited with status 0 while other ranks wait for it in MPI_Init",
        ),
    ],
    ids=["no finalize", "no init"],
)
def test_what_would_hang_ends_the_job_and_is_named(lab, mpi, script, status, message):
    result = xrun(lab, "sh", "-c", script.format(deeds(lab, mpi)))
    assert result.returncode == status
    assert re.search(f"xrun: {message}", result.stderr)
    assert_nothing_left(lab)


@pytest.mark.parametrize("mpi", PMIX_AND_PMI1)
def test_a_rank_that_is_late_to_init_is_named(lab, mpi):
    script = f"[ $XRUN_RANK = 0 ] || sleep 100; {mpi_program(lab, mpi)}"
    result = xrun(lab, "--init-timeout", 0.2, "sh", "-c", script)
    assert result.returncode == 124
    assert "waiting for ranks 1-3 on node1, node2 to call MPI_Init" in result.stderr
    assert_nothing_left(lab)


@pytest.mark.parametrize("first", [1, 2], ids=["on one node", "on two nodes"])
def test_two_mpis_in_one_job_are_refused(lab, first):
    one, other = (mpi_program(lab, mpi) for mpi in PMIX_AND_PMI1)
    result = xrun(lab, "-np", first, one, ":", "-np", 4 - first, other)
    assert result.returncode == 1
    assert "built with different MPIs" in result.stderr


@contextlib.contextmanager
def hanging_job(lab, mpi):
    """All ranks are past MPI_Init. The files rankN and agentN hold process ids."""
    script = f"echo $$ >rank$XRUN_RANK; echo $PPID >agent$XRUN_RANK; exec {deeds(lab, mpi)} hang"
    job = lab.start("node1", "xrun", "--timeout", 60, *HOSTS, "sh", "-c", script)
    try:
        assert [job.stdout.readline() for _ in range(4)] == 4 * ["hanging\n"]
        yield job
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGTERM)
            commands.finish(job)


@pytest.mark.parametrize(
    ("mpi", "victim"), [*((mpi, "rank") for mpi in NAMES), ("openmpi4", "agent")]
)
def test_killed_ranks_leave_no_files(lab, mpi, victim):
    with hanging_job(lab, mpi) as job:
        assert any(name.startswith("/dev/shm/") for name in files_on(lab, "node2"))
        lab.admin("node2", f"kill -KILL $(cat /home/alice/{victim}3)")
        assert commands.finish(job).returncode == {"rank": 137, "agent": 125}[victim]
    assert_nothing_left(lab)


@pytest.mark.parametrize("mpi", MPICH_RELATIVES)
def test_a_killed_rank_of_mpichs_relatives_is_named(lab, mpi):
    with hanging_job(lab, mpi) as job:
        lab.admin("node2", "kill -KILL $(cat /home/alice/rank3)")
        assert "xrun: rank 3 on node2 was killed by SIGKILL" in finish(job).stderr
    assert_nothing_left(lab)


def test_the_pmix_librarys_own_port_admits_nobody_without_the_jobs_name(lab):
    knock = lab.write("knock.py", (SOURCE_DIR / "tests/programs/mpi/knock_on_pmix.py").read_text())
    alice = lab.home.stat()
    with hanging_job(lab, "openmpi4"):
        listeners = lab.admin("node2", "ss -Hltnp | grep xrun-pmix")
        [port] = re.findall(r"127\.0\.0\.1:(\d+)", listeners)
        argv = ["/usr/bin/python3", knock, port, alice.st_uid, alice.st_gid]
        assert output_of(lab.run_as_stranger("node2", *argv)) == "rank kept out\ntool kept out\n"
    assert_nothing_left(lab)


def test_other_users_are_turned_away(lab):
    ask = lab.write(
        "ask",
        """#!/bin/bash
        exec 3<>/dev/tcp/127.0.0.1/$1 || exit
        trap '' PIPE
        printf 'cmd=initack pmiid=0\\n' >&3
        read -r reply <&3
        echo "got '$reply'"
        """,
        0o755,
    )
    script = f"echo ${{PMI_PORT#*:}}; read -r go; {ask} ${{PMI_PORT#*:}}"
    job = lab.start("node1", "xrun", "sh", "-c", script, stdin=subprocess.PIPE)
    stranger = lab.run_as_stranger("node1", ask, job.stdout.readline().strip())
    owner = commands.finish(job, "go\n")
    assert stranger.stdout == "got ''\n"
    assert output_of(owner) == "got 'cmd=initack'\n"


def test_a_job_without_mpi_starts_no_server_and_makes_no_files(lab):
    script = "grep -c libpmix /proc/$PPID/maps; pgrep -c xrun-pmix; find /tmp /dev/shm -mindepth 1"
    assert output_of(lab.run("node1", "xrun", "sh", "-c", script)) == "0\n0\n"


@pytest.fixture(scope="module")
def old_pmix(lab):
    """A folder with a stand-in for libpmix 3, which only tells its version."""
    (lab.home / "old").mkdir(mode=0o755)
    source = 'const char* PMIx_Get_version(void) { return "3.1.5"; }'
    argv = ["cc", "-shared", "-xc", "-", "-o", lab.home / "old/libpmix.so.2"]
    output_of(commands.run(argv, source, umask=0o022))
    return "/home/alice/old"


@pytest.mark.parametrize(
    ("file", "fault"), [("none.so", "No such file"), ("libpmix.so.2", "is too old")]
)
def test_a_missing_or_old_libpmix_is_named(lab, old_pmix, file, fault):
    choice = {"XRUN_OPT_PMIX_LIBRARY": f"{old_pmix}/{file}"}
    result = xrun(lab, mpi_program(lab, "openmpi4"), env=choice)
    assert result.returncode == 125
    assert "Open MPI programs need libpmix 4 or later" in result.stderr
    assert fault in result.stderr


def test_the_ranks_own_libpmix_serves_when_the_systems_cannot(lab, old_pmix):
    argv = ["env", "-u", "LD_LIBRARY_PATH", mpi_program(lab, "openmpi5")]
    assert sorted_lines(xrun(lab, *argv, env={"LD_LIBRARY_PATH": old_pmix})) == sums(4)


@pytest.mark.parametrize("mpi", PMIX_AND_PMI1)
def test_independent_tasks_can_do_without_a_common_world(lab, mpi):
    # In turn, since two of Open MPI's singletons race to make one folder.
    script = f"[ $XRUN_RANK = 0 ] || flock -o . {mpi_program(lab, mpi)}"
    result = xrun(lab, "sh", "-c", script, env={"XRUN_OPT_MPI": "0"})
    assert sorted_lines(result) == 3 * sums(1)


def test_two_programs_at_once_in_one_rank_end_the_job(lab):
    program = mpi_program(lab, "mpich5")
    script = f"[ $XRUN_RANK = 0 ] || exec sleep 1000; {program} & {program}"
    result = xrun(lab, "sh", "-c", script)
    assert result.returncode == 1
    assert "rank 0 on node1 is already in MPI" in result.stderr
