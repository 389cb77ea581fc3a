"""xrun.run, from scripts and from a real Jupyter kernel. Its tests on several nodes are with those
of the schedulers and of the wheel."""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from support import commands
from support.commands import SOURCE_DIR, finish, output_of, wait_until
from support.python_ranks import PROGRAMS, python_of
from support.terminal import Terminal

CHECKS = re.findall(r"(?m)^def check_(\w+)", (PROGRAMS / "run_calls.py").read_text())
# Rank 1 hears only SIGKILL if it is stubborn, and each rank leaves a daemon.
WAITING = """
import os, signal, subprocess, time, xrun

def wait(is_stubborn):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    if is_stubborn and os.environ["XRUN_RANK"] == "1":
        signal.signal(signal.SIGINT, lambda *_: print("not yet"))
        signal.signal(signal.SIGTERM, lambda *_: print("not yet"))
    try:
        print("waiting")
        time.sleep(600)
    except KeyboardInterrupt:
        return "nobody waits for this"
    finally:
        print("cleaning up")

def start(is_stubborn=False):
    xrun.run(wait, [is_stubborn], np=2, options="--grace 10m")
"""


@pytest.fixture
def env(build_dir, tmp_path):
    """xrun is not in PATH."""
    (tmp_path / "tmp").mkdir()
    places = {"HOME": str(tmp_path), "TMPDIR": f"{tmp_path}/tmp", "PATH": "/usr/bin:/bin"}
    return places | {"PYTHONPATH": f"{build_dir}/lib/python"} | commands.NO_CONFIG


@pytest.fixture
def python(env, tmp_path):
    def start(*words, **options):
        return commands.start([sys.executable, *words], env=env, cwd=tmp_path, **options)

    return start


def processes_in(folder):
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder:
                found.add(int(process.name))
    return found


@pytest.mark.parametrize("check", CHECKS)
def test_that(env, tmp_path, check):
    argv = [sys.executable, PROGRAMS / "run_calls.py", f"check_{check}"]
    result = commands.run(argv, input="the caller's input", env=env, cwd=tmp_path)
    assert output_of(result).endswith("passed\n")


def test_the_function_may_use_pytorch_horovod_and_mpi(env, tmp_path):
    python = python_of("horovod")
    argv = [python, PROGRAMS / "run_libraries.py"]
    result = commands.run(argv, env=env | {"OMP_NUM_THREADS": "1"}, cwd=tmp_path, timeout=180)
    assert output_of(result) == "bad batch on rank 1\n"


def test_defaults_for_output_change_only_the_output(python, env):
    env |= {"XRUN_OPT_SHOW_RANKS": "0-1", "XRUN_OPT_FOLD_OUTPUT": "1", "XRUN_OPT_TAG_OUTPUT": "1"}
    script = "import xrun; print(xrun.run(lambda: print('hello') or 7, np=3))"
    output = output_of(finish(python("-c", script)))
    assert "hello" in output and "2" not in output and output.endswith("[7, 7, 7]\n")


def test_only_run_needs_cloudpickle(python, tmp_path):
    (tmp_path / "lacking").mkdir()
    (tmp_path / "lacking/cloudpickle.py").write_text("raise ImportError")
    script = """if True:
        import sys, xrun
        assert not {"cloudpickle", "subprocess", "socket"} & set(sys.modules)
        import cloudpickle
        sys.path.insert(0, "lacking")
        xrun.run(print)
    """
    error = finish(python("-c", script)).stderr.partition("xrun.errors.JobError: ")[2]
    assert error.startswith("rank 0 on ") and "xrun.run needs cloudpickle; install it" in error


def test_a_module_that_calls_it_when_imported_does_not_start_jobs_for_ever(python, tmp_path):
    (tmp_path / "unguarded.py").write_text("import xrun\ndef work(): pass\nxrun.run(work)")
    assert "put the call under `if __name__" in finish(python("-c", "import unguarded")).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_caller_alone_leaves_nothing(python, tmp_path, number):
    caller = python("-c", WAITING + "start()")
    assert [caller.stdout.readline() for _ in range(2)] == ["waiting\n"] * 2
    assert len(processes_in(tmp_path)) > 5
    os.kill(caller.pid, number)
    assert caller.wait(timeout=30) == -number
    wait_until(lambda: not processes_in(tmp_path), timeout=0 if number == signal.SIGINT else 20)
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]


