"""libxrun under real srun and mpirun with no xrun, and in containers. The decoy is always there."""

import contextlib
import os
import re
import shlex

import pytest

from support import commands, rendezvous
from support.commands import SOURCE_DIR, finish, only_message, output_of, sorted_lines, wait_until
from support.lab import PATH, PREFIX, running_lab
from support.misbehaviour import ABORTED, MISMATCH, PEER_LEFT, TIMEOUT
from support.mpis import find_mpi
from support.sandboxes import apptainer, bubblewrap, denying, places
from support.skips import skip_optional
from support.training import assert_loss_falls

SRUN = ["srun", "--mpi=pmix", "--nodelist=node[1-2]", "--ntasks-per-node=2"]
XRUN = ["xrun", "-H", "node1:2,node2:2"]
LAUNCHERS = ["srun", "openmpi4", "openmpi5"]
PLACE = ["misbehave", "place", 0, 10]
TWO_BY_TWO = places([0, 0, 1, 1])
AS_ROOT_OF_BOX = "--uid 0 --unshare-uts --hostname box"
READY = "ready size=4\n"


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        yield running


def words_of(launcher):
    """They start two ranks on each of two nodes."""
    if launcher in ("srun", "xrun"):
        return SRUN if launcher == "srun" else XRUN
    # Open MPI's own daemons would try the decoy.
    own_links = {"openmpi4": "--mca oob_tcp_if_include", "openmpi5": "--prtemca prte_if_include"}
    options = f"{own_links[launcher]} eth0 -H node1:2,node2:2 --bind-to none -x PATH"
    return [find_mpi(launcher).mpirun, *options.split()]


def launch(lab, launcher, *argv, **env):
    return lab.run("head", *words_of(launcher), *argv, env=env)


def in_shell(script):
    return ["sh", "-c", script]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_training_needs_no_xrun(lab, launcher):
    result = launch(lab, launcher, "train", "--steps", 300)
    assert_loss_falls(output_of(result), 4, 2)
    assert "xrun:" not in result.stderr


@pytest.mark.parametrize("launcher", [*LAUNCHERS, "xrun"])
def test_programs_in_turn_never_read_each_others_keys(lab, launcher):
    late = "[ ${XRUN_RANK-$PMIX_RANK} != $late ] || sleep 0.2"
    result = launch(lab, launcher, *in_shell(f"for late in 0 3 0; do {late}; probe || exit; done"))
    assert output_of(result) == 3 * READY
    assert not list(lab.directory.glob("nodes/*/tmp/**/xrun.*"))


@pytest.mark.parametrize(
    ("launcher", "flags", "turns"),
    [("srun", [], "in in in"), ("srun", [], "out in out"), ("openmpi4", ["--contain"], "in in in")],
)
def test_programs_in_turn_meet_in_apptainer_which_hides_the_servers_files(
    lab, launcher, flags, turns
):
    words = {"in": shlex.join(apptainer(lab, *flags)), "out": ""}
    steps = [
        f"[ $PMIX_RANK != {late} ] || sleep 0.3; {words[turn]} {PREFIX}/bin/probe || exit"
        for late, turn in zip([3, 0, 0], turns.split(), strict=True)
    ]
    result = launch(lab, launcher, *in_shell("; ".join(steps)))
    assert output_of(result) == 3 * READY
    assert "out" in turns or "PMIX ERROR" not in result.stderr


def test_collectives_are_correct_with_ranks_dealt_round_three_nodes(lab):
    srun = ["srun", "--mpi=pmix", "-N3", "-n6", "--ntasks-per-node=2", "--distribution=cyclic"]
    assert sorted_lines(lab.run("head", *srun, *PLACE)) == places([0, 1, 2, 0, 1, 2])
    result = lab.run("head", *srun, "check_collectives", "small")
    assert output_of(result) == "correct on 6 ranks, 3 nodes\n"


def test_more_ranks_than_one_rank_releases(lab):
    result = lab.run("head", "srun", "--mpi=pmix", "-N3", "-n36", "--overcommit", "probe")
    assert output_of(result) == "ready size=36\n"


@contextlib.contextmanager
def spinning(lab, *srun, **env):
    """Four ranks that go on summing."""
    job = lab.start("head", *srun, "probe", "spin", env=env)
    try:
        assert job.stdout.readline() == READY
        yield
    finally:
        lab.run("head", "scancel", "--signal=KILL", "--user=alice")
        finish(job)


def sockets_of_ranks(lab, node, state):
    """Without those that Slurm leaks to them."""
    lines = lab.admin(node, f"ss -Htnp state {state}").splitlines()
    return [line for line in lines if '"probe"' in line and "slurmstepd" not in line]


