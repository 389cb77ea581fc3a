"""MPI_Comm_spawn, names, connect, sessions and PMI-2, on one node and on several."""

import json
import re
import shutil
import signal

import pytest

from support import commands
from support.batch_jobs import await_empty_queue, sbatch
from support.commands import SOURCE_DIR, finish, only_message, output_of, sorted_lines, wait_until
from support.lab import running_lab
from support.mpis import ALL_NAMES, build_with_pmi2, mpi_program, sums

NODES = ["node1", "node2", "node3"]
PMIX_AND_PMI1 = ["openmpi4", "mpich5"]
SETTINGS = {
    "OMPI_MCA_pml": "ob1",  # saves most of MPI_Init's time
    "OMPI_MCA_btl": "^ofi,uct,openib",
    "MPIR_CVAR_CH4_NETMOD": "ofi",  # with UCX a port's name does not fit in MPI_MAX_PORT_NAME
    "I_MPI_SPAWN": "on",
}


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        shutil.copy(SOURCE_DIR / "tests/programs/mpi/pool.py", running.home)
        yield running


def xrun(lab, *words, node="node1", env=None):
    return lab.run(node, "xrun", *words, env=SETTINGS | (env or {}))


def family(lab, mpi="openmpi4"):
    return mpi_program(lab, mpi, "mpi_family")


def hosts_of_children(result):
    return [host for _, host in sorted(re.findall(r"child (\d+) on (\w+)", output_of(result)))]


def assert_nothing_left(lab):
    lab.assert_alice_runs_nothing(NODES)
    for node in NODES:
        assert output_of(lab.run(node, "find", "/dev/shm", "/tmp", "-mindepth", 1)) == ""


@pytest.mark.parametrize("mpi", ALL_NAMES)
def test_children_fill_free_slots_and_idle_hosts_and_meet_their_parent_by_name(lab, mpi):
    program = [family(lab, mpi), "multiple", "where", "names"]
    result = xrun(lab, "-H", "node1:2,node2:2,node3:2", "-np", 1, *program)
    assert hosts_of_children(result) == ["node1", "node2", "node2"]
    numbers = re.findall(r"child .* program (\d), universe 6", "\n".join(sorted_lines(result)))
    assert numbers == ["0", "1", "1"]
    assert {"spawned: 4 ranks", "connected: 4 ranks", "name is gone"} <= set(sorted_lines(result))
    assert "xrun:" not in result.stderr
    assert_nothing_left(lab)


def test_a_pool_needs_no_host_list(lab):
    result = xrun(lab, "-np", 1, "--universe-size", 3, "/usr/bin/python3", "pool.py")
    assert sorted_lines(result) == ["285", "worker 0 on node1", "worker 1 on node1"]
    assert result.stderr == ""


def test_a_pool_fills_a_host_file_from_a_login_node(lab):
    hosts = lab.write("hosts", "node1 slots=2\nnode2 slots=1\n")
    result = xrun(lab, "-np", 1, "--hostfile", hosts, "/usr/bin/python3", "pool.py", node="head")
    assert sorted_lines(result) == ["285", "worker 0 on node1", "worker 1 on node2"]
    assert_nothing_left(lab)


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"])
def test_children_get_a_slurm_jobs_other_nodes_and_their_gpus(lab, mpi):
    job = ["salloc", "-Q", "-N2", "--ntasks-per-node=2", "--gres=gpu:2", "xrun", "-np", 1]
    program = [family(lab, mpi), "children=3", "where", "show=XRUN_GPU"]
    result = lab.run("head", *job, *program, env=SETTINGS)
    assert hosts_of_children(result) == ["node1", "node2", "node2"]
    gpus = [line for line in sorted_lines(result) if " has " in line]
    assert gpus == ["child 0 has 1", "child 1 has 0", "child 2 has 1", "parent 0 has 0"]


def test_a_batch_job_on_two_nodes_spawns_on_its_third(lab):
    program = f"xrun -np 3 {family(lab)} children=2 where show=XRUN_GPU"
    job = ["sbatch", "-N3", "--ntasks-per-node=2", "--gres=gpu:2", "-o", "batch.out"]
    output_of(lab.run("head", *job, "--wrap", f"{program}; echo status $?", env=SETTINGS))
    output = lab.home / "batch.out"
    wait_until(lambda: output.exists() and "status" in output.read_text(), timeout=60)
    for part in ["0 on node2", "1 on node3", "child 0 has 1", "child 1 has 0", "status 0"]:
        assert part in output.read_text()


