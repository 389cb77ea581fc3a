"""Real PyTorch, JAX, TensorFlow and Horovod across nodes, with the decoy interface on."""

import contextlib
import json
import re
import subprocess

import pytest

from support.commands import SOURCE_DIR, finish, output_of, sorted_lines, wait_until
from support.lab import PATH, running_lab
from support.mpis import sums
from support.python_ranks import python_of

UNEVEN = ["-H", "node1:2,node2:1"]
HOROVOD_UNEVEN = [
    "rank 0 of 3, local 0 of 2, cross 0 of 2: sum 6",
    "rank 1 of 3, local 1 of 2, cross 0 of 1: sum 6",
    "rank 2 of 3, local 0 of 1, cross 1 of 2: sum 6",
]
HOROVOD_EVEN = [
    f"rank {rank} of 4, local {rank % 2} of 2, cross {rank // 2} of 2: sum 10" for rank in range(4)
]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "3", "--slurm") as running:
        for program in (SOURCE_DIR / "tests/programs/frameworks").glob("*.py"):
            running.write(program.name, program.read_text())
        for program in (SOURCE_DIR / "docs/examples").glob("*.py"):
            running.write(program.name, program.read_text())
        yield running


def own_lines(output):
    """Without the frameworks' chatter."""
    return sorted(line for line in output.splitlines() if line.startswith("rank "))


def results(lab, *argv, **options):
    return own_lines(output_of(lab.run("head", *argv, timeout=300, **options)))


def trained(size):
    return [f"rank {r} of {size}: weight 10.0, gradient {(size + 1) / 2}" for r in range(size)]


@pytest.mark.parametrize("environment", ["horovod", "pytorch"])
def test_pytorch_trains_twice_whatever_an_outer_torchrun_left(lab, environment):
    stale = {"RANK": 7, "WORLD_SIZE": 8, "MASTER_ADDR": "head", "MASTER_PORT": 1}
    stale["TORCHELASTIC_USE_AGENT_STORE"] = True
    program = f"{python_of(environment)} pytorch_ddp.py"
    argv = ["xrun", "--port-range", "22000-22009", "-H", "node1:2,node2:2", "sh", "-ec"]
    assert results(lab, *argv, f"{program}; {program}", env=stale) == sorted(2 * trained(4))


def test_pytorch_trains_on_two_hosts_with_settings_meant_for_one(lab):
    env = {"MASTER_ADDR": "localhost", "MASTER_PORT": 29500, "GLOO_SOCKET_IFNAME": "lo"}
    argv = ["xrun", "-H", "node1,node2", python_of("pytorch"), "pytorch_ddp.py"]
    assert results(lab, *argv, env=env) == trained(2)


def weights_after(lab, python, example, hosts, size):
    """The example's ranks see different data, so their weights agree only if they train as one."""
    lines = results(lab, "xrun", "-H", hosts, python, f"train_{example}.py")
    found = [re.fullmatch(r"rank (\d+) of (\d+): weights (.*)", line).groups() for line in lines]
    assert [each[:2] for each in found] == [(str(rank), str(size)) for rank in range(size)]
    (weights,) = {float(each[2]) for each in found}
    return weights


def test_the_manuals_fsdp2_learns_the_same_on_one_node_and_on_two(lab):
    on_one = weights_after(lab, python_of("pytorch"), "fsdp2", "node1:2", 2)
    on_two = weights_after(lab, python_of("pytorch"), "fsdp2", "node1:2,node2:2", 4)
    assert on_one == pytest.approx(on_two, abs=1e-4)


@pytest.mark.parametrize("example", ["trainer", "accelerate", "deepspeed"])
def test_the_manuals_example_trains_on_one_node_and_on_two(lab, example):
    on_one = weights_after(lab, python_of("transformers"), example, "node1:2", 2)
    on_two = weights_after(lab, python_of("transformers"), example, "node1:2,node2:2", 4)
    assert on_one != on_two  # twice the ranks take half the steps, so it has trained
    assert "deepspeed" not in output_of(lab.run("node1", "ls", "/dev/shm"))


def test_torchrun_may_start_a_nodes_workers(lab):
    torchrun = (
        f"{python_of('horovod')} -m torch.distributed.run --nproc-per-node 2 --nnodes 2 "
        "--node-rank $XRUN_NODE_RANK --master-addr $MASTER_ADDR --master-port $MASTER_PORT"
    )
    argv = ["xrun", "-N", 1, "-H", "node1,node2", "sh", "-c", f"{torchrun} pytorch_ddp.py"]
    assert results(lab, *argv) == trained(4)