def test_one_node_listens_on_no_outside_address(lab):
    with spinning(lab, "srun", "--mpi=pmix", "--nodelist=node1", "-n4"):
        listeners = sockets_of_ranks(lab, "node1", "listening")
    assert [line.split()[2].split(":")[0] for line in listeners] == 4 * ["127.0.0.1"]


@pytest.mark.parametrize(
    ("options", "wrapper", "gpus"),
    [
        ("--gres=gpu:2", "", [0, 1, 0, 1]),
        ("--gres=gpu:1", "", [0, 0, 0, 0]),
        ("--gpus-per-task=2", "", [0, 0, 0, 0]),
        ("", "CUDA_VISIBLE_DEVICES=GPU-a$SLURM_LOCALID,GPU-b$SLURM_LOCALID", [0, 0, 0, 0]),
        ("", "CUDA_VISIBLE_DEVICES=NoDevFiles", None),
        ("", f"LD_LIBRARY_PATH={PREFIX}/bin/stand_in", [0, 1, 0, 1]),
    ],
)
def test_each_rank_picks_its_gpu(lab, options, wrapper, gpus):
    result = launch(lab, "srun", *options.split(), *in_shell(f"{wrapper} misbehave place 0 10"))
    assert sorted_lines(result) == places([0, 0, 1, 1], gpus)


@pytest.mark.parametrize("scene", ["two", "again", "fork"])
def test_second_communicators_and_forks_do_no_harm(lab, scene):
    assert sorted_lines(launch(lab, "srun", "misbehave", scene, 1, 10)) == 4 * ["sum 4"]


@pytest.mark.parametrize(
    ("launcher", "mpi"), [("srun", "openmpi4"), ("openmpi4", "openmpi4"), ("openmpi5", "openmpi5")]
)
@pytest.mark.parametrize("order", ["mpi-first", "xrun-first"])
def test_beside_mpi_in_one_process(lab, launcher, mpi, order):
    if (launcher, order) == ("openmpi5", "xrun-first") and not os.getenv("XRUN_TEST_PMIX_REINIT"):
        skip_optional("PMIx 5.0.8 sometimes hangs when set up twice; set XRUN_TEST_PMIX_REINIT=1")
    prefix, program = lab.home / "xrun", f"beside_{mpi}"
    argv = [find_mpi(mpi).mpicc, SOURCE_DIR / "tests/programs/mpi/mpi_beside_xrun.c"]
    argv += ["-o", prefix / "bin" / program, f"-I{prefix}/include", f"-L{prefix}/lib", "-lxrun"]
    argv += [f"-Wl,-rpath,{PREFIX}/lib"]
    output_of(commands.run(argv, env=os.environ | {"OMPI_CC": "cc"}, umask=0o022))
    result = launch(
        lab, launcher, program, order, OMPI_MCA_pml="ob1", OMPI_MCA_btl_tcp_if_include="eth0"
    )
    assert sorted_lines(result) == [f"rank {n} and {n}: sums 10 and 10" for n in range(4)]


@pytest.mark.parametrize(
    ("launcher", "scene", "odd", "ranks", "story"),
    [
        ("srun", "count", 2, 4, f"{MISMATCH}.*disagree on call 1.*rank 2 on node2"),
        ("openmpi4", "op", 3, 4, f"{MISMATCH}.*rank 3 on node2 calls allreduce.*max"),
        ("srun", "crash", 0, 3, f"{PEER_LEFT}.*rank 0 on node1 left"),
        ("srun", "exit", 2, 3, f"{PEER_LEFT}.*rank 2 on node2 left"),
        ("srun", "exit-between", 3, 3, f"{PEER_LEFT}xrun_init: rank 3 on node2 left"),
        ("srun", "exit-between", 0, 3, f"{PEER_LEFT}xrun_init: rank 0 on node1 left"),
        ("srun", "abort", 3, 4, f"{ABORTED}.*rank 3 on node2 aborted: enough"),
        ("openmpi5", "abort-and-go", 0, 3, f"{ABORTED}.*rank 0 on node1 aborted: enough"),
    ],
)
def test_every_rank_tells_the_same_story(lab, launcher, scene, odd, ranks, story):
    # The shell's status keeps the launcher from ending the ranks before they have spoken.
    script = f"misbehave {scene} {odd} 1000; true"
    lines = sorted_lines(launch(lab, launcher, *in_shell(script)))
    assert len(lines) == ranks and len(set(lines)) == 1 and re.match(story, lines[0]), lines


def test_a_reset_between_live_ranks_is_not_called_a_departure(lab):
    job = lab.start("head", *SRUN, "probe", "spin")
    assert job.stdout.readline() == READY
    # The ranks' listeners are left alone, so they can still ask each other.
    lab.admin("node1", "ss -K -t state established dst 10.77.0.2")
    result = finish(job)
    told = result.stdout + result.stderr
    assert "the network broke the connection between rank" in told and " left " not in told


