"""Jobs across lab nodes, started over ssh."""

import os
import random
import re
import signal

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.lab import PREFIX, running_lab
from support.misbehaviour import MISMATCH, PEER_LEFT, assert_ranks_report
from support.skips import skip_optional
from support.training import assert_loss_falls, assert_same_weights

# Seven nodes with a fan-out of 2 make a tree three levels deep.
DEEP_TREE = ["--fanout", 2, "-H", "node1:2,node[2-6]:1,node7:3"]
NODES = ["head", *(f"node{number}" for number in range(1, 8))]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "7") as running:
        yield running


def xrun(lab, *words, **options):
    return lab.run("head", "xrun", *words, **options)


def start_sleepers(lab, *words):
    """Returns once all ranks of the deep tree are up, with the launcher's pid on head."""
    job = ["xrun", *DEEP_TREE, *words, "sh", "-c", "setsid sleep 1000 & echo up; wait"]
    process = lab.start("head", "sh", "-c", 'echo $$; exec "$@"', "-", *job)
    pid, *ups = (process.stdout.readline() for _ in range(11))
    assert ups == 10 * ["up\n"]
    return process, pid.strip()


@pytest.mark.parametrize("launcher", ["auto", "ssh", "libssh2"])
def test_training_reaches_the_weights_of_one_rank(lab, launcher):
    hosts = ["--launcher", launcher, "-np", 8, "-H", "node1:3,node2:1,node3:4"]
    result = xrun(lab, *hosts, "train", "--steps", 300, "--save", "many")
    assert_loss_falls(output_of(result), 8, 3)
    assert result.stderr == ""
    output_of(lab.run("head", "train", "--steps", 300, "--save", "one"))
    assert_same_weights(lab.home / "many", lab.home / "one")


def test_ranks_learn_their_place_and_proved_address(lab):
    names = "$XRUN_RANK $XRUN_LOCAL_RANK $XRUN_LOCAL_SIZE $XRUN_NODE_RANK $XRUN_IFNAME $XRUN_ADDR"
    words = ["-H", "node2:2,head:1", "--map-by", "node", "sh", "-c", f"echo {names} $(hostname)"]
    assert sorted_lines(xrun(lab, *words)) == [
        "0 0 2 0 eth0 10.77.0.2 node2",
        "1 0 1 1 eth0 10.77.0.254 head",
        "2 1 2 0 eth0 10.77.0.2 node2",
    ]


@pytest.mark.parametrize(
    ("hosts", "ranks", "nodes"),
    [
        (["-H", "node[1-2]"], 2, 2),
        (["-H", "node[1-4]:2"], 8, 4),
        (["-H", "node1:3,node2:1,node3:2", "--map-by", "node"], 6, 3),
        (DEEP_TREE, 10, 7),
    ],
)
@pytest.mark.parametrize(("mode", "segment"), [("small", 0), ("small", 8192), ("large", 0)])
def test_collectives_are_correct(lab, hosts, ranks, nodes, mode, segment):
    env = {"XRUN_OPT_SEGMENT_BYTES": segment} if segment else {}
    result = xrun(lab, *hosts, "check_collectives", mode, env=env)
    assert output_of(result) == f"correct on {ranks} ranks, {nodes} nodes\n"


def test_a_count_above_2_to_the_31(lab):
    if int(output_of(lab.run("head", "getconf", "_PHYS_PAGES"))) < 3 << 20:
        skip_optional("it needs 12 GiB of memory")
    result = xrun(lab, "-H", "node[1-2]", "check_collectives", "huge", timeout=300)
    assert output_of(result) == "correct on 2 ranks, 2 nodes\n"


@pytest.mark.parametrize("odd_rank", [1, 4, 9])
@pytest.mark.parametrize(("scene", "count"), [("count", 500_000), ("kind", 4), ("root", 500_000)])
def test_ranks_that_disagree_all_get_an_error(lab, scene, odd_rank, count):
    result = xrun(lab, *DEEP_TREE, "misbehave", scene, odd_rank, count)
    assert_ranks_report(result, 10, MISMATCH, f"rank {odd_rank} on")


@pytest.mark.parametrize(("odd_rank", "host"), [(4, "node4"), (7, "node7"), (9, "node7")])
def test_no_wait_outlives_a_dead_rank(lab, odd_rank, host):
    result = xrun(lab, *DEEP_TREE, "misbehave", "orphan", odd_rank, 500_000)
    assert_ranks_report(result, 9, PEER_LEFT, f"rank {odd_rank} on {host} left")
    result = xrun(lab, *DEEP_TREE, "misbehave", "crash", odd_rank, 500_000)
    assert result.returncode == 137
    assert only_message(result) == f"xrun: rank {odd_rank} on {host} was killed by SIGKILL"


def test_bytes_cross_a_deep_tree_unchanged(lab):
    data = random.Random(1).randbytes(3_000_000)
    assert output_of(xrun(lab, *DEEP_TREE, "--stdin", 9, "cat", input=data, text=False)) == data
    word = b"'\"$HOME `id`;*\\\n\xff"
    script = ["sh", "-c", 'printf %s%s "$1" "$V"', "-", word]
    result = lab.run("head", "env", b"V=" + word, "xrun", "-H", "node1", *script, text=False)
    assert output_of(result) == 2 * word


