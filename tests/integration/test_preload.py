"""A rank that --preload forks is an ordinary rank. The modules are mostly small made-up ones."""

import json
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.preloading import (
    PYTHON,
    await_line,
    imports_of,
    is_gone,
    preloaded,
    servers_of,
)
from support.python_ranks import PROGRAMS, python_of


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
def test_a_forked_rank_is_like_any_other(xrun, add_file, command):
    program = (PROGRAMS / "describe_rank.py").read_text()
    for name in ("describe_rank", "__main__"):
        add_file(f"code/{name}.py", program)
    add_file("code/__init__.py")
    add_file("entry_point", f"#!{PYTHON} -s\n{program}")
    add_file("code/through_env", f"#!/usr/bin/env {Path(PYTHON).name}\n{program}")
    add_file("shims/python", f'#!/bin/bash\nexec {PYTHON} "$@"\n')
    env = {"PATH": f"{Path(PYTHON).parent}:/usr/bin:/bin"}
    size = [] if "--nproc-per-node" in command else ["-np", 2]

    def ranks_with(*options):
        result = xrun(*options, *size, *command, input="typed", env=env, umask=0o027)
        assert result.stderr == ""
        return sorted(map(json.loads, output_of(result).splitlines()), key=lambda r: r["rank"])

    ordinary, forked = ranks_with(), ranks_with("--preload", "marker")
    assert [rank.pop("forked") for rank in ordinary + forked] == [False, False, True, True]
    assert forked == ordinary


def test_endings_are_those_of_any_rank(xrun, add_file):
    add_file("site-packages/tidy.py", "import atexit; atexit.register(print, 'the module tidies')")
    program = """import atexit, sys, tidy
atexit.register(print, 'the program tidies')
log = open('log', 'w'); log.write('never flushed')
def fail(): exec(sys.argv[1])
fail()"""
    for ending in ("sys.exit(7)", "1 / 0", "raise KeyboardInterrupt", "import os; os.abort()"):
        results = []
        for options in ([], ["--preload", "tidy"]):
            result = xrun(*options, PYTHON, add_file("main.py", program), ending)
            results.append([result.returncode, result.stdout, result.stderr])
            results[-1].append((xrun.directory / "log").read_text())
        assert results[0] == results[1]
        assert results[0][0] != 0


def test_modules_are_imported_once_for_all_ranks_and_attempts(xrun, add_file):
    """These are more ranks than are forked at once."""
    code = "import marker, os; print('{XRUN_ATTEMPT} {RANK}\\n'.format_map(os.environ), end='')\n"
    code += "os._exit(os.environ['RANK'] == '33' and os.environ['XRUN_ATTEMPT'] != '2')"
    result = xrun(*preloaded(code, "--max-restarts", 2, ranks=34))
    assert {f"2 {rank}" for rank in range(34)} <= set(output_of(result).splitlines())
    assert imports_of(xrun, "marker") == 1
    assert all("rank 33" in line for line in result.stderr.splitlines())  # and no leftovers
    assert is_gone(servers_of(xrun)[0])


def test_what_a_rank_leaves_behind_is_still_killed(xrun, add_file):
    code = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
    result = xrun(*preloaded(code, ranks=1))
    assert is_gone(int(output_of(result)))
    assert "sleep" in only_message(result) and "python" not in result.stderr


def test_what_imports_do_reaches_every_rank(xrun, add_file):
    add_file("data", "content")
    module = """import ctypes, logging, os, signal, sys
print('from Python'); ctypes.CDLL(None).puts(b'from C'); print('warned', file=sys.stderr)
logging.basicConfig(format='%(message)s')
os.environ['SET_BY_IMPORT'] = 'yes'
signal.signal(signal.SIGUSR1, lambda *_: print('handled'))
data, output = open('data'), os.dup(1)"""
    add_file("site-packages/loud.py", module)
    code = """import logging, loud, os, signal
logging.error('logged'); os.kill(os.getpid(), signal.SIGUSR1)
os.write(loud.output, f"{loud.data.read()} {os.environ['SET_BY_IMPORT']}\\n".encode())"""
    result = xrun(*preloaded(code, modules="loud"))
    assert sorted_lines(result) == sorted(2 * ["from Python", "from C", "handled", "content yes"])
    assert sorted(result.stderr.split()) == ["logged", "logged", "warned", "warned"]