def test_a_stalled_collective_has_a_deadline(lab):
    argv = ["--kill-on-bad-exit", "misbehave", "stall", 3, 10]
    result = launch(lab, "srun", *argv, XRUN_OPT_STALL_TIMEOUT="0.3")
    (story,) = set(result.stdout.splitlines())
    assert re.match(f"{TIMEOUT}.* has waited 300 ms for rank . on node.", story)
    assert result.returncode != 0


@pytest.mark.parametrize(
    ("launcher", "late", "name"),
    [("srun", 0, "rank 0 on node1"), *((one, 2, "rank 2 on node2") for one in LAUNCHERS)],
)
def test_a_rank_missing_from_init_is_named_and_ended(lab, launcher, late, name):
    script = f"[ $PMIX_RANK != {late} ] || exec sleep 1000; XRUN_OPT_INIT_TIMEOUT=3 exec probe"
    result = launch(lab, launcher, *in_shell(script))
    assert f"gave up after 3 s (XRUN_OPT_INIT_TIMEOUT) waiting for {name} to call" in result.stderr
    assert result.returncode != 0


def test_a_slow_rank_is_named_once_and_then_joins(lab):
    def start(late):
        wait = f"until [ -s warning{late} ]; do sleep 0.1; done"
        script = f"[ $PMIX_RANK != {late} ] || {wait}; exec probe 2>>warning{late}"
        return lab.start("head", *SRUN, *in_shell(script))

    for job, late, host in [(start(0), 0, "node1"), (start(3), 3, "node2")]:
        assert output_of(finish(job)) == READY
        assert (lab.home / f"warning{late}").read_text() == (
            f"xrun: still waiting for rank {late} on {host} to call xrun_init after 10 s\n"
        )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("NIC", "ib7", "no interface of node1 matches XRUN_OPT_NIC=ib7; it has lo"),
        ("NIC", "docker0", "on node2 cannot reach rank 0 on node1 at port"),
        ("NIC", "10.0.0.0/33", "XRUN_OPT_NIC: '10.0.0.0/33' is neither"),
        ("INIT_TIMEOUT", "soon", "XRUN_OPT_INIT_TIMEOUT takes a time such as"),
        ("PORT_RANGE", "9-8", "XRUN_OPT_PORT_RANGE takes ports such as"),
        ("PORT_RANGE", "20000", "no port of XRUN_OPT_PORT_RANGE=20000-20000 is free"),
        ("PMIX_LIBRARY", "/no/libpmix.so", "the PMIx library is missing (/no/libpmix.so"),
    ],
)
def test_a_setting_that_cannot_work_is_named(lab, name, value, message):
    result = launch(lab, "srun", "probe", **{f"XRUN_OPT_{name}": value})
    assert message in result.stderr
    assert result.returncode != 0


def test_ranks_use_the_proved_network_that_is_allowed(lab):
    for node in (1, 2):
        link = "link add link eth0 name fast0 up type macvlan mode bridge"
        lab.admin(f"node{node}", f"ip {link}; ip address add 10.66.0.{node}/24 dev fast0")

    def peer_of_node2(**env):
        with spinning(lab, *SRUN, **env):
            (connection,) = sockets_of_ranks(lab, "node2", "established")
        return connection.split()[3]

    try:
        # The links are equally fast, and then the lower network wins.
        assert peer_of_node2(XRUN_OPT_PORT_RANGE="20000-20009").startswith("10.66.0.1:2000")
        assert peer_of_node2(XRUN_OPT_NIC="10.77.0.0/16").startswith("10.77.0.1:")
    finally:
        for node in ("node1", "node2"):
            lab.admin(node, "ip link delete fast0")


@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_srun_without_pmix_names_the_flag(lab, mpi):
    result = lab.run("head", "srun", f"--mpi={mpi}", "-N2", "-n2", "probe")
    assert result.stderr.count("add --mpi=pmix to srun") == 2
    assert result.returncode == 9


def test_one_task_and_a_batch_script_are_worlds_of_one(lab):
    srun = "srun --mpi=pmix -N1 -n1 probe"
    script = f"probe; {srun}; XRUN_OPT_PMIX_LIBRARY=/none {srun}; touch ended"
    job = lab.write("job", f"#!/bin/sh\nPATH={PATH}\n{script}\n")
    output_of(lab.run("head", "sbatch", "-N2", "-n4", "--output=job.out", job))
    wait_until((lab.home / "ended").exists, timeout=60)
    assert (lab.home / "job.out").read_text() == 3 * "ready size=1\n"


def test_a_launcher_inside_a_step_does_not_make_small_worlds(lab):
    result = launch(lab, "srun", "probe", WORLD_SIZE="16")
    assert "one of 16 processes, but PMIx knows of only 4" in result.stderr


