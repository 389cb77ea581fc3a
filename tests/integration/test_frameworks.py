"""What ranks are told for PyTorch, JAX and Horovod, and the HTTP store on loopback."""

import errno
import http.client
import os
import socket
import subprocess
from pathlib import Path

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until


def show(*names):
    return ["sh", "-c", "echo " + " ".join(f"${{{name}-unset}}" for name in names)]


def test_ranks_are_described_as_by_torchrun(xrun):
    names = "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE MASTER_ADDR"
    words = ["--launcher", "local", "-H", "a:2,b:1", "--map-by", "node"]
    assert sorted_lines(xrun(*words, *show(*names.split()))) == [
        "0 3 0 2 0 2 127.0.0.1",
        "1 3 0 1 1 2 127.0.0.1",
        "2 3 1 2 0 2 127.0.0.1",
    ]


def test_ranks_are_described_as_by_deepspeed_whatever_an_outer_one_left(xrun):
    outer = dict.fromkeys(["RANK", "WORLD_SIZE", "LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE"], "9")
    program = show("RANK", "LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE")
    result = xrun("--launcher", "local", "-H", "a:1,b:2", *program, env=outer)
    assert sorted_lines(result) == ["0 1 0 2", "1 2 1 2", "2 2 1 2"]


def test_a_local_size_of_the_users_own_stays(xrun):
    assert output_of(xrun(*show("LOCAL_SIZE"), env={"LOCAL_SIZE": "512"})) == "512\n"


@pytest.mark.parametrize("ending", ["true", "false", "kill -9 $PPID"])
def test_deepspeeds_buffer_is_removed_however_the_job_ends(xrun, ending):
    """The shell stands in for DeepSpeed here; the cluster tests run the real one."""
    name = "/dev/shm/deepspeed_allreduce_buffer_$(id -u)_${MASTER_ADDR}_${MASTER_PORT}_$RANK"
    script = f"touch {name} && echo {name} >&2 && sleep 0.2; {ending}"
    file = Path(xrun("-np", 1, "sh", "-c", script).stderr.splitlines()[0])
    assert file.parent == Path("/dev/shm")
    wait_until(lambda: not file.exists())


def test_horovod_counts_only_the_nodes_that_have_a_local_rank(xrun):
    names = ["RANK", "HOSTNAME", "LOCAL_RANK", "CROSS_RANK", "CROSS_SIZE", "CONTROLLER"]
    words = ["--launcher", "local", "-H", "a:1,b:2,c:2"]
    assert sorted_lines(xrun(*words, *show(*(f"HOROVOD_{name}" for name in names)))) == [
        "0 a 0 0 3 unset",
        "1 b 0 1 3 unset",
        "2 b 1 0 2 unset",
        "3 c 0 2 3 unset",
        "4 c 1 1 2 unset",
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--mpi"], "unset unset unset unset"),
        (["-x", "HOROVOD_CONTROLLER=MPI"], "unset unset unset unset"),
        (["--gloo"], "0 1 0 lo"),
        (["--mpi", "-x", "HOROVOD_CONTROLLER=gloo"], "0 1 0 lo"),
    ],
)
def test_horovod_on_mpi_is_not_described_as_to_gloo(xrun, words, expected):
    program = show("HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_GLOO_IFACE")
    assert output_of(xrun(*words, *program, env={"HOROVOD_RANK": "7"})) == expected + "\n"


def test_a_horovod_that_lacks_mpi_does_not_train_alone_in_silence(xrun):
    """Our own request stands in for the first one of such a build."""
    script = "exec 3<>/dev/tcp/127.0.0.1/$HOROVOD_GLOO_RENDEZVOUS_PORT; "
    script += r"printf 'PUT /global/0 HTTP/1.1\r\n\r\n' >&3; sleep 50"
    result = xrun("--mpi", "-np", 2, "bash", "-c", script)
    assert result.returncode == 2
    assert "Horovod is using Gloo" in only_message(result)


