"""The Python package, from the build tree. Tensors and the wheel are in cluster/test_python.py."""

import os
import shutil
import signal
import sys

import pytest

from support import python_ranks
from support.commands import SOURCE_DIR, finish, only_message, output_of, run, wait_until
from support.python_ranks import PROGRAMS, assert_checks_pass, python_of


@pytest.fixture
def env(build_dir):
    return python_ranks.environment(build_dir)


@pytest.fixture
def scene(xrun, env):
    return lambda name: xrun("-np", 2, sys.executable, PROGRAMS / "scenes.py", name, env=env)


def test_arrays_buffers_numbers_and_objects(xrun, env):
    result = xrun("-np", 3, sys.executable, PROGRAMS / "host_arrays.py", env=env)
    assert_checks_pass(result, "host_arrays.py", 3)


def test_requests_groups_and_parts(xrun, env):
    result = xrun("-np", 3, sys.executable, PROGRAMS / "requests_and_groups.py", env=env)
    assert_checks_pass(result, "requests_and_groups.py", 3)


def test_without_a_launcher_it_is_a_world_of_one(env):
    result = run([sys.executable, PROGRAMS / "host_arrays.py"], env=env)
    assert_checks_pass(result, "host_arrays.py", 1)


def test_the_manuals_training_loop_with_frozen_and_unused_layers(xrun, env):
    argv = [python_of("pytorch"), PROGRAMS / "training_loop.py", SOURCE_DIR / "docs/python.md"]
    assert_checks_pass(xrun("-np", 2, *argv, env=env, timeout=180), "training_loop.py", 2)


def test_the_store(xrun, env):
    result = xrun("-np", 3, sys.executable, PROGRAMS / "store.py", env=env)
    assert_checks_pass(result, "store.py", 3)


def test_a_program_hosts_the_rendezvous_itself(env, tmp_path):
    guest = "import sys, xrun; xrun.Store(sys.argv[1], 'key').allgather('guest')"
    host = """if True:
        import subprocess, sys, xrun
        with xrun.RendezvousServer("127.0.0.1:0", "key", ranks=2) as server:
            address = f"127.0.0.1:{server.port}"
            guest = subprocess.Popen([sys.executable, "-c", sys.argv[1], address])
            store = xrun.Store(address, "key", rank=1)
        with store:  # rank 0, which keeps it, stays until it is closed
            names = store.allgather("host")
        print(names, guest.wait())
    """
    result = run([sys.executable, "-c", host, guest], env=env, cwd=tmp_path)
    assert output_of(result) == "[b'guest', b'host'] 0\n"


@pytest.mark.parametrize(
    "name",
    [
        "lives",
        "threads",
        "forks",
        "signals",
        "daemon_thread_in_a_call",
        "interrupted_request",
        "exit_with_requests_open",
    ],
)
def test_a_scene_that_ends_well(scene, name):
    result = scene(name)
    assert output_of(result) == "done\ndone\n"
    assert "Traceback" not in result.stderr, result.stderr


@pytest.mark.parametrize(
    "name", ["uncaught", "uncaught_beside_a_thread", "uncaught_beside_a_request"]
)
def test_an_uncaught_exception_ends_the_job_and_is_named(scene, name):
    result = scene(name)
    assert result.returncode == 1
    if name == "uncaught_beside_a_thread":  # otherwise the job may end before rank 0 tells
        assert "xrun.errors.AbortedError" in result.stderr
    assert "rank 1 on " in only_message(result)
    assert "uncaught KeyError('bad batch')" in only_message(result)


def test_a_dropped_request_that_fails_still_fails_the_program(scene):
    result = scene("dropped_request_that_fails")
    assert result.returncode == 1
    assert "MismatchError at exit: xrun_finalize: ranks disagree" in result.stderr


def test_a_rank_that_exits_is_blamed_and_not_its_victim(scene):
    result = scene("early_exit")
    assert result.returncode == 3, result.stderr
    assert only_message(result).startswith("xrun: rank 1 on ")


def test_ctrl_c_at_the_launcher_interrupts_a_waiting_rank(xrun, env, tmp_path):
    argv = [sys.executable, PROGRAMS / "scenes.py", "endless_wait"]
    job = xrun.start("-np", 2, "--grace", 60, *argv, env=env)
    wait_until((tmp_path / "waiting").exists)
    os.kill(job.pid, signal.SIGINT)
    # Rank 1 stays until then, so its leaving cannot be what ends the wait.
    assert "KeyboardInterrupt\n" in iter(job.stderr.readline, "")
    (tmp_path / "released").touch()
    assert finish(job).returncode in (-signal.SIGINT, 130)


@pytest.mark.parametrize("folder", ["lib/python", "target"])
def test_a_package_without_its_library_takes_no_other(build_dir, tmp_path, folder):
    shutil.copytree(build_dir / "lib/python/xrun", tmp_path / folder / "xrun")
    (tmp_path / "libxrun.so.1").symlink_to(build_dir / "lib/libxrun.so.1")
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = run([sys.executable, "-c", "import xrun"], cwd=tmp_path / folder, env=env)
    assert f"ImportError: the xrun in {tmp_path / folder} has no libxrun.so.1" in result.stderr