def test_jax_initialises_by_itself_under_sbatch(lab):
    xrun = f"xrun {python_of('jax')} jax_sum.py"
    batch_job(lab, "jax", ["-N2", "-n3"], f"{xrun}; touch jax.end")
    wait_until((lab.home / "jax.end").exists, timeout=300)
    output = (lab.home / "jax.out").read_text()
    assert own_lines(output) == sums(3), output
    assert "xrun:" not in output


def test_jax_sums_over_ssh_whatever_coordinator_it_inherits(lab):
    argv = ["xrun", *UNEVEN, "sh", "-ec", f"{python_of('jax')} jax_sum.py; exit"]
    assert results(lab, *argv, env={"JAX_COORDINATOR_ADDRESS": "localhost:12355"}) == sums(3)


def batch_job(lab, name, options, command):
    """Submits it, and returns its id. Its output gathers in NAME.out."""
    script = lab.write(f"{name}.sh", f"#!/bin/sh\nPATH={PATH}\n{command}\n")
    words = ["--parsable", "--open-mode=append", "-o", f"{name}.out", *options, script]
    return output_of(lab.run("head", "sbatch", *words)).strip()


def test_lightning_checkpoints_and_requeues_at_slurms_warning(lab):
    command = f"xrun {python_of('pytorch')} lightning_requeue.py && touch lightning.end"
    job = batch_job(lab, "lightning", ["-N2", "--ntasks-per-node=1", "--requeue"], command)
    output = lab.home / "lightning.out"

    def state():
        return output_of(
            lab.run("head", "squeue", "-h", "-t", "all", "-j", job, "-o", "%T")
        ).strip()

    def wait_for(condition):
        wait_until(lambda: condition() or state() in ["FAILED", "COMPLETED"], timeout=300)
        assert condition(), output.read_text()

    wait_for(lambda: len(list(lab.home.glob("training.*"))) == 2)
    output_of(lab.run("head", "scancel", "--signal=USR1", job))
    wait_for(lambda: state() == "PENDING")
    assert [path.name for path in lab.home.glob("*.ckpt")] == ["hpc_ckpt_1.ckpt"]
    # Slurm holds a requeued job back for two minutes.
    lab.admin("head", f"scontrol update job {job} starttime=now")
    wait_for((lab.home / "lightning.end").exists)
    assert own_lines(output.read_text()) == [
        f"rank {rank} of 2: SLURMEnvironment, torchelastic True, resumed {resumed}"
        for rank in range(2)
        for resumed in [False, True]
    ]


def test_lightning_keeps_torchruns_variables_where_slurms_would_mislead(lab):
    changes = ["SLURM_JOB_NAME=bash", "SLURM_NTASKS_PER_NODE", "TORCHELASTIC_RUN_ID=inner"]
    program = [python_of("pytorch"), "lightning_cluster.py", *changes]
    argv = ["salloc", "-N1", "-n2", "-Jtrain", "xrun", "-np", 1, *program, ":", "-np", 1, "true"]
    assert results(lab, *argv) == [
        "rank 0: SLURMEnvironment ",
        *(f"rank 0: TorchElasticEnvironment {change}" for change in changes),
    ]


def values_seen(lab, name, *words, env):
    """The different values that the ranks on two nodes have, and what xrun says."""
    result = lab.run("head", "xrun", *UNEVEN, *words, "printenv", name, env=env)
    return set(sorted_lines(result)), result.stderr


@pytest.mark.parametrize(
    "value",
    [
        *["localhost", "127.0.0.1", "127.3.2.1", "::1", "0.0.0.0", "::", ""],
        *["node1", "node2", "10.77.0.2", "head", "172.17.0.1", "no-such-host"],
    ],
)
def test_a_master_addr_that_does_not_lead_to_rank_0_is_replaced(lab, value):
    assert values_seen(lab, "MASTER_ADDR", env={"MASTER_ADDR": value}) == (
        {"10.77.0.1"},
        f"xrun: MASTER_ADDR is set to '{value}', which does not lead every host to rank 0 on "
        "node1, so the ranks get 10.77.0.1 instead; give -x MASTER_ADDR if you mean it\n",
    )