@pytest.fixture
def on_two_cpus(xrun):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("this takes two CPUs")
    return lambda *words, **options: sorted_lines(
        xrun(*words, preexec_fn=lambda: os.sched_setaffinity(0, cpus), **options)
    )


def test_ranks_that_share_cpus_get_a_share_of_threads(on_two_cpus):
    program = show("OMP_NUM_THREADS")
    assert on_two_cpus("-np", 2, *program) == 2 * ["1"]
    assert on_two_cpus("-np", 3, "--bind-to", "socket", *program).count("1") >= 2
    assert on_two_cpus("-np", 1, *program) == ["unset"]
    assert on_two_cpus("-np", 2, *program, env={"OMP_NUM_THREADS": "5"}) == 2 * ["5"]
    assert on_two_cpus("-np", 2, *program, env={"XRUN_OPT_FRAMEWORKS": "0"}) == 2 * ["unset"]
    own = ["-np", 1, *program, ":", "-np", 1, "-x", "OMP_NUM_THREADS=4", *program]
    assert on_two_cpus(*own) == ["1", "4"]


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        (["xrun"], {}, "unset"),
        (["xrun"], {"OMP_NUM_THREADS": "1"}, "1"),
        (["xrun", "-x", "OMP_NUM_THREADS"], {}, "1"),
        (["env", "OMP_NUM_THREADS=3", "xrun"], {}, "3"),
    ],
)
def test_an_inner_job_tells_the_outer_share_from_the_users(on_two_cpus, inner, outer, expected):
    assert on_two_cpus("-np", 2, *inner, *show("OMP_NUM_THREADS"), env=outer) == 2 * [expected]


def test_loopback_values_stay_on_one_machine(xrun):
    env = {"MASTER_ADDR": "localhost", "GLOO_SOCKET_IFNAME": "lo"}
    result = xrun("--launcher", "local", "-H", "a,b", *show(*env), env=env)
    assert (output_of(result), result.stderr) == (2 * "localhost lo\n", "")


def test_what_the_user_set_wins(xrun):
    env = {"MASTER_ADDR": "m", "MASTER_PORT": "12", "GLOO_SOCKET_IFNAME": "ib0"}
    names = [*env, "LOCAL_RANK", "JAX_COORDINATOR_ADDRESS"]
    env["JAX_COORDINATOR_PORT"] = "34"
    result = xrun("-np", 2, "-x", "LOCAL_RANK=0", *show(*names), env=env)
    assert (output_of(result), result.stderr) == (2 * "m 12 ib0 0 127.0.0.1:34\n", "")


def test_a_world_size_that_is_not_the_jobs_is_kept_and_pointed_out(xrun):
    result = xrun("-np", 2, *show("WORLD_SIZE"), env={"WORLD_SIZE": "16"})
    assert output_of(result) == "16\n16\n"
    assert "has 2 ranks, but WORLD_SIZE is set to '16'" in only_message(result)
    assert xrun("-x", "WORLD_SIZE=16", "true").stderr == ""


