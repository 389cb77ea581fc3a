"""--preload on one node, mostly with small made-up modules."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import cuda_stand_ins
from support.commands import finish, only_message, output_of, run, sorted_lines, wait_until
from support.preloading import FAIL_ONCE_TOLD, LOG_IMPORT, await_line
from support.python_ranks import PROGRAMS, python_of

PYTHON = sys.executable
WITHOUT = "starting without --preload, since "
STUCK_IN_SERVER = f"{LOG_IMPORT}\nimport time\nif os.getpid() != os.getpgid(0): time.sleep(600)"


@pytest.fixture
def write(xrun, tmp_path):
    """Makes a file. Those under site-packages/ count as installed."""
    xrun.env |= {"PYTHONPATH": f"{tmp_path}/site-packages", "PYTHONDONTWRITEBYTECODE": "1"}

    def make(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    make("site-packages/marker.py", LOG_IMPORT)
    return make


def preloaded(code, *options, modules="marker", ranks=2):
    return [*options, "-np", ranks, "--preload", modules, PYTHON, "-c", code]


def imports_of(xrun, module):
    return (xrun.directory / "imports").read_text().split().count(module)


def servers_of(xrun):
    """The pids of the processes that imported `marker`."""
    return list(map(int, re.findall(r"marker (\d+)", (xrun.directory / "imports").read_text())))


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def copies_in_advance(xrun):
    """Their pids, once both are the agent's children."""
    (server,) = servers_of(xrun)
    copies = list(set(map(int, run(["pgrep", "-g", server]).stdout.split())) - {server})
    parents = run(["ps", "-o", "ppid=", server, *copies]).stdout.split()
    return copies if len(parents) == 3 and len(set(parents)) == 1 else None


def restart_after(xrun, code, *awaited, before_restart=lambda: None):
    """Runs the code in two attempts. The first fails once xrun has said each awaited text."""
    job = xrun.start(*preloaded(f"{code}\n{FAIL_ONCE_TOLD}", "-v", "--max-restarts", 1))
    said = "".join(await_line(job.stderr, text) for text in awaited)
    wait_until(lambda: len(list(xrun.directory.glob("waiting.*"))) == 2)
    before_restart()
    (xrun.directory / "fail").touch()
    result = finish(job)
    result.stderr = said + result.stderr
    return result


@pytest.mark.parametrize(
    "command",
    [
        [PYTHON, "code/describe_rank.py", "one", "two words"],
        [PYTHON, "-uOW", "error", "-m", "code.describe_rank", "-x"],
        [PYTHON, "-c", "exec(open('code/describe_rank.py').read())", "one"],
        [PYTHON, "code"],
        ["./entry_point", "one"],
        ["code/through_env"],
        ["shims/python", "code/describe_rank.py"],
        ["--no-watch", "-x", "PYTHONUNBUFFERED=", PYTHON, "code/describe_rank.py"],
        ["--bind-to", "core", "--oversubscribe", "--stdin", 1, PYTHON, "code/describe_rank.py"],
        ["--wdir", "code", "-x", "LD_PRELOAD=libm.so.6", PYTHON, "describe_rank.py"],
        ["--nproc-per-node", 2, "code/describe_rank.py", "--local-rank=${local_rank}"],
    ],
    ids=lambda command: " ".join(map(str, command)).replace(PYTHON, "python")[:30],
)
def test_a_forked_rank_is_like_any_other(xrun, write, command):
    program = (PROGRAMS / "describe_rank.py").read_text()
    for name in ("describe_rank", "__main__"):
        write(f"code/{name}.py", program)
    write("code/__init__.py")
    write("entry_point", f"#!{PYTHON} -s\n{program}")
    write("code/through_env", f"#!/usr/bin/env {Path(PYTHON).name}\n{program}")
    write("shims/python", f'#!/bin/bash\nexec {PYTHON} "$@"\n')
    env = {"PATH": f"{Path(PYTHON).parent}:/usr/bin:/bin"}
    size = [] if "--nproc-per-node" in command else ["-np", 2]

    def ranks_with(*options):
        result = xrun(*options, *size, *command, input="typed", env=env, umask=0o027)
        assert result.stderr == ""
        return sorted(map(json.loads, output_of(result).splitlines()), key=lambda r: r["rank"])

    ordinary, forked = ranks_with(), ranks_with("--preload", "marker")
    assert [rank.pop("forked") for rank in ordinary + forked] == [False, False, True, True]
    assert forked == ordinary