def test_children_on_the_launchers_host_reach_a_parent_elsewhere(lab):
    program = f"{family(lab)} children=1 where show=XRUN_IFNAME"
    script = f"xrun -H node2:1,node1:4 -np 1 {program}"
    output = sbatch(lab, "-w node1,node2 --ntasks-per-node=4", script, SETTINGS)
    for part in ["parent 0 on node2", "child 0 on node1", "child 0 has eth0", "spawned: 2 ranks"]:
        assert part in output


def test_a_login_node_needs_neither_the_workers_agent_path_nor_their_network(lab):
    def as_on_a_worker(node):
        change = f"ip addr add 10.88.0.{node[-1]}/24 dev eth0"
        change += "; ln -s /home/alice/xrun/bin/xrun-agent /run/xrun-agent"
        undo = f"ip addr del 10.88.0.{node[-1]}/24 dev eth0; rm /run/xrun-agent"
        return lab.changed(node, change, undo)

    job = ["salloc", "-Q", "-w", "node1,node2", "--ntasks-per-node=1", "xrun", "-np", 1]
    options = ["--agent-path", "/run/xrun-agent", "--nic", "10.88.0.0/24"]
    program = [family(lab), "children=1", "show=XRUN_ADDR"]
    await_empty_queue(lab)
    with as_on_a_worker("node1"), as_on_a_worker("node2"):
        result = lab.run("head", *job, *options, *program, env=SETTINGS)
    assert sorted_lines(result) == [
        "child 0 has 10.88.0.2",
        "parent 0 has 10.88.0.1",
        "spawned: 2 ranks",
    ]


def test_a_wrong_guess_at_the_first_hosts_network_is_told_with_its_remedy(lab):
    add = "ip link add own0 type veth peer name own1; ip addr add 10.1.1.1/24 dev own0"
    command = ["-H", "node1,node2", "-np", 1, family(lab), "children=1"]
    with lab.changed(
        "node1", f"{add}; ip link set own0 up; ip link set own1 up", "ip link del own0"
    ):
        job = lab.start("node1", "xrun", *command, env=SETTINGS)
        warning = job.stderr.readline()
        lab.run("node1", "kill", *lab.run("node1", "pgrep", "-x", "xrun").stdout.split())
        finish(job)
        assert re.search("on node1 was started on own0, .* its eth0; .* --nic", warning)
        assert output_of(xrun(lab, "--nic", "eth0", *command)) == "spawned: 2 ranks\n"


@pytest.mark.parametrize("mpi", PMIX_AND_PMI1)
def test_slots_are_free_again_when_children_end(lab, mpi):
    program = [family(lab, mpi), "children=1", "rounds=2"]
    result = xrun(lab, "-H", "node1:1,node2:1,node3:1", "-np", 2, "--fanout", 1, *program)
    assert sorted_lines(result) == 2 * ["spawned: 3 ranks"]


def test_children_spawn_too_and_each_has_its_own_gpu_and_output(lab):
    options = ["-np", 1, "--tag-output", "--output-dir", "logs", "--report", "report.json"]
    program = [family(lab), "children=1", "depth=2", "show=CUDA_VISIBLE_DEVICES"]
    grant = {"CUDA_VISIBLE_DEVICES": "5,6,7"}
    result = xrun(lab, *options, "--gpu-bind", "isolate", *program, env=grant)
    shown = [line for line in sorted_lines(result) if " has " in line]
    assert shown == ["[0] parent 0 has 5", "[1.0] child 0 has 6", "[2.0] child 0 has 7"]
    assert (lab.home / "logs/spawn.2/rank.0/stdout").read_text() == "child 0 has 7\n"
    spawns = json.loads((lab.home / "report.json").read_text())["attempts"][0]["spawns"]
    assert [(each["spawn"], each["ranks"][0]["exit_status"]) for each in spawns] == [(1, 0), (2, 0)]


def test_a_child_is_not_bound_to_its_parents_core(lab):
    if len(set(output_of(commands.run(["lscpu", "-p=core"])).split("# Core\n")[1].split())) < 2:
        pytest.skip("this machine has only one core")
    result = xrun(lab, "-np", 1, "--bind-to", "core", family(lab), "children=1", "where")
    parent, child = (set(cpus.split()) for cpus in re.findall("CPUs (.*)", output_of(result)))
    assert not parent & child


@pytest.mark.parametrize("mpi", PMIX_AND_PMI1)
def test_info_keys_choose_host_folder_and_variables(lab, mpi):
    keys = ["info:host=node3", "info:wdir=xrun", "info:env=COLOUR=dark red"]
    program = [family(lab, mpi), "children=1", "where", "show=COLOUR", *keys]
    result = xrun(lab, "-H", "node1:2,node2,node3", "-np", 1, *program)
    assert "child 0 on node3 in /home/alice/xrun," in output_of(result)
    assert "child 0 has dark red" in result.stdout