def test_an_inner_job_inherits_nothing_that_describes_the_outer_one(xrun):
    own = ["MASTER_PORT", "TORCHELASTIC_RUN_ID", "JAX_COORDINATOR_ADDRESS"]
    own += ["HOROVOD_GLOO_RENDEZVOUS_PORT"]
    script = show("RANK", "WORLD_SIZE", "HOROVOD_RANK", "HOROVOD_SIZE", *own)[-1]
    result = xrun("sh", "-c", f"{script}; xrun -np 2 sh -c '{script}' | sort")
    outer, *inner = (line.split() for line in output_of(result).splitlines())
    assert [words[:4] for words in inner] == [["0", "2", "0", "2"], ["1", "2", "1", "2"]]
    assert inner[0][4:] == inner[1][4:]
    assert not set(inner[0][4:]) & set(outer[4:])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["0 0", "1 1"]),
        (["--gpu-bind", "isolate"], ["0 0", "1 0"]),
        (["--gpus-per-rank", 2], ["0 0,1", "1 2,3"]),
        (["--gpu-bind", "none"], ["0 unset", "1 unset"]),
    ],
)
def test_local_rank_counts_ranks_and_jax_is_told_the_gpus(xrun, options, expected):
    program = show("LOCAL_RANK", "JAX_LOCAL_DEVICE_IDS")
    result = xrun("-np", 2, *options, *program, env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"})
    assert sorted_lines(result) == expected


def test_the_frameworks_variables_can_be_turned_off(xrun):
    program = show("RANK", "MASTER_PORT", "HOROVOD_GLOO_RENDEZVOUS_PORT", "PYTHONUNBUFFERED")
    result = xrun(*program, env={"XRUN_OPT_FRAMEWORKS": "0", "RANK": "16"})
    assert output_of(result) == "16 unset unset unset\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-x", "XRUN_OPT_FRAMEWORKS=no"], "XRUN_OPT_FRAMEWORKS is 0 or 1, not 'no'"),
        (["--tf-config", "-np", 2049], "at most 2048 ranks, but the job has 2049"),
    ],
)
def test_bad_input_is_refused(xrun, words, message):
    result = xrun(*words, "true")
    assert result.returncode == 2
    assert message in only_message(result)


@pytest.fixture
def port_named(xrun):
    """Starts a job that lasts as long as the test, and reads a port from its rank's environment."""
    jobs = []

    def read(name):
        jobs.append(xrun.start("sh", "-c", f"echo ${name}; cat", stdin=subprocess.PIPE))
        return int(jobs[-1].stdout.readline())

    yield read
    for job in jobs:
        output_of(finish(job))


def test_master_port_is_held_for_a_server(port_named):
    address = "127.0.0.1", port_named("MASTER_PORT")
    with socket.socket() as plain, pytest.raises(OSError) as refusal:
        plain.bind(address)
    assert refusal.value.errno == errno.EADDRINUSE
    socket.create_server(address).close()


def ask(port, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request(method, path, body)
    response = connection.getresponse()
    return response.status, response.read()


def test_the_store_keeps_replaces_and_deletes_any_bytes(port_named):
    port = port_named("HOROVOD_GLOO_RENDEZVOUS_PORT")
    assert ask(port, "GET", "/s/k") == (404, b"")
    for value in [b"one", b"", bytes(range(256)) * 4096]:
        assert ask(port, "PUT", "/s/k", value) == (200, b"")
        assert ask(port, "GET", "/s/k") == (200, value)
    assert ask(port, "GET", "/other/k") == (404, b"")
    assert ask(port, "DELETE", "/s/k") == (200, b"")
    assert ask(port, "GET", "/s/k") == (404, b"")


def test_bad_and_unfinished_requests_do_the_store_no_harm(port_named):
    port = port_named("HOROVOD_GLOO_RENDEZVOUS_PORT")
    socket.create_connection(("127.0.0.1", port)).close()
    with socket.create_connection(("127.0.0.1", port)) as unfinished:
        unfinished.sendall(b"PUT /s/k HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf")
        too_long = (413, b"the body is longer than 1048576 bytes\n")
        assert ask(port, "PUT", "/s/k", bytes(2**20 + 1)) == too_long
        assert ask(port, "GET", "/s/" + "k" * 2000)[0] == 414
        assert ask(port, "GET", "/k") == (400, b"the path is not /SCOPE/KEY\n")
        assert ask(port, "POST", "/s/k")[0] == 501
    assert ask(port, "GET", "/s/k") == (404, b"")


def test_a_caller_that_has_finished_sending_is_still_answered(port_named):
    address = "127.0.0.1", port_named("HOROVOD_GLOO_RENDEZVOUS_PORT")
    with socket.create_connection(address, timeout=30) as caller:
        caller.sendall(b"GET /s/k HTTP/1.0\n\n")
        caller.shutdown(socket.SHUT_WR)
        assert caller.makefile("rb").read().startswith(b"HTTP/1.1 404 Not Found\r\n")
