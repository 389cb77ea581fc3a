"""What --preload says and does when an import is unsafe, fails or hangs."""

import os
import re
import signal

import pytest

from support import cuda_stand_ins
from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.preloading import PYTHON, imports_of, is_gone, preloaded, servers_of

WITHOUT = "starting without --preload, since "


HAZARDS = {
    "import os; os.environ.get('LOCAL_RANK')": "read LOCAL_RANK, which differs between ranks",
    "import ctypes; ctypes.CDLL(None).getenv(b'RANK')": "read RANK, which differs between ranks",
    "import os; saved = os.environ.copy()": "kept a copy of the environment",
    "import threading as t; t.Thread(target=t.Event().wait, name='idle', daemon=True).start()": (
        "started a thread ('idle')"
    ),
    "import subprocess as s; child = s.Popen('cat', stdin=s.PIPE)": "started a process",
    "import socket; held = socket.socket()": "left socket open",
    "import mmap; memory = mmap.mmap(-1, 1)": "made shared memory",
    "import tempfile as t; d = t.TemporaryDirectory(); f = open(d.name + '/log', 'w')": (
        "kept using the temporary folder"
    ),
    "import sys; sys.path.insert(0, 'vendored')": "changed the start of sys.path",
    "import os; os.system('true & sleep 600 &')": "started a process, which",
    "import signal; signal.setitimer(signal.ITIMER_REAL, 600)": "set a timer",
    "import fcntl; held = open(__file__); fcntl.flock(held, fcntl.LOCK_SH)": "kept a lock on",
}


@pytest.mark.parametrize("deed", HAZARDS, ids=HAZARDS.values())
def test_an_unsafe_import_is_named_once_and_ranks_start_normally(xrun, add_file, deed):
    add_file("site-packages/risky.py", deed)
    code = "import os, sys; print('risky' in sys.modules)\n"
    code += "sys.exit(os.environ['RANK'] + os.environ['XRUN_ATTEMPT'] == '00')"
    result = xrun(*preloaded(code, "--max-restarts", 1, modules="marker,risky"))
    assert set(sorted_lines(result)) == {"False"}
    assert result.stderr.count("--preload") == 1
    assert f"{WITHOUT}importing risky {HAZARDS[deed]}" in result.stderr
    assert "left behind" not in result.stderr


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("import os; os.abort()", "the fork server was killed by SIGABRT while importing risky"),
        ("import absent", "importing risky raised ModuleNotFoundError: No module named 'absent'"),
    ],
)
def test_an_import_that_fails_is_named(xrun, add_file, module, reason):
    add_file("site-packages/risky.py", module)
    result = xrun(*preloaded("print('ran')", modules="risky"))
    assert sorted_lines(result) == ["ran", "ran"]
    assert only_message(result).endswith(WITHOUT + reason)


def test_an_import_that_starts_cuda_is_named_and_one_that_loads_it_is_not(
    xrun, add_file, build_dir
):
    add_file("site-packages/loads.py", "import ctypes; cuda = ctypes.CDLL('libcuda.so.1')")
    add_file("site-packages/starts.py", "from loads import cuda; cuda.cuInit(0)")
    code = "import marker, loads; print(loads.cuda.cuInit(0))"
    env = cuda_stand_ins.environment(build_dir) | {"STAND_IN_GPUS": "2"}
    forked = xrun(*preloaded(code, modules="marker,loads"), env=env)
    assert (sorted_lines(forked), imports_of(xrun, "marker")) == (["0", "0"], 1)
    spawned = xrun(*preloaded(code, modules="starts"), env=env)
    assert sorted_lines(spawned) == ["0", "0"]
    assert f"{WITHOUT}importing starts started CUDA" in spawned.stderr