def test_the_path_key_finds_a_program_and_unknown_keys_are_named(lab):
    (lab.home / "hidden").mkdir(0o755)
    shutil.copy(lab.home / "xrun/bin" / family(lab, "mpich5"), lab.home / "hidden/worker")
    words = ["children=1", "run=worker", "info:path=/nowhere:hidden", "info:soft=1:2"]
    result = xrun(lab, "-np", 1, family(lab, "mpich5"), *words)
    assert output_of(result) == "spawned: 2 ranks\n"
    assert only_message(result) == "xrun: MPI_Comm_spawn: ignoring the info key 'soft'"


@pytest.mark.parametrize(
    ("mpi", "word", "reason"),
    [
        ("openmpi4", "children=4", "-H has only 3 free slots on node1, node2, node3; give more"),
        ("mpich5", "children=4", "-H has only 3 free slots"),
        ("openmpi5", "run=absent", "of 'absent': node[12]: .*'absent'"),
        ("mpich5", "info:wdir=/absent", "node[12]: .*/absent"),
        ("openmpi4", "info:host=node9", "'node9' is not a host of -H"),
        ("openmpi4", "children=3", "cannot start the agent on node3"),
        ("mpich5", "run=mpi_family_openmpi4", "built with different MPIs"),
    ],
)
def test_a_spawn_that_cannot_be_served_fails_and_the_job_goes_on(lab, mpi, word, reason):
    family(lab)
    result = xrun(lab, "-H", "node1:2,node2:1,nobody@node3:1", "-np", 1, family(lab, mpi), word)
    assert output_of(result) == "spawn failed\n"
    assert re.match(f"xrun: rank 0 on node1 cannot spawn .*{reason}", only_message(result))
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    ("mpi", "word", "status", "deed"),
    [
        ("openmpi4", "fault=exit", 7, "exited with status 7"),
        ("mpich5", "fault=kill", 137, "was killed by SIGKILL"),
        ("openmpi5", "fault=abort", 9, "aborted with code 9"),
        ("mpich5", "fault=unfinalized", 1, "exited with status 0 without calling MPI_Finalize"),
    ],
)
def test_a_child_that_fails_is_blamed_and_ends_the_job(lab, mpi, word, status, deed):
    result = xrun(lab, "-H", "node1:3,node2", "-np", 2, family(lab, mpi), word)
    assert result.returncode == status
    assert f"xrun: rank 1 of spawn 1 on node2 {deed}" in result.stderr
    assert not re.search(r"^xrun: rank \d on", result.stderr, re.MULTILINE)
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("true", 1, "rank 0 of spawn 1 on node1 exited with status 0 while .* in MPI_Init"),
        ("exec sleep 100", 124, r"gave up after .* rank 0 of spawn 1 on node1 to call MPI_Init"),
    ],
)
def test_a_child_that_never_calls_mpi_init_is_named(lab, script, status, message):
    child = lab.write("child.sh", f"#!/bin/sh\n{script}\n", 0o755)
    result = xrun(lab, "-np", 1, "--init-timeout", 1, family(lab), "children=1", f"run={child}")
    assert result.returncode == status
    assert re.match(f"xrun: {message}", only_message(result))


def test_a_spawn_that_blocks_on_a_file_ends_the_job(lab):
    """hwloc's open() of the FIFO does not return, as on a dead file server."""
    parent = f"mkfifo stuck; unset HWLOC_XMLFILE; exec {family(lab, 'mpich5')} children=1"
    options = ["-np", 1, "--start-timeout", 3, "--grace", 0, "--bind-to", "core"]
    job = lab.start(
        "node1", "xrun", *options, "sh", "-c", parent, env=SETTINGS | {"HWLOC_XMLFILE": "stuck"}
    )
    assert re.match(r"xrun: node1: gave up after .* starting the ranks", job.stderr.readline())
    (lab.home / "stuck").write_text("")  # spares the test the agent's 10 s of patience
    assert finish(job).returncode == 124
    assert_nothing_left(lab)