def test_endings_are_those_of_any_rank(xrun, write):
    write("site-packages/tidy.py", "import atexit; atexit.register(print, 'the module tidies')")
    program = """import atexit, sys, tidy
atexit.register(print, 'the program tidies')
log = open('log', 'w'); log.write('never flushed')
def fail(): exec(sys.argv[1])
fail()"""
    for ending in ("sys.exit(7)", "1 / 0", "raise KeyboardInterrupt", "import os; os.abort()"):
        results = []
        for options in ([], ["--preload", "tidy"]):
            result = xrun(*options, PYTHON, write("main.py", program), ending)
            results.append([result.returncode, result.stdout, result.stderr])
            results[-1].append((xrun.directory / "log").read_text())
        assert results[0] == results[1]
        assert results[0][0] != 0


def test_modules_are_imported_once_for_all_ranks_and_attempts(xrun, write):
    """These are more ranks than are forked at once."""
    code = "import marker, os; print('{XRUN_ATTEMPT} {RANK}\\n'.format_map(os.environ), end='')\n"
    code += "os._exit(os.environ['RANK'] == '33' and os.environ['XRUN_ATTEMPT'] != '2')"
    result = xrun(*preloaded(code, "--max-restarts", 2, ranks=34))
    assert {f"2 {rank}" for rank in range(34)} <= set(output_of(result).splitlines())
    assert imports_of(xrun, "marker") == 1
    assert all("rank 33" in line for line in result.stderr.splitlines())  # and no leftovers
    assert is_gone(servers_of(xrun)[0])


def test_what_a_rank_leaves_behind_is_still_killed(xrun, write):
    code = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
    result = xrun(*preloaded(code, ranks=1))
    assert is_gone(int(output_of(result)))
    assert "sleep" in only_message(result) and "python" not in result.stderr


def test_what_imports_do_reaches_every_rank(xrun, write):
    write("data", "content")
    module = """import ctypes, logging, os, signal, sys
print('from Python'); ctypes.CDLL(None).puts(b'from C'); print('warned', file=sys.stderr)
logging.basicConfig(format='%(message)s')
os.environ['SET_BY_IMPORT'] = 'yes'
signal.signal(signal.SIGUSR1, lambda *_: print('handled'))
data, output = open('data'), os.dup(1)"""
    write("site-packages/loud.py", module)
    code = """import logging, loud, os, signal
logging.error('logged'); os.kill(os.getpid(), signal.SIGUSR1)
os.write(loud.output, f"{loud.data.read()} {os.environ['SET_BY_IMPORT']}\\n".encode())"""
    result = xrun(*preloaded(code, modules="loud"))
    assert sorted_lines(result) == sorted(2 * ["from Python", "from C", "handled", "content yes"])
    assert sorted(result.stderr.split()) == ["logged", "logged", "warned", "warned"]


@pytest.mark.parametrize("seed", ["", "5"])
def test_generators_differ_between_ranks_unless_an_import_chose_the_seed(xrun, write, seed):
    module = f"""import random, numpy
random.seed({seed}); numpy.random.seed({seed})
draws = [random.random, random.Random({seed}).random, numpy.random.rand,
         numpy.random.RandomState({seed}).rand, numpy.random.default_rng({seed}).random]"""
    write("site-packages/dice.py", module)
    code = "import dice; print(*(draw() for draw in dice.draws))"
    result = xrun(*preloaded(code, modules="dice"))
    first, second = map(str.split, sorted_lines(result))
    assert [one == other for one, other in zip(first, second, strict=True)] == [bool(seed)] * 5
    assert result.stderr == ""