@pytest.mark.parametrize(
    ("name", "value", "mended"),
    [
        ("JAX_COORDINATOR_ADDRESS", "[::1]:1234", "10.77.0.1:1234"),
        ("JAX_COORDINATOR_ADDRESS", "node2:1234", "10.77.0.1:1234"),
        ("GLOO_SOCKET_IFNAME", "lo", "eth0"),
        ("TP_SOCKET_IFNAME", "lo", "eth0"),
        ("HOROVOD_GLOO_IFACE", "lo", "eth0"),
        ("NCCL_SOCKET_IFNAME", "=lo", "=eth0"),
    ],
)
def test_other_values_that_would_hang_are_replaced_unless_given_with_x(lab, name, value, mended):
    values, said = values_seen(lab, name, env={name: value})
    assert (values, said.count("\n")) == ({mended}, 1)
    assert said.startswith(f"xrun: {name} is set to '{value}', ")
    assert values_seen(lab, name, "-x", name, env={name: value}) == ({value}, "")


@contextlib.contextmanager
def alias_of_node1(lab, address, nodes):
    add = f"cp /etc/hosts /run/hosts; echo {address} master >>/etc/hosts"
    with contextlib.ExitStack() as changes:
        for node in nodes:
            changes.enter_context(lab.changed(node, add, "cat /run/hosts >/etc/hosts"))
        yield


def test_a_right_value_stays(lab):
    second = "ip address {} 10.77.0.101/24 dev eth0"
    right = [("MASTER_ADDR", "10.77.0.1"), ("MASTER_ADDR", "10.77.0.101")]
    right += [("MASTER_ADDR", "master"), ("JAX_COORDINATOR_ADDRESS", "master:1234")]
    right += [("GLOO_SOCKET_IFNAME", "docker0"), ("NCCL_SOCKET_IFNAME", "^lo,docker")]
    with (
        lab.changed("node1", second.format("add"), second.format("del")),
        alias_of_node1(lab, "10.77.0.101", ["node1", "node2"]),
    ):
        for name, value in right:
            words = ["--nic", "10.77.0.0/26"]
            assert values_seen(lab, name, *words, env={name: value}) == ({value}, "")
    assert values_seen(lab, "MASTER_ADDR", "-x", "MASTER_ADDR=::1", env={}) == ({"::1"}, "")


def test_a_name_that_only_some_hosts_know_is_replaced_on_all(lab):
    with alias_of_node1(lab, "10.77.0.1", ["node1"]):
        assert values_seen(lab, "MASTER_ADDR", env={"MASTER_ADDR": "master"})[0] == {"10.77.0.1"}


def test_an_inherited_master_addr_follows_rank_0_to_another_host(lab):
    script = """echo $XRUN_ATTEMPT $MASTER_ADDR
        [ $XRUN_ATTEMPT = 1 ] && exit
        [ $XRUN_RANK = 0 ] && read go && kill -9 $PPID; sleep 60"""
    argv = ["xrun", "--min-np", 2, "-H", "node1,node2,node3", "sh", "-c", script]
    with alias_of_node1(lab, "10.77.0.1", ["node1", "node2", "node3"]):
        job = lab.start("head", *argv, env={"MASTER_ADDR": "master"}, stdin=subprocess.PIPE)
        assert [job.stdout.readline() for _ in range(3)] == 3 * ["0 master\n"]
        result = finish(job, "go\n")
    assert output_of(result) == 2 * "1 10.77.0.2\n"
    assert "'master', which does not lead every host to rank 0 on node2" in result.stderr


def test_tensorflows_multi_worker_strategy(lab):
    program = [python_of("tensorflow"), "tensorflow_sum.py"]
    assert results(lab, "xrun", "--tf-config", *UNEVEN, *program) == sums(3)


def test_tf_config_lists_a_free_port_on_each_ranks_node(lab):
    listen = (
        "import json, os, socket; config = json.loads(os.environ['TF_CONFIG']);"
        "host, port = config['cluster']['worker'][int(os.environ['XRUN_RANK'])].split(':');"
        "socket.create_server((host, int(port)));"
        "print(os.environ['XRUN_RANK'], json.dumps(config))"
    )
    words = ["--tf-config", "--port-range", "22000-22009", "--map-by", "node", *UNEVEN]
    lines = sorted_lines(lab.run("head", "xrun", *words, "python3", "-c", listen))
    configs = [json.loads(line[2:]) for line in lines]
    workers = configs[0]["cluster"]["worker"]
    assert configs == [
        {"cluster": {"worker": workers}, "task": {"type": "worker", "index": rank}}
        for rank in range(3)
    ]
    assert [worker[:-1] for worker in workers] == [f"10.77.0.{node}:2200" for node in (1, 2, 1)]
    assert len(set(workers)) == 3