def test_ranks_that_return_when_interrupted_do_not_wait_for_the_caller(python, tmp_path):
    caller = python("-c", WAITING + "start()")
    assert [caller.stdout.readline() for _ in range(2)] == ["waiting\n"] * 2
    os.killpg(caller.pid, signal.SIGINT)
    result = finish(caller)
    assert (result.returncode, result.stdout) == (-signal.SIGINT, "cleaning up\n" * 2)
    assert "xrun: ending the job on SIGINT\n" in result.stderr
    assert not processes_in(tmp_path)


def test_on_a_terminal_a_breakpoint_works_and_a_second_ctrl_c_kills(python, tmp_path):
    script = """
def stop(answer):
    assert os.get_terminal_size() == (80, 24)
    if os.environ["XRUN_RANK"] == "1":
        breakpoint()
    return answer

print(xrun.run(stop, [0], np=2))
start(is_stubborn=True)
"""
    with Terminal() as terminal:
        terminal.start("-c", WAITING + script, start=python)
        terminal.wait_for("(Pdb)")
        terminal.type("answer = 42\rc\r")
        terminal.wait_for("[0, 42]")
        terminal.wait_for("waiting", times=2)
        terminal.type("\x03")
        terminal.wait_for("not yet")
        terminal.wait_for("cleaning up")
        terminal.type("\x03")
        assert terminal.finish() == -signal.SIGINT
    assert not processes_in(tmp_path)


class Notebook:
    def __init__(self, env, folder):
        self.manager, self.client = start_new_kernel(env=env, cwd=folder, startup_timeout=120)

    def start(self, cell):
        self.cell = self.client.execute(cell, stop_on_error=False)
        self.shown = {"stdout": "", "stderr": "", "error": ""}
        self.is_done = False

    def wait_until(self, condition):
        while not condition():
            assert not self.is_done, self.shown
            message = self.client.get_iopub_msg(timeout=60)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != self.cell:
                continue
            if kind == "stream":
                self.shown[content["name"]] += content["text"]
            elif kind == "error":
                self.shown["error"] = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
            self.is_done = content.get("execution_state") == "idle"

    def wait_for(self, text, times=1):
        self.wait_until(lambda: self.shown["stdout"].count(text) == times)

    def finish(self):
        self.wait_until(lambda: self.is_done)
        return self.shown

    def run(self, cell):
        self.start(cell)
        return self.finish()


@pytest.fixture
def notebook(env, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # no kernel of the developer's
    one = Notebook(env, tmp_path)
    yield one
    one.client.stop_channels()
    one.manager.shutdown_kernel(now=True)


def test_in_a_jupyter_kernel(notebook, tmp_path):
    kernel = processes_in(tmp_path)
    example = re.search(r"(?s)```python\n(.*?)```", (SOURCE_DIR / "docs/notebooks.md").read_text())
    shown = notebook.run(example[1])
    assert example[1].endswith(f"# {shown['stdout'].splitlines()[-1]}\n"), shown

    notebook.run("class Diverged(Exception): pass\ndef train():\n    raise Diverged('at step 7')")
    shown = notebook.run("xrun.run(train)")
    assert re.search(r"rank 0 on \S+ raised.*in train\n +raise Diverged\(", shown["error"], re.S)
    assert shown["error"].endswith("Diverged: at step 7") and "xrun: rank 0" in shown["stderr"]

    notebook.start(WAITING + "start(is_stubborn=True)")
    notebook.wait_for("waiting", times=2)
    notebook.manager.interrupt_kernel()
    notebook.wait_for("cleaning up")
    notebook.wait_for("not yet")
    notebook.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in notebook.finish()["error"]
    assert processes_in(tmp_path) == kernel

    notebook.start("start()")
    notebook.wait_for("waiting", times=2)
    job = processes_in(tmp_path)
    notebook.manager.restart_kernel(now=True)
    wait_until(lambda: not job & processes_in(tmp_path))
    assert list((tmp_path / "tmp").iterdir()) == []
