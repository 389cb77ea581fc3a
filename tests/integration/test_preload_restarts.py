"""The fork server of --preload across kills and restarts, and the modules that it learns."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.commands import finish, output_of, run, sorted_lines, wait_until
from support.preloading import (
    FAIL_ONCE_TOLD,
    LOG_IMPORT,
    await_line,
    imports_of,
    is_gone,
    preloaded,
    servers_of,
)
from support.python_ranks import PROGRAMS, python_of

WITHOUT = "starting without --preload, since "
STUCK_IN_SERVER = f"{LOG_IMPORT}\nimport time\nif os.getpid() != os.getpgid(0): time.sleep(600)"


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


@pytest.mark.parametrize("victim", ["xrun", "guardian", "agent", "guardian and agent"])
def test_a_kill_leaves_nothing_behind(xrun, add_file, victim):
    add_file("site-packages/stuck.py", STUCK_IN_SERVER)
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


def test_a_server_that_was_killed_is_replaced(xrun, add_file):
    def kill_server():
        os.killpg(servers_of(xrun)[0], signal.SIGKILL)

    result = restart_after(xrun, "", before_restart=kill_server)
    assert "preloading again, since the fork server has died" in result.stderr
    assert (result.returncode, imports_of(xrun, "marker")) == (0, 2)


def test_ranks_that_were_forked_in_advance_are_used_if_they_live(xrun, add_file):
    copies = []

    def kill_one():
        copies[:] = wait_until(lambda: copies_in_advance(xrun))
        os.kill(copies[0], signal.SIGKILL)
        wait_until(lambda: is_gone(copies[0]))

    result = restart_after(xrun, "import os; print(os.getpid())", before_restart=kill_one)
    pids = set(map(int, output_of(result).split()))
    assert len(pids) == 4 and copies[1] in pids


def test_a_kill_of_xrun_ends_the_ranks_that_were_forked_in_advance(xrun, add_file):
    code = f"open('runs', 'a').write('ran ')\n{FAIL_ONCE_TOLD}"
    job = xrun.start(*preloaded(code, "--max-restarts", 1))
    wait_until(lambda: len(list(xrun.directory.glob("waiting.*"))) == 2)
    copies = wait_until(lambda: copies_in_advance(xrun))
    job.kill()
    finish(job)
    wait_until(lambda: all(map(is_gone, copies + servers_of(xrun))))
    assert (xrun.directory / "runs").read_text() == "ran ran "


def test_a_server_outlasts_signals_that_are_meant_for_ranks(xrun, add_file):
    def signal_server():
        for number in (signal.SIGUSR1, signal.SIGTERM):
            os.killpg(servers_of(xrun)[0], number)

    result = restart_after(xrun, "", before_restart=signal_server)
    assert (result.returncode, imports_of(xrun, "marker")) == (0, 1)


@pytest.mark.parametrize("reads_attempt", [False, True])
def test_what_has_changed_is_imported_again(xrun, add_file, reads_attempt):
    if reads_attempt:
        add_file("marker.py", "import os; value = os.environ['XRUN_ATTEMPT']")
        result = restart_after(xrun, "import marker; print(marker.value)")
    else:
        add_file("marker.py", "value = 0")
        code = "import marker; print(marker.value)"
        result = restart_after(
            xrun, code, before_restart=lambda: add_file("marker.py", "value = 1")
        )
    assert sorted_lines(result) == ["0", "0", "1", "1"]
    assert re.search("preloading again, since .*(XRUN_ATTEMPT|marker.py).* has ch", result.stderr)


def test_a_module_that_is_edited_during_its_import_is_imported_again(xrun, add_file):
    add_file("marker.py", "value = 0\nwith open(__file__, 'w') as file: file.write('value = 1')")
    result = restart_after(xrun, "import marker; print(marker.value)")
    assert sorted_lines(result) == ["0", "0", "1", "1"]
    assert "marker.py has changed" in result.stderr and WITHOUT not in result.stderr


def test_installed_modules_are_learned_and_own_code_is_read_afresh(xrun, add_file, tmp_path):
    for name in ("late", "only_sought"):
        add_file(f"site-packages/{name}.py", f"{LOG_IMPORT}\nprint('loading {name}')")
    add_file(
        "site-packages/sitecustomize.py", f"import sys; sys.path.append('{tmp_path}/editable')"
    )
    code = """import importlib.util, sys
print(*(name for name in ('late', 'only_sought', 'own', 'edited') if name in sys.modules), '.')
importlib.util.find_spec('only_sought')
import own, edited, late
print(own.version, edited.version)"""

    def set_version(version):
        for name in ("own.py", "editable/edited.py"):
            add_file(name, f"version = {version}")

    set_version(1)
    result = restart_after(xrun, code, "learned", before_restart=lambda: set_version(2))
    expected = [".", "loading late", "1 1", "loading late", "late .", "2 2"]
    assert sorted_lines(result) == sorted(2 * expected)
    assert (imports_of(xrun, "marker"), imports_of(xrun, "late")) == (1, 3)


def test_a_learned_module_that_is_unsafe_is_left_to_the_ranks(xrun, add_file):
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
        add_file(f"site-packages/{name}.py", text)
    add_file("plugin.py")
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


def test_a_learned_module_finds_no_variable_of_an_earlier_attempt(xrun, add_file):
    add_file("site-packages/late.py", "import os; seen = os.environ.copy().get('XRUN_ATTEMPT')")
    code = "import late, os; print(late.seen, os.environ['XRUN_ATTEMPT'], os.environ['XRUN_SIZE'])"
    result = restart_after(xrun, code, "learned late")
    assert sorted_lines(result) == 2 * ["0 0 2"] + 2 * ["None 1 2"]


def test_an_import_that_is_the_program_is_not_run_again(xrun, add_file):
    add_file("site-packages/trainer/part.py")
    add_file("site-packages/late.py")
    program = f"{LOG_IMPORT}\nimport trainer.part, late\n{FAIL_ONCE_TOLD}"
    add_file("site-packages/trainer/__init__.py", program)
    result = restart_after(xrun, "import trainer", "learned late\n")
    assert (result.returncode, imports_of(xrun, "trainer")) == (0, 4)


def test_a_restart_does_not_wait_for_learning(xrun, add_file):
    add_file("site-packages/slow.py", STUCK_IN_SERVER)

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