@pytest.mark.parametrize("seed", [None, "", "5", "[5, 6]"])
def test_generators_that_an_import_used_and_restored_keep_their_kind(xrun, write, seed):
    module = "import random; from numpy import random as np\n"
    if seed is not None:
        module += f"random.seed({seed and 5}); np.seed({seed})\n"
    module += """random.random(); np.rand(5000); np.randn()
saved = random.getstate(), np.get_state()
random.seed(0); np.seed(0)
random.setstate(saved[0]); np.set_state(saved[1])"""
    write("site-packages/dice.py", module)
    code = "from dice import *; print(random.random(), np.randn(), np.rand())"
    result = xrun(*preloaded(code, modules="dice"))
    first, second = map(str.split, sorted_lines(result))
    assert [one == other for one, other in zip(first, second, strict=True)] == [bool(seed)] * 3
    assert result.stderr == ""


def test_an_imports_temporary_folder_is_there_for_every_rank_and_then_gone(xrun, write):
    module = """import os, pathlib, sys, tempfile
folder = tempfile.TemporaryDirectory(prefix='scratch', dir=os.getcwd())
file = pathlib.Path(folder.name, 'inner/made.py'); file.parent.mkdir(); file.write_text('True')
sys.path.append(folder.name); import inner.made"""
    write("site-packages/scratch.py", module)
    code = """import os, scratch, time
attempt = os.environ['XRUN_ATTEMPT']
if os.environ['RANK'] == '0':
    os.symlink(f'/proc/{os.getpid()}', attempt)
else:
    while not os.path.islink(attempt) or os.path.exists(attempt): time.sleep(0.01)
    print(scratch.file.read_text())
    exit(attempt == '0')"""
    result = xrun(*preloaded(code, "--max-restarts", 1, modules="scratch"))
    assert sorted_lines(result) == ["True", "True"] and "preload" not in result.stderr
    assert not list(xrun.directory.glob("scratch*"))


def test_signals_end_an_imports_children_but_not_the_server(xrun, write):
    module = """import os, signal, subprocess, time
ends = []
for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT):
    os.kill(os.getpid(), number)
    child = subprocess.Popen(['sleep', '5']); child.send_signal(number)
    ends.append(child.wait() == -number)
copy = os.fork() or time.sleep(5) or os._exit(0)
os.kill(copy, signal.SIGTERM); ends.append(os.waitpid(copy, 0)[1] == signal.SIGTERM)"""
    write("site-packages/parent.py", module)
    result = xrun(*preloaded("import parent; print(*parent.ends)", modules="parent", ranks=1))
    assert (output_of(result).split(), result.stderr) == (6 * ["True"], "")


def test_multiprocessing_works_in_every_way(xrun, write):
    program = """import multiprocessing, os
def rank(_): return os.environ['RANK']
if __name__ == '__main__':
    for method in ('fork', 'spawn', 'forkserver'):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(method, *pool.map(rank, [0]))"""
    result = xrun("-np", 2, "--preload", "multiprocessing.pool", PYTHON, write("main.py", program))
    methods = "fork", "forkserver", "spawn"
    assert sorted_lines(result) == [f"{method} {rank}" for method in methods for rank in (0, 1)]
    assert "--preload" not in result.stderr


def test_each_rank_shows_its_own_stack(xrun, write):
    program = """import os, time
def first(): time.sleep(600)
def second(): time.sleep(600)
print('up'); [first, second][int(os.environ['RANK'])]()"""
    job = xrun.start("-np", 2, "--preload", "marker", PYTHON, write("main.py", program))
    await_line(job.stdout, "up", count=2)

    def shows_both():
        status = output_of(xrun("--status", job.pid, "--stacks", env={"PATH": "/nonexistent"}))
        return re.search(r"first \(\S*main.py:2.*second \(\S*main.py:3", status, re.DOTALL)

    wait_until(shows_both)
    job.terminate()
    assert finish(job).returncode == 128 + signal.SIGTERM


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
def test_an_unsafe_import_is_named_once_and_ranks_start_normally(xrun, write, deed):
    write("site-packages/risky.py", deed)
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
def test_an_import_that_fails_is_named(xrun, write, module, reason):
    write("site-packages/risky.py", module)
    result = xrun(*preloaded("print('ran')", modules="risky"))
    assert sorted_lines(result) == ["ran", "ran"]
    assert only_message(result).endswith(WITHOUT + reason)