@pytest.mark.parametrize("seed", ["", "5"])
def test_generators_differ_between_ranks_unless_an_import_chose_the_seed(xrun, add_file, seed):
    module = f"""import random, numpy
random.seed({seed}); numpy.random.seed({seed})
draws = [random.random, random.Random({seed}).random, numpy.random.rand,
         numpy.random.RandomState({seed}).rand, numpy.random.default_rng({seed}).random]"""
    add_file("site-packages/dice.py", module)
    code = "import dice; print(*(draw() for draw in dice.draws))"
    result = xrun(*preloaded(code, modules="dice"))
    first, second = map(str.split, sorted_lines(result))
    assert [one == other for one, other in zip(first, second, strict=True)] == [bool(seed)] * 5
    assert result.stderr == ""


@pytest.mark.parametrize("seed", [None, "", "5", "[5, 6]"])
def test_generators_that_an_import_used_and_restored_keep_their_kind(xrun, add_file, seed):
    module = "import random; from numpy import random as np\n"
    if seed is not None:
        module += f"random.seed({seed and 5}); np.seed({seed})\n"
    module += """random.random(); np.rand(5000); np.randn()
saved = random.getstate(), np.get_state()
random.seed(0); np.seed(0)
random.setstate(saved[0]); np.set_state(saved[1])"""
    add_file("site-packages/dice.py", module)
    code = "from dice import *; print(random.random(), np.randn(), np.rand())"
    result = xrun(*preloaded(code, modules="dice"))
    first, second = map(str.split, sorted_lines(result))
    assert [one == other for one, other in zip(first, second, strict=True)] == [bool(seed)] * 3
    assert result.stderr == ""


def test_an_imports_temporary_folder_is_there_for_every_rank_and_then_gone(xrun, add_file):
    module = """import os, pathlib, sys, tempfile
folder = tempfile.TemporaryDirectory(prefix='scratch', dir=os.getcwd())
file = pathlib.Path(folder.name, 'inner/made.py'); file.parent.mkdir(); file.write_text('True')
sys.path.append(folder.name); import inner.made"""
    add_file("site-packages/scratch.py", module)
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


def test_signals_end_an_imports_children_but_not_the_server(xrun, add_file):
    module = """import os, signal, subprocess, time
ends = []
for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT):
    os.kill(os.getpid(), number)
    child = subprocess.Popen(['sleep', '5']); child.send_signal(number)
    ends.append(child.wait() == -number)
copy = os.fork() or time.sleep(5) or os._exit(0)
os.kill(copy, signal.SIGTERM); ends.append(os.waitpid(copy, 0)[1] == signal.SIGTERM)"""
    add_file("site-packages/parent.py", module)
    result = xrun(*preloaded("import parent; print(*parent.ends)", modules="parent", ranks=1))
    assert (output_of(result).split(), result.stderr) == (6 * ["True"], "")


def test_multiprocessing_works_in_every_way(xrun, add_file):
    program = """import multiprocessing, os
def rank(_): return os.environ['RANK']
if __name__ == '__main__':
    for method in ('fork', 'spawn', 'forkserver'):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(method, *pool.map(rank, [0]))"""
    result = xrun(
        "-np", 2, "--preload", "multiprocessing.pool", PYTHON, add_file("main.py", program)
    )
    methods = "fork", "forkserver", "spawn"
    assert sorted_lines(result) == [f"{method} {rank}" for method in methods for rank in (0, 1)]
    assert "--preload" not in result.stderr


def test_each_rank_shows_its_own_stack(xrun, add_file):
    program = """import os, time
def first(): time.sleep(600)
def second(): time.sleep(600)
print('up'); [first, second][int(os.environ['RANK'])]()"""
    job = xrun.start("-np", 2, "--preload", "marker", PYTHON, add_file("main.py", program))
    await_line(job.stdout, "up", count=2)

    def shows_both():
        status = output_of(xrun("--status", job.pid, "--stacks", env={"PATH": "/nonexistent"}))
        return re.search(r"first \(\S*main.py:2.*second \(\S*main.py:3", status, re.DOTALL)

    wait_until(shows_both)
    job.terminate()
    assert finish(job).returncode == 128 + signal.SIGTERM


def test_an_old_python_is_served(xrun, add_file):
    shutil.copy(PROGRAMS / "describe_rank.py", xrun.directory)
    result = xrun("-np", 2, "--preload", "marker", python_of("horovod"), "describe_rank.py")
    assert [json.loads(line)["forked"] for line in output_of(result).splitlines()] == [True, True]
