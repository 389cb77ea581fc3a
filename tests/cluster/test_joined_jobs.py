"""Jobs that have one xrun on each node, as with torchrun."""

import itertools
import json
import re
import time

import pytest

from support.batch_jobs import sbatch
from support.commands import SOURCE_DIR, finish, only_message, output_of, sorted_lines, wait_until
from support.lab import running_lab
from support.mpis import build_with_pmi2, mpi_program, sums
from support.python_ranks import python_of
from support.standing_job import state_of

NODES = ["node1", "node2", "node3"]
WAIT = "echo up; exec sleep 600"
ports = itertools.count(21000)


@pytest.fixture(scope="module")
def running(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as lab:
        program = SOURCE_DIR / "tests/programs/frameworks/pytorch_ddp.py"
        lab.write(program.name, program.read_text())
        yield lab


@pytest.fixture
def lab(running):
    yield running
    running.assert_alice_runs_nothing(NODES)


class Job:
    """Starts xruns that meet on node1, at a port of their own."""

    def __init__(self, lab, *flags):
        self.lab = lab
        self.port = next(ports)
        self.flags = ["--rdzv-endpoint", f"node1:{self.port}", *flags]

    def start(self, node, script, *flags, **options):
        argv = ["xrun", *self.flags, *flags, "--no-python", "sh", "-c", script]
        return self.lab.start(node, *argv, **options)

    def start_all(self, script, nodes=NODES):
        return [self.start(node, script, "--nnodes", len(nodes)) for node in nodes]

    def await_callers(self, count):
        sockets = f"ss -Htn state established sport = {self.port}"
        wait_until(lambda: len(self.lab.admin("node1", sockets).splitlines()) == count)


def await_line(stream, text):
    """Byte by byte, so that later output is left for finish()."""
    line = b""
    while not line.endswith(b"\n"):
        line += (byte := stream.buffer.raw.read(1))
        assert byte, line
    assert text in line.decode()


def await_ranks(xruns):
    for xrun in xruns:
        await_line(xrun.stdout, "up")


def signal_xrun(lab, node, signal):
    lab.admin(node, f"kill -{signal} {lab.admin(node, 'ps -C xrun -o pid=')}")


def test_each_node_runs_its_own_command_and_prints_its_own_ranks(lab):
    job = Job(lab, "--nnodes", 3, "--fanout", 1)
    script = "echo $RANK/$WORLD_SIZE $GROUP_RANK $MASTER_ADDR:$MASTER_PORT $WORD $PWD"
    last = job.start("node2", script, "--node_rank=2", "--wdir=/tmp", env={"WORD": "c"})
    middle = job.start("node3", f"{script} b", "--node_rank=1", "--nproc_per_node=2")
    first = job.start("node1", script, "--node_rank=0", env={"WORD": "a"})
    master = f"node1:{job.port}"
    results = [finish(xrun) for xrun in (first, middle, last)]
    assert [sorted_lines(result) for result in results] == [
        [f"0/4 0 {master} a /home/alice"],
        [f"1/4 1 {master} /home/alice b", f"2/4 1 {master} /home/alice b"],
        [f"3/4 2 {master} c /tmp"],
    ]
    assert [result.stderr for result in results] == ["", "", ""]
    key = lab.home / ".xrun/key"
    assert key.stat().st_mode & 0o777 == 0o600 and list(key.parent.iterdir()) == [key]


def test_pytorch_trains_twice_at_one_master_port(lab):
    command = f"xrun --nnodes 2 --master_addr node1 --node_rank $0 {python_of('pytorch')}"
    script = f"{command} pytorch_ddp.py && {command} pytorch_ddp.py"
    xruns = [lab.start(NODES[rank], "sh", "-c", script, rank) for rank in (1, 0)]
    for rank, xrun in zip((1, 0), xruns, strict=True):
        lines = re.findall("(?m)^rank .*", output_of(finish(xrun, timeout=300)))
        assert lines == 2 * [f"rank {rank} of 2: weight 10.0, gradient 1.5"]


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"])
def test_mpi_under_srun(lab, mpi):
    flags = f"--nnodes 2 --nproc-per-node 2 --rdzv-endpoint node1:{next(ports)}"
    script = f"srun xrun {flags} {mpi_program(lab, mpi)}"
    assert sorted(sbatch(lab, "-w node1,node2 -N2 -c2", script).splitlines()) == sums(4)


def test_under_srun_a_failure_is_told_once_and_ranks_get_their_nodes_gpus(lab):
    flags = (
        f"--nnodes 3 --nproc_per_node gpu --rdzv_backend c10d --rdzv_endpoint node2:{next(ports)}"
    )
    rank = "echo gpu $XRUN_GPU of $CUDA_VISIBLE_DEVICES; touch up$RANK"
    rank += "; while [ $(ls up? | wc -l) != 6 ]; do sleep .05; done; [ $RANK != 5 ] || exit 9"
    script = f"srun xrun {flags} --node_rank 0 sh -c '{rank}'; echo status $?"
    output = sbatch(lab, "-N3 --gres=gpu:2", script)
    assert sorted(re.findall("(?m)^gpu .*", output)) == 3 * ["gpu 0 of 0,1"] + 3 * ["gpu 1 of 0,1"]
    assert len(re.findall("(?m)^xrun: rank 5 on node3 .*status 9", output)) == 1, output
    assert "from the launcher" not in output and "status 9\n" in output


def test_one_xrun_without_an_endpoint_uses_the_allocation(lab):
    script = "xrun --nnodes 2 --nproc-per-node 2 --tee 1 sh -c 'echo $RANK $(hostname)'"
    lines = sorted(sbatch(lab, "-N3", script).splitlines(), key=lambda line: line[11:])
    assert lines == [f"[default{rank % 2}]:{rank} node{rank // 2 + 1}" for rank in range(4)]


def test_libxrun_names_a_late_rank_to_every_node(lab):
    job = Job(lab, "--init-timeout", 2)
    script = "[ $RANK = 1 ] && exec sleep 600; exec train"
    for result in map(finish, job.start_all(script, NODES[:2])):
        assert result.returncode == 124
        assert re.search("waiting for rank 1 on node2 to call xrun_init", result.stderr)


def test_several_xruns_on_one_machine(lab):
    job = Job(lab, "--rdzv-backend", "c10d")
    xruns = job.start_all(mpi_program(lab, "openmpi5"), 2 * ["node1"])
    assert sorted(output_of(finish(xrun)).strip() for xrun in xruns) == sums(2)


def test_spawned_ranks_are_printed_by_their_nodes_xrun(lab):
    job = Job(lab, "--universe-size", 4, "--tag-output")
    script = f"exec {mpi_program(lab, 'openmpi4', 'mpi_family')} children=2 where"
    for node, xrun in zip(NODES, job.start_all(script, NODES[:2]), strict=False):
        assert re.findall(r"\[1\.\d\] child \d on (\w+)", output_of(finish(xrun))) == [node]


def test_spawned_ranks_get_their_nodes_variables(lab):
    job = Job(lab, "--nnodes", 2)
    family = mpi_program(lab, "mpich5", "mpi_family")
    child = lab.write(
        "child.sh", f'#!/bin/sh\necho "got $WORD $X $ONLY."\nexec {family} "$@"\n', 0o755
    )
    script = f"exec {family} children=1 run={child} info:host=node2"
    env = {"MPIR_CVAR_CH4_NETMOD": "ofi"}
    first = job.start(
        "node1", script, "--node_rank=0", "-x", "X=1", env=env | {"WORD": "a", "ONLY": "a"}
    )
    second = job.start("node2", script, "--node_rank=1", "-x", "X=2", env=env | {"WORD": "b"})
    assert output_of(finish(first)) == "spawned: 3 ranks\n"
    assert output_of(finish(second)) == "got b 2 .\n"


def test_a_spawn_starts_where_its_parent_did_and_shuns_a_node_whose_ranks_have_ended(lab):
    build_with_pmi2(lab, "last")
    job = Job(lab, "--nnodes", 2)
    script = "exec last /home/alice/go node1 node1,node2"
    first = job.start("node1", script, "--node_rank=0")
    second = job.start("node2", script, "--node_rank=1", "--wdir=/usr")
    await_ranks([first, second])
    wait_until(lambda: lab.run("node1", "pgrep", "-x", "last").returncode == 1)
    lab.write("go", "")
    assert "the xrun on node1 takes no more ranks, since its own have ended" in finish(first).stderr
    assert sorted_lines(finish(second)) == ["child in /usr", "node1,node2: done", "node1: failed"]


def test_all_restart_and_each_keeps_its_own_logs(lab):
    job = Job(lab, "--max_restarts", 1, "-t", 1, "--log-dir", "logs", "--output-dir", "/tmp/out")
    script = "echo $XRUN_ATTEMPT; [ $RANK$XRUN_ATTEMPT != 10 ]"
    for xrun in job.start_all(script, NODES[:2]):
        assert output_of(finish(xrun)).endswith("[default0]:1\n")
    logs = lab.home.glob("logs/none_*/attempt_1/0/stdout.log")
    assert [log.read_text() for log in logs] == ["1\n", "1\n"]
    assert lab.admin("node2", "cd /tmp/out; ls; cat */stdout") == "rank.1\n0\n1\n"


def test_much_output_arrives_whole_though_it_is_read_late(lab):
    launcher, member = Job(lab).start_all("[ $RANK = 0 ] || seq 1000000", NODES[:2])
    assert output_of(finish(member)).split() == [str(number + 1) for number in range(1000000)]
    assert output_of(finish(launcher)) == ""


def test_a_member_that_cannot_write_ends_the_job(lab):
    job = Job(lab, "--nnodes", 2)
    with open("/dev/full", "w") as full:
        xruns = [job.start("node1", WAIT), job.start("node2", WAIT, stdout=full)]
    for result in map(finish, xruns):
        assert result.returncode == 125 and "cannot write to stdout" in result.stderr


@pytest.mark.parametrize(
    "node, signal, status, cause",
    [
        ("node1", "TERM", 143, "ending the job on SIGTERM"),
        ("node2", "TERM", 143, "the agent on node2 received SIGTERM"),
        ("node1", "KILL", 125, "lost contact with the launcher on node1"),
        ("node2", "KILL", 125, "lost contact with the agent on node2"),
    ],
)
def test_a_signal_to_any_xrun_ends_all(lab, node, signal, status, cause):
    xruns = Job(lab).start_all(WAIT)
    await_ranks(xruns)
    signal_xrun(lab, node, signal)
    for host, result in zip(NODES, map(finish, xruns), strict=True):
        if (host, signal) != (node, "KILL"):
            assert result.returncode == status and cause in result.stderr, (host, result)


def test_a_second_ctrl_c_at_a_member_cuts_only_its_own_grace_period_short(lab):
    script = (
        "trap 'echo told' INT TERM; echo up; until [ -e saved ]; do sleep .05; done; echo saved"
    )
    launcher, member = Job(lab, "--grace", "1h").start_all(script, NODES[:2])
    await_ranks([launcher, member])
    signal_xrun(lab, "node2", "INT")
    await_line(member.stdout, "told")
    signal_xrun(lab, "node2", "INT")
    assert finish(member).returncode == 130
    lab.write("saved", "")
    result = finish(launcher)
    assert (result.returncode, result.stdout) == (130, "told\nsaved\n")


@pytest.mark.parametrize("node, stopped", [("node1", NODES[:2]), ("node2", ["node2"])])
def test_ctrl_z_suspends_all_ranks_or_a_members_own_and_raises_no_alarm(lab, node, stopped):
    job = Job(lab, "--nnodes", 2, "--heartbeat-timeout", 2)
    script = f"echo $$ >/tmp/pid; echo up; until [ -e resumed{job.port} ]; do sleep .05; done"
    # Under a shell, since the lab's nsenter stops for good when its own child does.
    argv = ["sh", "-c", '"$@"; exit', "-", "xrun", *job.flags, "sh", "-c", script]
    xruns = [lab.start(host, *argv) for host in NODES[:2]]
    await_ranks(xruns)
    pids = {host: lab.admin(host, "cat /tmp/pid; rm /tmp/pid").strip() for host in NODES[:2]}
    signal_xrun(lab, node, "TSTP")
    wait_until(lambda: all(state_of(lab, host, pids[host]) in "TD" for host in stopped))
    time.sleep(3)
    assert all(state_of(lab, host, pids[host]) != "T" for host in pids if host not in stopped)
    lab.write(f"resumed{job.port}", "")
    signal_xrun(lab, node, "CONT")
    assert [(result.returncode, result.stderr) for result in map(finish, xruns)] == 2 * [(0, "")]


def test_a_user_signal_to_all_xruns_reaches_each_rank_once(lab):
    script = "trap 'echo told' USR1; echo up; until [ -e over ]; do sleep .05; done 2>/dev/null"
    xruns = Job(lab).start_all(script, NODES[:2])
    await_ranks(xruns)
    pids = [lab.admin(node, "ps -C xrun -o pid=").strip() for node in NODES[:2]]
    kills = zip(NODES, pids, strict=False)
    for killer in [lab.start(node, "kill", "-USR1", pid) for node, pid in kills]:
        output_of(finish(killer))
    for xrun in xruns:
        await_line(xrun.stdout, "told")
    lab.write("over", "")
    assert [output_of(finish(xrun)) for xrun in xruns] == ["", ""]


def test_both_sides_of_a_cut_end(lab):
    xruns = Job(lab, "--heartbeat-timeout", 2).start_all(WAIT, NODES[:2])
    await_ranks(xruns)
    lab.control("cut", "node2")
    try:
        launcher, member = map(finish, xruns)
    finally:
        lab.control("heal", "node2")
    assert launcher.returncode == 125 and "the agent on node2" in launcher.stderr
    assert member.returncode == 125 and "the launcher on node1" in member.stderr


def test_a_range_of_nodes_starts_with_those_that_came_and_goes_on_without_one(lab):
    job = Job(lab, "--nnodes=1:3", "--rdzv-backend=c10d", "--output-dir", "shrunk")
    script = f"[ $XRUN_ATTEMPT = 0 ] && {WAIT.replace(';', ' &&')}; echo $WORLD_SIZE"
    first, lost, last = xruns = [job.start(node, script) for node in NODES]
    await_ranks(xruns)
    signal_xrun(lab, "node2", "TERM")
    assert finish(lost).returncode == 143
    assert output_of(finish(first)) == output_of(finish(last)) == "2\n"
    assert (lab.home / "shrunk/rank.1/stdout").read_text() == "up\n2\n"
    alone = job.start("node1", "echo $WORLD_SIZE", "--rdzv-conf", "last_call_timeout=0")
    assert output_of(finish(alone)) == "1\n"


def test_a_missing_node_rank_is_named_on_every_node(lab):
    job = Job(lab, "--nnodes", 3)
    member = job.start("node3", "true", "--node-rank", 2)
    launcher = job.start("node1", "true", "--node-rank", 0, "--start-timeout", 3)
    for result in map(finish, [launcher, member]):
        assert result.returncode == 124
        assert "waiting for node rank 1 to join at node1" in only_message(result)
        assert "2 of 3 here: node1, node3" in result.stderr


@pytest.mark.parametrize("ranks, doubled", [((0, 1, 1), 1), ((0, 0, 1), 0)])
def test_a_doubled_node_rank_is_named_on_every_node(lab, ranks, doubled):
    job = Job(lab, "--nnodes", 3)
    pairs = zip(NODES, ranks, strict=False)
    xruns = [job.start(node, "true", "--node-rank", rank) for node, rank in pairs]
    for result in map(finish, xruns):
        assert result.returncode == 2
        assert f"two xruns have node rank {doubled}, on node" in only_message(result)


def test_an_xrun_that_comes_after_a_doubled_rank_is_told_too(lab):
    job = Job(lab, "--nnodes", 4)
    launcher, *doubles = [
        job.start(node, "true", "--node-rank", int(node != "node1")) for node in NODES
    ]
    results = [*map(finish, doubles), finish(job.start("node2", "true", "--node-rank", 2))]
    for result in [*results, finish(launcher)]:
        assert result.returncode == 2 and "two xruns have node rank 1" in only_message(result)


def test_each_node_names_its_own_gpus(lab):
    job = Job(lab, "--num_machines", 2, "--num_processes", 2)
    script = "echo $CUDA_VISIBLE_DEVICES"
    xruns = [job.start("node1", script, "--gpu_ids", 1), job.start("node2", script, "--gpu_ids", 3)]
    assert [output_of(finish(xrun)) for xrun in xruns] == ["1\n", "3\n"]


def test_a_member_whose_output_is_not_read_is_named(lab):
    launcher, member = Job(lab).start_all("[ $RANK = 0 ] || seq 50000", NODES[:2])
    await_line(launcher.stderr, "still waiting for the xrun on node2 to write its ranks' output")
    assert len(output_of(finish(member)).split()) == 50000 and finish(launcher).returncode == 0


def test_strangers_are_turned_away_with_the_remedy_and_the_job_still_forms(lab):
    job = Job(lab, "--nnodes", 2, "--rdzv-id", 1)
    launcher = job.start("node1", "echo $RANK")
    other_key = lab.write("other-key", "0123456789abcdef\n", 0o600)
    result = finish(job.start("node2", "true", "--key-file", other_key))
    assert result.returncode == 2 and "give all nodes the same --key-file" in only_message(result)
    await_line(launcher.stderr, "an xrun with another key was turned away")
    result = finish(job.start("node2", "true", "--rdzv-id", 2))
    assert result.returncode == 2 and "node2 has --rdzv-id '2'" in only_message(result)

    key = (lab.home / ".xrun/key").read_text().strip()
    copy = lab.write("copied-key", f"\ufeff{key}\r\n")
    result = finish(job.start("node2", "echo $RANK", "--key-file", copy))
    assert output_of(result) == "1\n" and "chmod 600" in only_message(result)
    assert output_of(finish(launcher)) == "0\n"


def test_an_xrun_of_another_version_is_named_on_both_nodes(lab):
    path, version, other = lab.copy_as_other_version("xrun")
    job = Job(lab, "--nnodes", 2)
    xruns = [
        job.start("node1", "true"),
        lab.start("node2", path, *job.flags, "--no-python", "true"),
    ]
    for result in map(finish, xruns):
        assert result.returncode == 125
        assert re.search(f"version mismatch: .*{version}.*{other}", only_message(result))


def test_is_host_chooses_the_launcher_among_xruns_on_one_machine(lab):
    job = Job(lab, "--nnodes", 2, "--rdzv-backend", "c10d")
    member = job.start("node1", "echo $RANK", "--rdzv-conf", "is_host=0")
    await_line(member.stderr, "waiting for the launcher")
    launcher = job.start("node1", "echo $RANK", "--rdzv-conf", "is_host=1")
    assert [output_of(finish(xrun)) for xrun in (launcher, member)] == ["0\n", "1\n"]


def test_deepspeeds_no_ssh_joins_though_there_is_a_host_file(lab):
    hosts = lab.write("deepspeed-hosts", "node1 slots=2\nnode2 slots=2\n")
    flags = ["--hostfile", hosts, "--no_ssh", "--num_nodes", 2, "--num_gpus", 2, "--no_local_rank"]
    flags += ["--master_addr", "node1", "--master_port", next(ports), "--no_python"]
    xruns = [
        lab.start(NODES[rank], "xrun", *flags, "--node_rank", rank, "sh", "-c", "echo $RANK")
        for rank in range(2)
    ]
    assert [sorted_lines(finish(xrun)) for xrun in xruns] == [["0", "1"], ["2", "3"]]


def test_an_xrun_may_be_started_again_before_the_job_begins(lab):
    job = Job(lab, "--nnodes", 3)
    xruns = {node: job.start(node, "echo $RANK") for node in NODES[:2]}
    for node in NODES[:2]:
        job.await_callers(1)
        signal_xrun(lab, node, "KILL")
        finish(xruns[node])
        xruns[node] = job.start(node, "echo $RANK")
    xruns["node3"] = job.start("node3", "echo $RANK")
    assert [output_of(finish(xrun)) for xrun in xruns.values()] == ["0\n", "1\n", "2\n"]


def test_a_launcher_that_never_comes_and_a_port_that_is_taken(lab):
    job = Job(lab, "--nnodes", 2)
    result = finish(job.start("node2", "true", env={"XRUN_OPT_START_TIMEOUT": 2}))
    assert result.returncode == 124
    assert re.search("the launcher at node1:.* to answer; .*refused", only_message(result))
    result = finish(job.start("node2", "true", "--rdzv-endpoint", "nowhere", "--timeout", 1))
    assert result.returncode == 124 and "waiting for the launcher at nowhere" in result.stderr
    web = lab.start("node1", "timeout", 60, "python3", "-m", "http.server", job.port)
    wait_until(lambda: lab.admin("node1", f"ss -Hltn sport = {job.port}"))
    result = finish(job.start("node1", "true"))
    lab.admin("node1", f"kill {lab.admin('node1', 'ps -C timeout -o pid=')}")
    finish(web)
    assert result.returncode == 125 and "is taken by another program" in only_message(result)


def test_a_members_agent_that_cannot_start_is_named_and_only_the_launcher_reports(lab):
    job = Job(lab, "--nnodes", 2, "--report", "/tmp/report.json")
    xruns = [job.start("node1", "true"), job.start("node2", "true", "--agent-path", "/none")]
    for result in map(finish, xruns):
        assert result.returncode == 125 and "cannot start the agent on node2" in result.stderr
    assert json.loads(lab.admin("node1", "cat /tmp/report.json"))["exit_status"] == 125
    assert lab.admin("node2", "ls /tmp/report.json 2>/dev/null || true") == ""