def test_horovod_with_mpi_as_its_manual_starts_it(lab):
    line = (
        "xrun -np 4 -H node1:2,node2:2 -bind-to none -map-by slot -x NCCL_DEBUG=INFO "
        "-x LD_LIBRARY_PATH -x PATH -mca pml ob1 -mca btl ^openib python horovod_sum.py mpi 1"
    )
    path = f"{python_of('horovod').parent}:{PATH}"
    assert results(lab, *line.split(), env={"PATH": path}) == HOROVOD_EVEN


def test_horovod_with_mpi_passes_for_mpi_in_its_own_tests(lab):
    """They initialise a second time, which MPI cannot do, if HOROVOD_RANK is set."""
    script = f"{python_of('horovod')} horovod_sum.py mpi $((${{HOROVOD_RANK+1}} + 1))"
    assert results(lab, "xrun", "--mpi", *UNEVEN, "sh", "-c", script) == HOROVOD_UNEVEN


def test_horovod_with_gloo_as_horovodrun_starts_it(lab):
    line = f"xrun --gloo -np 4 -H node1:2,node2:2 {python_of('horovod-gloo')} horovod_sum.py gloo 1"
    assert results(lab, *line.split()) == HOROVOD_EVEN


def test_horovods_elastic_recipe_is_restarted_and_told_so(lab):
    lab.write("discover", "#!/bin/sh\necho node1:1\necho node2:1\n", 0o755)
    line = "xrun -np 2 --min-np 1 --max-np 4 --host-discovery-script ./discover --reset-limit 1"
    result = lab.run("head", *line.split(), python_of("horovod"), "horovod_elastic.py", timeout=300)
    assert own_lines(output_of(result)) == [f"rank {r} of 2 began at step 0" for r in range(2)]
    assert result.stderr.count("xrun restarts the program when a rank fails") == 2


def test_horovod_with_gloo_initialises_again_and_again(lab):
    program = f"{python_of('horovod-gloo')} horovod_sum.py gloo 3"
    lines = results(lab, "xrun", "--gloo", *UNEVEN, "sh", "-ec", f"{program}; {program}")
    assert lines == sorted(6 * HOROVOD_UNEVEN)


def test_horovod_with_gloo_makes_process_sets(lab):
    program = [python_of("horovod-gloo"), "horovod_process_sets.py"]
    lines = results(lab, "xrun", "--gloo", *UNEVEN, *program)
    assert lines == 2 * ["rank 0 of 2: sum 4"] + 2 * ["rank 1 of 2: sum 4"]


def test_horovod_with_gloo_needs_no_flag_on_one_node(lab):
    lines = results(lab, "xrun", "-np", 2, python_of("horovod-gloo"), "horovod_sum.py", "gloo", 1)
    assert lines == [f"rank {r} of 2, local {r} of 2, cross 0 of 1: sum 3" for r in range(2)]


def test_horovod_on_a_loopback_address_is_explained(lab):
    program = [python_of("horovod-gloo"), "horovod_sum.py", "gloo", 1]
    words = ["-H", "node1,node2", "-x", "XRUN_OPT_RESOLVE_OWN_NAME=0"]
    result = lab.run("head", "xrun", *words, *program, timeout=300)
    assert result.returncode != 0
    assert "Horovod listens on 127.0.1.1, which other nodes cannot reach" in result.stderr


@pytest.mark.parametrize(
    ("env", "own"),
    [
        ({}, ["10.77.0.1", "10.77.0.2"]),
        ({"XRUN_OPT_LINE_BUFFER": 0}, ["10.77.0.1", "10.77.0.2"]),
        ({"XRUN_OPT_RESOLVE_OWN_NAME": 0}, ["127.0.1.1", "127.0.1.1"]),
        ({"XRUN_OPT_HOOKS": 0, "HOROVOD_CONTROLLER": "gloo"}, ["127.0.1.1", "127.0.1.1"]),
        ({"HOROVOD_CONTROLLER": "gloo", "LD_PRELOAD": "libm.so.6"}, ["10.77.0.1", "10.77.0.2"]),
        (
            {"HOROVOD_CONTROLLER": "gloo", "XRUN_OPT_RESOLVE_OWN_NAME": 0},
            ["127.0.1.1", "127.0.1.1"],
        ),
    ],
)
def test_a_hosts_own_name_means_its_proved_address(lab, env, own):
    resolve = (
        "from socket import *;"
        "print(*(getaddrinfo(name, 0)[0][4][0] for name in [gethostname(), 'node3']))"
    )
    result = lab.run("head", "xrun", "-H", "node1,node2", "python3", "-c", resolve, env=env)
    assert (sorted_lines(result), result.stderr) == ([f"{a} 10.77.0.3" for a in own], "")