@pytest.mark.parametrize(
    ("launcher", "extra"),
    [("xrun", ""), ("openmpi5", ""), ("xrun", AS_ROOT_OF_BOX), ("srun", AS_ROOT_OF_BOX)],
)
def test_ranks_in_containers_of_their_own_still_share_memory(lab, launcher, extra):
    container = bubblewrap(f"--unshare-user {extra}", lambda argv: lab.run("node1", *argv))
    result = launch(lab, launcher, *container, *PLACE)
    assert sorted_lines(result) == TWO_BY_TWO
    assert "xrun:" not in result.stderr


@pytest.mark.parametrize(("launcher", "variable"), [("xrun", "XRUN_RANK"), ("srun", "PMIX_RANK")])
def test_only_the_node_without_shared_memory_falls_back_to_tcp(lab, launcher, variable):
    denied = denying("memfd_create", "2|3", variable)
    result = launch(lab, launcher, *denied, "check_collectives", "small")
    assert output_of(result) == "correct on 4 ranks, 2 nodes\n"
    assert only_message(result) == (
        "xrun: the ranks on node2 cannot share memory, and use TCP, which is slower "
        "(rank 2 on node2: memfd_create failed: Operation not permitted)"
    )
    result = launch(lab, launcher, *denied, "misbehave", "two", 0, 10)
    assert sorted_lines(result) == 4 * ["sum 4"] and only_message(result)


def test_an_mpirun_inside_a_rank_makes_the_world(lab):
    mpirun = [find_mpi("openmpi4").mpirun, "--oversubscribe", "-np", 2]
    assert output_of(lab.run("node1", "xrun", *mpirun, "probe")) == "ready size=2\n"


def test_xrun_under_mpirun_gets_one_warning(lab):
    mpirun = [find_mpi("openmpi4").mpirun, "--oversubscribe", "-np", 3]
    assert "leave out mpirun" in only_message(lab.run("node1", *mpirun, "xrun", "true"))


def on_lab_node(node):
    return f"node{node + 1} eth0 10.77.0.{node + 1}"


@pytest.mark.parametrize("launcher", ["xrun", "srun", "openmpi5"])
def test_the_embedded_rendezvous_is_the_same_under_each(lab, launcher):
    lines = sorted_lines(launch(lab, launcher, "embedded", "tour"))
    assert lines == rendezvous.places([0, 0, 1, 1], on_lab_node)


def test_store_requests_pass_through_the_agents_tree(lab):
    result = lab.run("head", "xrun", "--fanout", 2, "-H", "node[1-3]", "embedded", "tour")
    assert sorted_lines(result) == rendezvous.places([0, 1, 2], on_lab_node)


def test_under_pmix_the_store_outlasts_the_program_of_rank_0(lab):
    assert sorted_lines(launch(lab, "srun", "embedded", "bequeath", 0)) == 3 * ["read"]


def shell_loop(lab, command):
    """The server starts last, under a name that its own host knows as 127.0.1.1."""
    named = "XRUN_OPT_RENDEZVOUS=head:29400 XRUN_OPT_RENDEZVOUS_KEY_FILE=job.key"
    script = f"""
        for node in node3 node1 node2; do
            ssh $node 'export PATH={PATH} {named}; {command} & {command}; wait' &
        done
        xrun-rendezvous --ranks 6 --listen head:29400 --key-file job.key >port && wait"""
    return lab.run("head", *in_shell(script))


def test_a_shell_loop_meets_through_the_server(lab):
    result = shell_loop(lab, "embedded tour")
    assert sorted_lines(result) == rendezvous.places([0, 0, 1, 1, 2, 2], on_lab_node)
    assert result.stderr == "xrun-rendezvous: 6 ranks on 3 nodes\n"
    assert output_of(shell_loop(lab, "probe")) == "ready size=6\n"


def test_the_server_tells_apart_nodes_of_one_name(lab):
    (lab.home / "job.key").unlink(missing_ok=True)
    rename = ["unshare", "--user", "--map-root-user", "--uts"]
    env = {"XRUN_OPT_RENDEZVOUS": "10.77.0.254:29400", "XRUN_OPT_RENDEZVOUS_KEY_FILE": "job.key"}
    script = "hostname twin; XRUN_OPT_RENDEZVOUS_RANK={} embedded tour"
    ranks = [
        lab.start(f"node{n + 1}", *rename, *in_shell(script.format(n)), env=env) for n in (0, 1)
    ]
    server = ["xrun-rendezvous", "--ranks", 2, "--listen", ":29400", "--key-file", "job.key"]
    output_of(lab.run("head", *server))
    lines = rendezvous.lines_of(ranks)
    assert [line.replace("#2", "") for line in lines] == rendezvous.places(
        [0, 1], lambda node: f"twin eth0 10.77.0.{node + 1}"
    )