def test_floods_of_lines_cross_a_deep_tree_whole(lab):
    lines = output_of(xrun(lab, *DEEP_TREE, "--tag-output", "seq", 50_000)).splitlines()
    for rank in range(10):
        own = [line for line in lines if line.startswith(f"[{rank}] ")]
        assert own == [f"[{rank}] {number}" for number in range(1, 50_001)]


def test_what_belongs_to_the_launchers_host_stays_there_unless_forced(lab):
    env = {"CUDA_VISIBLE_DEVICES": "1,6", "TMPDIR": "/head", "DISPLAY": ":1", "MINE": "yes"}
    view = ["sh", "-c", "echo $(hostname) $MINE $CUDA_VISIBLE_DEVICES $XRUN_GPU $TMPDIR $DISPLAY"]
    result = xrun(lab, "-H", "head,node1", *view, env=env)
    assert sorted_lines(result) == ["head yes 1,6 0 /head :1", "node1 yes"]
    result = xrun(lab, "-H", "node1", "-x", "CUDA_VISIBLE_DEVICES", "-x", "TMPDIR", *view, env=env)
    assert output_of(result) == "node1 yes 1,6 0 /head\n"


def test_amds_lists_hold_only_on_the_launchers_host_however_it_is_reached(lab):
    env = {"ROCR_VISIBLE_DEVICES": "4,5", "HIP_VISIBLE_DEVICES": "1"}
    view = ["sh", "-c", "echo $(hostname) $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $XRUN_GPU"]
    result = xrun(lab, "--launcher", "ssh", "-H", "head,node1", *view, env=env)
    assert sorted_lines(result) == ["head 4,5 1 0", "node1"]


def test_a_program_or_directory_missing_on_one_host_is_named(lab):
    output_of(lab.run("node1", "sh", "-c", "mkdir /tmp/own; cp /bin/sleep /tmp/own"))
    result = xrun(lab, "-H", "node1:2,node2:2", "/tmp/own/sleep", 1000)
    assert result.returncode == 127
    assert only_message(result).startswith("xrun: node2: cannot run '/tmp/own/sleep'")
    result = xrun(lab, "-H", "node1:2,node2:2", "--wdir", "/tmp/own", "sleep", 1000)
    assert re.match("xrun: node2: .* directory '/tmp/own': No such", only_message(result))
    lab.assert_alice_runs_nothing(NODES)


def test_an_agent_of_another_version_is_named(lab):
    path, version, other = lab.copy_as_other_version("xrun-agent")
    result = xrun(lab, "-H", "node2", "--agent-path", path, "true")
    assert result.returncode == 125
    assert all(word in only_message(result) for word in ["node2", "mismatch", version, other])


def test_an_installation_may_have_shell_syntax_in_its_path(lab):
    folder = "a b'$(touch oops)"
    output_of(lab.run("head", "cp", "-r", f"{PREFIX}/bin", folder))
    assert output_of(lab.run("head", f"{folder}/xrun", "-H", "node1", "hostname")) == "node1\n"
    assert not (lab.home / "oops").exists()


@pytest.mark.parametrize("name", ["INT", "KILL"])
def test_nothing_outlives_the_launcher(lab, name):
    process, pid = start_sleepers(lab)
    output_of(lab.run("head", "kill", f"-{name}", pid))
    assert finish(process).returncode in {"INT": [130], "KILL": [137, -9]}[name]
    lab.assert_alice_runs_nothing(NODES)


@pytest.mark.parametrize("node", ["node1", "node3"])
def test_a_node_that_is_cut_off_is_named_and_ends_its_own_ranks(lab, node):
    process, _ = start_sleepers(lab, "--heartbeat-timeout", 2)
    lab.control("cut", node)
    try:
        result = finish(process)
        assert wait_until(lambda: "sleep" not in str(lab.processes_of_alice(node)))
    finally:
        lab.control("heal", node)
    assert result.returncode == 125
    assert f"agent on {node}: silent for 2 s" in only_message(result)
    lab.assert_alice_runs_nothing(NODES)


def test_the_umask_is_forwarded(lab):
    result = lab.run("head", "sh", "-c", "umask 077; xrun -H node1 sh -c umask")
    assert output_of(result) == "0077\n"


def test_a_stopped_launcher_is_waited_for_even_under_a_flood_of_output(lab):
    rank = "echo up; until [ -e resume ]; do seq 100000; done"
    job = ["xrun", "-H", "node[1-3]", "--fanout", 2, "--heartbeat-timeout", 1, "sh", "-c", rank]
    process = lab.start("head", "sh", "-c", 'echo $$; exec "$@"', "-", *job)
    pid, _ = process.stdout.readline().strip(), process.stdout.readline()
    lab.admin("head", f"kill -STOP {pid}; sleep 3; touch ~alice/resume; kill -CONT {pid}")
    os.killpg(process.pid, signal.SIGCONT)  # nsenter stops itself along with its child
    result = finish(process)
    assert (result.returncode, result.stderr) == (0, "")