def test_an_import_that_starts_cuda_is_named_and_one_that_loads_it_is_not(xrun, write, build_dir):
    write("site-packages/loads.py", "import ctypes; cuda = ctypes.CDLL('libcuda.so.1')")
    write("site-packages/starts.py", "from loads import cuda; cuda.cuInit(0)")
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
def test_a_program_that_cannot_be_forked_runs_once_in_each_rank(xrun, write, command, reason):
    program = "open('runs', 'a').write('ran ')"
    write("main.py", program)
    write("isolated", f"#!{PYTHON} -sE\n{program}")
    write("python", f'#!/bin/sh\nexec {PYTHON} "$@"')
    result = xrun("-np", 2, "--preload", "marker", *command)
    assert output_of(result) == "" and WITHOUT + reason in only_message(result)
    assert (xrun.directory / "runs").read_text() == "ran ran "


def test_each_program_has_its_own_server(xrun, write):
    python = [PYTHON, "-c", "import sys; print(sys.argv[1], 'marker' in sys.modules)"]
    programs = ["-np", 2, *python, "a", ":", "-np", 1, "echo", "b", ":", "-np", 2, *python, "c"]
    result = xrun("--preload", "marker", *programs)
    assert sorted_lines(result) == ["a True", "a True", "b", "c True", "c True"]
    assert "'echo' is neither" in only_message(result)


def test_a_module_that_does_not_exist_ends_the_job(xrun, write):
    result = xrun(*preloaded("print('ran')", "--max-restarts", 3, modules="marker,tourch.nn"))
    assert (result.returncode, result.stdout) == (127, "")
    assert only_message(result).endswith(f"--preload: {PYTHON} has no module named 'tourch.nn'")


@pytest.mark.parametrize("name", ["torch,", "pytorch-lightning", "a..b", "src/model.py"])
def test_a_bad_name_is_refused(xrun, name):
    result = xrun("--preload", name, "true")
    assert result.returncode == 2 and "--preload takes Python modules" in result.stderr


def test_an_import_that_hangs_has_a_deadline(xrun, write):
    write("site-packages/stuck.py", "import time; time.sleep(600)")
    result = xrun(*preloaded("", "--start-timeout", 3, modules="marker,stuck"))
    assert result.returncode == 124
    assert only_message(result).endswith("3 s (--start-timeout) importing stuck for --preload")
    assert is_gone(servers_of(xrun)[0])


def test_ctrl_c_during_the_imports_ends_the_job(xrun, write):
    write("site-packages/stuck.py", "import time; open('stuck', 'w').close(); time.sleep(600)")
    job = xrun.start(*preloaded("print('ran')", "--max-restarts", 1, modules="marker,stuck"))
    wait_until((xrun.directory / "stuck").exists)
    os.killpg(job.pid, signal.SIGINT)
    result = finish(job)
    assert result.returncode == 128 + signal.SIGINT
    assert result.stdout == "" and "Traceback" not in result.stderr
    assert all(map(is_gone, servers_of(xrun)))


def test_a_variable_that_comes_too_late_for_an_import_is_named(xrun, write):
    write("site-packages/tuned.py", "import os; os.getenv('EARLY'), os.getenv('LATE')")
    program = "import os\nos.environ['EARLY'] = '1'\nimport tuned\nos.environ['LATE'] = '1'"
    result = xrun("-np", 2, "--preload", "tuned", PYTHON, write("main.py", program))
    assert output_of(result) == ""
    assert "main.py:2 sets EARLY, but a module of --preload has already" in only_message(result)


@pytest.mark.parametrize("victim", ["xrun", "guardian", "agent", "guardian and agent"])
def test_a_kill_leaves_nothing_behind(xrun, write, victim):
    write("site-packages/stuck.py", STUCK_IN_SERVER)
    code = "import os, stuck, time; print(os.getppid(), flush=True); time.sleep(600)"
    job = xrun.start(*preloaded(code, "--max-restarts", 1, ranks=1))
    agent = int(job.stdout.readline())
    wait_until(lambda: imports_of(xrun, "stuck") == 2)  # by the rank, and by a copy of the server
    guardian = int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{agent}/status").read_text())[1])
    pids = {"xrun": job.pid, "guardian": guardian, "agent": agent}
    for name in victim.split(" and "):
        os.kill(pids[name], signal.SIGKILL)
    finish(job)
    importers = re.findall(r"\d+", (xrun.directory / "imports").read_text())
    wait_until(lambda: all(map(is_gone, importers)))


