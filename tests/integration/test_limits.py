"""Low `ulimit`s, and memory that must not grow."""

import os
import re
import shutil

import pytest

from support import commands
from support.commands import output_of
from support.python_ranks import environment

HELLO = "xrun -np 2 echo hi"


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("s", [32, 64, 128, 256, 512]),
        ("v", [9000, 10000, 11000, 12000, 15000, 20000, 100000]),
        ("d", [600, 1000, 3000, 5000, 8000, 50000]),
        ("n", [4, 5, 8, 15, 16, 30, 64]),
    ],
)
def test_a_low_limit_is_named(xrun, option, values):
    results = [xrun.shell(f"ulimit -{option} {value}; exec {HELLO}") for value in values]
    assert (results[0].returncode != 0, output_of(results[-1])) == (True, "hi\nhi\n")
    for result in results:
        if result.returncode != 0 and "error while loading shared libraries" not in result.stderr:
            assert result.returncode == 125, result.stderr
            assert re.search(rf"^xrun: .*ulimit [^)]*-H?{option}", result.stderr, re.M)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become a user with no processes")
def test_a_low_limit_on_processes_is_named(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for program in ("xrun", "xrun-agent"):
        shutil.copy(build_dir / "bin" / program, folder)
    nobody = 1_000_000 + os.getpid()
    # It keeps the right to read pytest's private folder.
    become = ["setpriv", f"--reuid={nobody}", "--inh-caps=+dac_read_search"]
    become += ["--ambient-caps=+dac_read_search", "prlimit"]
    argv = [folder / "xrun", "-np", 2, "echo", "hi"]
    for most in range(1, 9):
        result = commands.run([*become, f"--nproc={most}", *argv], cwd="/")
        assert result.returncode == 0 or "ulimit -u" in result.stderr, (most, result.stderr)
        assert most > 4 or result.returncode == 125


@pytest.mark.parametrize("limits", ["-Ss 64", "-Sn 8", "-s 4000000 -v 1000000"])
def test_ranks_keep_limits_that_xrun_works_around(xrun, limits):
    show = "sh -c 'ulimit -s; ulimit -n'"
    result = xrun.shell(f"ulimit {limits}; {show}; exec xrun {show}")
    lines = output_of(result).split()
    assert lines[:2] == lines[2:]


def test_finished_fences_keep_no_memory(xrun, build_dir):
    code = """if True:
        import os, xrun
        def parent(pid): return open(f"/proc/{pid}/stat").read().rsplit(")", 1)[1].split()[1]
        def kibibytes(pid): return int(open(f"/proc/{pid}/statm").read().split()[1]) * 4
        agent = os.getppid()
        watched = [parent(parent(agent)), agent]
        store = xrun.Store()
        for _ in range(100): store.fence()
        before = [kibibytes(pid) for pid in watched]
        for _ in range(10000): store.fence()
        print(*(kibibytes(pid) - old for pid, old in zip(watched, before)))"""
    result = xrun("/usr/bin/python3", "-c", code, env=environment(build_dir), timeout=200)
    launcher, agent = map(int, output_of(result).split())
    assert launcher < 1000 and agent < 1000  # 100 bytes for each fence