def test_a_killed_agent_leaves_no_file_of_a_parent_that_has_spawned_often(lab):
    program = family(lab, "mpich5")
    script = f"""#!/bin/sh
echo >>spawns
[ $(wc -l <spawns) -le 33 ] || {{ echo last >&2; exec sleep 600; }}
exec {program} "$@"
"""
    words = ["children=1", "rounds=34", "run=" + lab.write("counting.sh", script, 0o755)]
    job = lab.start("node1", "xrun", "-np", 2, program, *words, env=SETTINGS)
    assert job.stderr.readline() == "last\n"
    assert "mpich_" in output_of(lab.run("node1", "ls", "/dev/shm"))
    agents = output_of(lab.run("node1", "pgrep", "-x", "xrun-agent")).split()
    output_of(lab.run("node1", "kill", "-KILL", agents[-1]))
    assert finish(job).returncode == 125
    assert_nothing_left(lab)


def test_a_restart_spawns_afresh_on_the_idle_host(lab):
    script = f'#!/bin/sh\n[ "$XRUN_ATTEMPT" = 1 ] || exit 5\nexec {family(lab)} "$@"\n'
    program = [family(lab), "children=1", "run=" + lab.write("flaky.sh", script, 0o755)]
    result = xrun(lab, "-H", "node1,node2", "-np", 1, "--max-restarts", 1, *program)
    assert output_of(result) == "spawned: 2 ranks\n"
    assert "restart 1 of 1: rank 0 of spawn 1 on node2 exited with status 5" in result.stderr
    assert_nothing_left(lab)


def start_hanging_family(lab, *options):
    command = ["xrun", "-H", "node1:3,node2", "-np", 2, *options, family(lab), "fault=hang"]
    job = lab.start("node1", *command, env=SETTINGS)
    assert job.stderr.readline() == "about to hang\n"
    return job


def test_status_and_signals_reach_children_and_the_watch_blames_no_parent(lab):
    job = start_hanging_family(lab, "--stall-timeout", 0.5)

    def status():
        return json.loads(output_of(lab.run("node1", "xrun", "--status", "--json", job_id)))

    job_id = json.loads(output_of(lab.run("node1", "xrun", "--status", "--json")))["jobs"][0][
        "job_id"
    ]
    # The parents' barrier with their children has long outlasted --stall-timeout by then.
    wait_until(lambda: status()["spawns"][0]["ranks"][1]["silent_seconds"] > 2)
    assert [rank["host"] for rank in status()["spawns"][0]["ranks"]] == ["node1", "node2"]
    assert "\nspawn 1: mpi_family" in output_of(lab.run("node1", "xrun", "--status", job_id))
    output_of(lab.run("node1", "kill", "-TERM", status()["pid"]))
    result = finish(job)
    assert result.returncode == 128 + signal.SIGTERM
    assert only_message(result) == "xrun: ending the job on SIGTERM"
    assert_nothing_left(lab)


def test_the_loss_of_a_host_that_has_only_children_is_named(lab):
    job = start_hanging_family(lab)
    agents = output_of(lab.run("node2", "pgrep", "-x", "xrun-agent")).split()
    output_of(lab.run("node2", "kill", "-KILL", agents[-1]))
    result = finish(job)
    assert result.returncode == 125
    assert "xrun: lost contact with the agent on node2" in result.stderr
    lab.assert_alice_runs_nothing(NODES)


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"])
def test_sessions_make_communicators_of_some_ranks(lab, mpi):
    result = xrun(lab, "-H", "node1:2,node2:2", mpi_program(lab, mpi, "mpi_subset_session"))
    assert sorted_lines(result) == sorted(sums(2) + sums(4))
    assert result.stderr == ""


def test_open_mpi_opens_two_sessions_in_turn_on_one_node(lab):
    result = xrun(lab, "-np", 2, mpi_program(lab, "openmpi5", "mpi_sessions"))
    assert sorted_lines(result) == sorted(2 * sums(2))


@pytest.mark.parametrize("peer", ["waits", "fences", "ends"])
def test_a_wait_for_a_node_attribute_ends_when_no_rank_can_put_it(lab, peer):
    build_with_pmi2(lab, "absent")
    waiters = 2 if peer == "waits" else 1
    assert sorted_lines(xrun(lab, "-np", 2, "absent", peer)) == waiters * ["found: 0"]


def test_slurms_pmi2_library_is_served(lab):
    build_with_pmi2(lab, "ring")
    assert sorted_lines(xrun(lab, "-H", "node1:2,node2:2", "-np", 3, "ring", "node2")) == [
        "0 of 3: at;1 address-0 (vector,(0,1,2),(1,1,1)) door",
        "1 of 3: at;2 address-0 (vector,(0,1,2),(1,1,1)) door",
        "2 of 3: at;0 address-2 (vector,(0,1,2),(1,1,1)) door",
        "child of 1 on node2 was left a clock",
    ]