@pytest.mark.parametrize("module", ["mpi4py", "mpi4py.MPI"])
def test_mpi_starts_only_in_ranks(xrun, module):
    pytest.importorskip("mpi4py", reason="scripts/install-mpis installs mpi4py")
    code = "from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(1))"
    result = xrun(*preloaded(code, "-v", modules=module))
    assert sorted_lines(result) == ["2", "2"]
    assert "xrun: watching Open MPI" in result.stderr or "xrun: watching MPI" in result.stderr
    said = re.findall(f"{WITHOUT}(.*?),", result.stderr)
    assert said == ([] if module == "mpi4py" else ["importing mpi4py.MPI started MPI"])


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["sh", "-c", f"{PYTHON} main.py"], "'sh' is neither Python's own program nor a script"),
        (["./python", "main.py"], "'./python' is neither"),
        ([PYTHON, "-I", "main.py"], "with -I, Python skips xrun's hook"),
        (["./isolated"], "with -E, Python skips xrun's hook"),
    ],
)
def test_a_program_that_cannot_be_forked_runs_once_in_each_rank(xrun, add_file, command, reason):
    program = "open('runs', 'a').write('ran ')"
    add_file("main.py", program)
    add_file("isolated", f"#!{PYTHON} -sE\n{program}")
    add_file("python", f'#!/bin/sh\nexec {PYTHON} "$@"')
    result = xrun("-np", 2, "--preload", "marker", *command)
    assert output_of(result) == "" and WITHOUT + reason in only_message(result)
    assert (xrun.directory / "runs").read_text() == "ran ran "


def test_each_program_has_its_own_server(xrun, add_file):
    python = [PYTHON, "-c", "import sys; print(sys.argv[1], 'marker' in sys.modules)"]
    programs = ["-np", 2, *python, "a", ":", "-np", 1, "echo", "b", ":", "-np", 2, *python, "c"]
    result = xrun("--preload", "marker", *programs)
    assert sorted_lines(result) == ["a True", "a True", "b", "c True", "c True"]
    assert "'echo' is neither" in only_message(result)


def test_a_module_that_does_not_exist_ends_the_job(xrun, add_file):
    result = xrun(*preloaded("print('ran')", "--max-restarts", 3, modules="marker,tourch.nn"))
    assert (result.returncode, result.stdout) == (127, "")
    assert only_message(result).endswith(f"--preload: {PYTHON} has no module named 'tourch.nn'")


@pytest.mark.parametrize("name", ["torch,", "pytorch-lightning", "a..b", "src/model.py"])
def test_a_bad_name_is_refused(xrun, name):
    result = xrun("--preload", name, "true")
    assert result.returncode == 2 and "--preload takes Python modules" in result.stderr


def test_an_import_that_hangs_has_a_deadline(xrun, add_file):
    add_file("site-packages/stuck.py", "import time; time.sleep(600)")
    result = xrun(*preloaded("", "--start-timeout", 3, modules="marker,stuck"))
    assert result.returncode == 124
    assert only_message(result).endswith("3 s (--start-timeout) importing stuck for --preload")
    assert is_gone(servers_of(xrun)[0])


def test_ctrl_c_during_the_imports_ends_the_job(xrun, add_file):
    add_file("site-packages/stuck.py", "import time; open('stuck', 'w').close(); time.sleep(600)")
    job = xrun.start(*preloaded("print('ran')", "--max-restarts", 1, modules="marker,stuck"))
    wait_until((xrun.directory / "stuck").exists)
    os.killpg(job.pid, signal.SIGINT)
    result = finish(job)
    assert result.returncode == 128 + signal.SIGINT
    assert result.stdout == "" and "Traceback" not in result.stderr
    assert all(map(is_gone, servers_of(xrun)))


def test_a_variable_that_comes_too_late_for_an_import_is_named(xrun, add_file):
    add_file("site-packages/tuned.py", "import os; os.getenv('EARLY'), os.getenv('LATE')")
    program = "import os\nos.environ['EARLY'] = '1'\nimport tuned\nos.environ['LATE'] = '1'"
    result = xrun("-np", 2, "--preload", "tuned", PYTHON, add_file("main.py", program))
    assert output_of(result) == ""
    assert "main.py:2 sets EARLY, but a module of --preload has already" in only_message(result)