def test_by_default_only_an_own_name_on_loopback_changes_and_only_between_hosts(lab):
    resolve = "from socket import *; print(getaddrinfo(gethostname(), 0)[0][4][0], end=' ');"
    resolve += "print(getaddrinfo('localhost', 0, AF_INET)[0][4][0])"
    move = "cp /etc/hosts /run/hosts; sed s/127.0.1.1/172.17.0.1/ /run/hosts >/etc/hosts"
    with lab.changed("node2", move, "cat /run/hosts >/etc/hosts"):
        result = lab.run("head", "xrun", "-H", "node1,node2", "python3", "-c", resolve)
    assert sorted_lines(result) == ["10.77.0.1 127.0.0.1", "172.17.0.1 127.0.0.1"]
    alone = lab.run("head", "xrun", "-H", "node1", "python3", "-c", resolve)
    assert output_of(alone) == "127.0.1.1 127.0.0.1\n"


def test_each_program_finds_only_its_own_keys_in_the_store(lab):
    """With our own client, through an agent that is not the root's child."""
    script = "for extra in 0 100 200; do python3 store_client.py $extra; done"
    argv = ["xrun", "--fanout", 2, "-H", "node1:1,node2:1,node3:2", "sh", "-ec", script]
    expected = [f"rank {rank} of 4: sum {total}" for rank in range(4) for total in (10, 410, 810)]
    assert results(lab, *argv) == expected


def test_the_store_turns_away_another_user(lab):
    script = "echo $HOROVOD_GLOO_RENDEZVOUS_PORT; cat"
    job = lab.start("node1", "xrun", "sh", "-c", script, stdin=subprocess.PIPE)
    port = int(job.stdout.readline())

    def ask(user, method):
        """The words of the response."""
        client = (
            f"import socket; store = socket.create_connection(('127.0.0.1', {port}));"
            f"store.send(b'{method} /s/k HTTP/1.1\\r\\nContent-Length: 3\\r\\n\\r\\n{user[:3]}');"
            "print(store.recv(999).decode())"
        )
        argv = ["runuser", "-u", user, "--", "python3", "-c", client]
        return output_of(lab.run("node1", *argv, root=True)).split()

    assert ask("alice", "PUT")[1] == "200"
    for method in ["GET", "PUT", "DELETE"]:
        assert ask("nobody", method)[1] == "403"
    assert ask("alice", "GET")[-1] == "ali"
    result = finish(job)
    assert result.returncode == 0
    assert result.stderr == "xrun: node1: the store for Horovod turned away another user\n"


# The tests' ranges lie below the ephemeral ports, which any earlier connection may still occupy.
PRINT_HELD_PORTS = "echo $MASTER_PORT ${JAX_COORDINATOR_ADDRESS#*:}"


def test_jobs_that_share_a_port_range_hold_different_ports(lab):
    argv = ["xrun", "--port-range", "22020-22023", "sh", "-c", f"{PRINT_HELD_PORTS}; cat"]
    jobs, ports = [], []
    for _ in range(3):
        jobs.append(lab.start("node3", *argv, stdin=subprocess.PIPE))
        ports.append(jobs[-1].stdout.readline().split())
    assert [finish(job).returncode for job in jobs] == [0, 0, 0]
    assert sorted(ports[0] + ports[1]) == ["22020", "22021", "22022", "22023"]
    assert ports[2] == []


def test_a_port_that_a_closed_connection_still_occupies_is_passed_over(lab):
    connect = (
        "import socket; server = socket.create_server(('127.0.0.1', 0));"
        "socket.create_connection(server.getsockname(), source_address=('', 22030)).close();"
        "server.accept()"
    )
    output_of(lab.run("node3", "python3", "-c", connect))
    result = lab.run("node3", "xrun", "--port-range", "22030-22031", "sh", "-c", PRINT_HELD_PORTS)
    assert output_of(result) == "22031 22031\n"


def test_tf_config_names_the_node_that_lacks_ports(lab):
    result = lab.run(
        "node3", "xrun", "--tf-config", "--port-range", "22020-22021", "-np", 3, "true"
    )
    assert result.returncode == 125
    assert "needs 3 ports on node3, one for each rank, but found 2 free" in result.stderr


def test_a_job_needs_no_network_at_all(lab):
    result = lab.run("node3", "unshare", "--net", "xrun", "-np", 2, "printenv", "RANK", root=True)
    assert (sorted_lines(result), result.stderr) == (["0", "1"], "")