def test_a_server_that_was_killed_is_replaced(xrun, write):
    def kill_server():
        os.killpg(servers_of(xrun)[0], signal.SIGKILL)

    result = restart_after(xrun, "", before_restart=kill_server)
    assert "preloading again, since the fork server has died" in result.stderr
    assert (result.returncode, imports_of(xrun, "marker")) == (0, 2)


def test_ranks_that_were_forked_in_advance_are_used_if_they_live(xrun, write):
    copies = []

    def kill_one():
        copies[:] = wait_until(lambda: copies_in_advance(xrun))
        os.kill(copies[0], signal.SIGKILL)
        wait_until(lambda: is_gone(copies[0]))

    result = restart_after(xrun, "import os; print(os.getpid())", before_restart=kill_one)
    pids = set(map(int, output_of(result).split()))
    assert len(pids) == 4 and copies[1] in pids


def test_a_kill_of_xrun_ends_the_ranks_that_were_forked_in_advance(xrun, write):
    code = f"open('runs', 'a').write('ran ')\n{FAIL_ONCE_TOLD}"
    job = xrun.start(*preloaded(code, "--max-restarts", 1))
    wait_until(lambda: len(list(xrun.directory.glob("waiting.*"))) == 2)
    copies = wait_until(lambda: copies_in_advance(xrun))
    job.kill()
    finish(job)
    wait_until(lambda: all(map(is_gone, copies + servers_of(xrun))))
    assert (xrun.directory / "runs").read_text() == "ran ran "


def test_a_server_outlasts_signals_that_are_meant_for_ranks(xrun, write):
    def signal_server():
        for number in (signal.SIGUSR1, signal.SIGTERM):
            os.killpg(servers_of(xrun)[0], number)

    result = restart_after(xrun, "", before_restart=signal_server)
    assert (result.returncode, imports_of(xrun, "marker")) == (0, 1)


@pytest.mark.parametrize("reads_attempt", [False, True])
def test_what_has_changed_is_imported_again(xrun, write, reads_attempt):
    if reads_attempt:
        write("marker.py", "import os; value = os.environ['XRUN_ATTEMPT']")
        result = restart_after(xrun, "import marker; print(marker.value)")
    else:
        write("marker.py", "value = 0")
        code = "import marker; print(marker.value)"
        result = restart_after(xrun, code, before_restart=lambda: write("marker.py", "value = 1"))
    assert sorted_lines(result) == ["0", "0", "1", "1"]
    assert re.search("preloading again, since .*(XRUN_ATTEMPT|marker.py).* has ch", result.stderr)


def test_a_module_that_is_edited_during_its_import_is_imported_again(xrun, write):
    write("marker.py", "value = 0\nwith open(__file__, 'w') as file: file.write('value = 1')")
    result = restart_after(xrun, "import marker; print(marker.value)")
    assert sorted_lines(result) == ["0", "0", "1", "1"]
    assert "marker.py has changed" in result.stderr and WITHOUT not in result.stderr


def test_installed_modules_are_learned_and_own_code_is_read_afresh(xrun, write, tmp_path):
    for name in ("late", "only_sought"):
        write(f"site-packages/{name}.py", f"{LOG_IMPORT}\nprint('loading {name}')")
    write("site-packages/sitecustomize.py", f"import sys; sys.path.append('{tmp_path}/editable')")
    code = """import importlib.util, sys
print(*(name for name in ('late', 'only_sought', 'own', 'edited') if name in sys.modules), '.')
importlib.util.find_spec('only_sought')
import own, edited, late
print(own.version, edited.version)"""

    def set_version(version):
        for name in ("own.py", "editable/edited.py"):
            write(name, f"version = {version}")

    set_version(1)
    result = restart_after(xrun, code, "learned", before_restart=lambda: set_version(2))
    expected = [".", "loading late", "1 1", "loading late", "late .", "2 2"]
    assert sorted_lines(result) == sorted(2 * expected)
    assert (imports_of(xrun, "marker"), imports_of(xrun, "late")) == (1, 3)


def test_a_learned_module_that_is_unsafe_is_left_to_the_ranks(xrun, write):
    modules = {
        "before": "",
        "by_rank": "import os; print('rank', os.environ['RANK'])",
        "by_attempt": "import os; os.environ['MASTER_PORT']",
        "by_setting": "import os; os.getenv('SETTING')",
        "by_prefix": "import os; {k: v for k, v in os.environ.items() if k.startswith('TORCH')}",
        "threaded": "import _thread, time; _thread.start_new_thread(time.sleep, (600,))",
        "crashing": "import os; os.getpid() == os.getpgid(0) or os.abort()",
        "with_plugin": "import plugin",
        "logs": "import logging; logging.basicConfig(level=logging.ERROR)",
        "handles": "import signal; signal.signal(signal.SIGUSR2, print)",
        "moves": "import os; os.chdir('site-packages')",
        "after": "try: import absent\nexcept ImportError: pass",
    }
    for name, text in modules.items():
        write(f"site-packages/{name}.py", text)
    write("plugin.py")
    code = f"""import os, sys
print(*(name for name in {list(modules)} if name in sys.modules), '.')
os.environ['SETTING'] = 'chosen by the program'
home = os.getcwd()
import {", ".join(modules)}
os.chdir(home)"""
    result = restart_after(xrun, code, "learned after")
    assert sorted_lines(result) == sorted(2 * [".", "before after .", "rank 0", "rank 1"])
    assert re.findall(r"leaves out (\w+)", result.stderr) == list(modules)[1:-1]
    assert imports_of(xrun, "marker") == 1


def test_a_learned_module_finds_no_variable_of_an_earlier_attempt(xrun, write):
    write("site-packages/late.py", "import os; seen = os.environ.copy().get('XRUN_ATTEMPT')")
    code = "import late, os; print(late.seen, os.environ['XRUN_ATTEMPT'], os.environ['XRUN_SIZE'])"
    result = restart_after(xrun, code, "learned late")
    assert sorted_lines(result) == 2 * ["0 0 2"] + 2 * ["None 1 2"]


def test_an_import_that_is_the_program_is_not_run_again(xrun, write):
    write("site-packages/trainer/part.py")
    write("site-packages/late.py")
    program = f"{LOG_IMPORT}\nimport trainer.part, late\n{FAIL_ONCE_TOLD}"
    write("site-packages/trainer/__init__.py", program)
    result = restart_after(xrun, "import trainer", "learned late\n")
    assert (result.returncode, imports_of(xrun, "trainer")) == (0, 4)


def test_a_restart_does_not_wait_for_learning(xrun, write):
    write("site-packages/slow.py", STUCK_IN_SERVER)

    def await_learner():
        wait_until(lambda: imports_of(xrun, "slow") == 3)

    result = restart_after(xrun, "import slow", before_restart=await_learner)
    assert (result.returncode, imports_of(xrun, "slow")) == (0, 5)


def test_pytorch_trains_loads_data_and_restarts(xrun):
    words = ["-v", "--max-restarts", 1, "--preload", "torch", "--nproc-per-node", 2]
    env = {"PYTHON_EXEC": python_of("pytorch")}
    job = xrun.start(*words, PROGRAMS / "torch_preloaded.py", env=env)
    # The last import. On a busy machine, torch._dynamo may be learned as a part of another module.
    await_line(job.stderr, "multiprocessing.popen_fork")
    (xrun.directory / "fail").touch()
    result = finish(job, timeout=180)
    ranks = [json.loads(line) for line in output_of(result).splitlines()]
    assert [rank["had_dynamo"] for rank in ranks] == [False, False, True, True]
    assert {(rank["threads"], rank["samples"], rank["sum"]) for rank in ranks} == {(1, 8, 2)}
    for generator in ("torch", "numpy"):
        assert len({rank[generator] for rank in ranks}) == 4
    assert "xrun: restart 1 of 1: rank 1 on" in result.stderr
    assert "watching PyTorch" in result.stderr.partition("restart 1 of 1")[2]


def test_an_old_python_is_served(xrun, write):
    shutil.copy(PROGRAMS / "describe_rank.py", xrun.directory)
    result = xrun("-np", 2, "--preload", "marker", python_of("horovod"), "describe_rank.py")
    assert [json.loads(line)["forked"] for line in output_of(result).splitlines()] == [True, True]
