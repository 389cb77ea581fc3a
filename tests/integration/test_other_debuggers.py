"""Ranks under gdb, with gdb attached, and under debugpy."""

import json
import re
import socket
import subprocess
import sys
import time

import pytest

from support import commands
from support.commands import finish, output_of, wait_until
from support.debugging import CTRL_A, CTRL_C, ENVIRONMENT, DebugTerminal, Editor
from support.job_status import phases_of_ranks
from support.preloading import await_line
from support.python_ranks import environment

SOLVER = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char** argv) {
  int rank = atoi(getenv("XRUN_RANK"));
  printf("rank %d runs\\n", rank);
  if (argc > 1 && rank == 1) abort();
  while (access("end", F_OK) != 0) usleep(20000);
}
"""
GDB = ["gdb", "-q", "-nx"]


@pytest.fixture
def solver(xrun):
    xrun.env |= ENVIRONMENT
    build = ["cc", "-g", "-x", "c", "-", "-o", xrun.directory / "solver"]
    output_of(commands.run(build, input=SOLVER))
    return "./solver"


def test_one_rank_under_gdb_has_the_keyboard_also_while_it_runs(xrun, solver):
    with DebugTerminal() as terminal:
        argv = ["-np", 1, solver, ":", "-np", 1, *GDB, "--args", solver]
        job = terminal.start(*argv, start=xrun.start)
        terminal.await_turn(1, "(gdb)")
        assert terminal.ask(f"6 * 7{CTRL_A}print \r", "(gdb)") == ["$1 = 42"]
        assert phases_of_ranks(xrun, job.pid) == ["running", "in debugger"]
        terminal.type("run\r")
        terminal.wait_for("rank 1 runs")
        terminal.type(CTRL_C)
        terminal.wait_for("Program received signal SIGINT")
        terminal.await_prompt("(gdb)")
        assert terminal.ask("print main::rank\r", "(gdb)") == ["$2 = 1"]
        (xrun.directory / "end").touch()
        terminal.ask("continue\r", "(gdb)")
        terminal.type("quit\r")
        assert terminal.finish() == 0 and terminal.is_in_line_mode()


def test_of_ranks_that_are_all_under_gdb_the_one_that_crashes_gets_the_keyboard(xrun, solver):
    with DebugTerminal() as terminal:
        script = f"{' '.join(GDB)} -ex run --args {solver} crash; echo after gdb"
        job = terminal.start("-np", 2, "sh", "-c", script, start=xrun.start)
        terminal.await_turn(1, "(gdb)")
        assert "Program received signal SIGABRT" in terminal.text()
        assert terminal.ask("print main::rank\r", "(gdb)") == ["$1 = 1"]
        job.terminate()
        assert terminal.finish() == 143 and terminal.is_in_line_mode()
        assert terminal.received.rfind(b"\x1b[?2004l") > terminal.received.rfind(b"\x1b[?2004h")


def test_gdb_works_without_a_terminal(xrun, solver):
    (xrun.directory / "end").touch()
    batch = [*GDB, "-batch", "-ex", "run", "-ex", "backtrace", "--args", solver, "crash"]
    assert " in main " in xrun("-np", 1, solver, ":", "-np", 1, *batch).stdout
    assert "$1 = 42" in output_of(xrun(*GDB, solver, input="print 6 * 7\n"))


def test_deadlines_pause_while_an_attached_gdb_holds_a_rank(xrun, build_dir):
    code = """import os, time, xrun
xrun.init()
print("up", flush=True)
while not os.path.exists("go"): time.sleep(0.02)
xrun.barrier()"""
    argv = ["-np", 2, "--stall-timeout", 2, sys.executable, "-c", code]
    job = xrun.start(*argv, env=environment(build_dir))
    await_line(job.stdout, "up", 2)
    pid = json.loads(output_of(xrun("--status", job.pid, "--json")))["ranks"][1]["pid"]
    attach = [*GDB, "--readnever", "-iex", "set auto-solib-add off", "-p", pid]
    gdb = commands.start(attach, stdin=subprocess.PIPE)
    wait_until(lambda: phases_of_ranks(xrun, job.pid)[1] == "in debugger")
    (xrun.directory / "go").touch()
    time.sleep(3)
    finish(gdb, "detach\n")
    result = finish(job)
    assert result.returncode == 0, result.stderr
    assert re.match(r"xrun: rank 1 on \S+ is stopped in gdb; the job's deadlines", result.stderr)


def test_deadlines_pause_for_a_rank_under_debugpy(xrun, build_dir):
    (xrun.directory / "prog.py").write_text("""import os, time, xrun
if os.environ["XRUN_RANK"] == "1": breakpoint()
while not os.path.exists("go"): time.sleep(0.02)
xrun.init()
""")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    debugpy = [sys.executable, "-m", "debugpy", "--listen", port, "--wait-for-client", "prog.py"]
    argv = ["--init-timeout", 2, "-np", 1, sys.executable, "prog.py", ":", "-np", 1, *debugpy]
    job = xrun.start(*argv, env=environment(build_dir))
    await_line(job.stderr, "is stopped in debugpy; the job's deadlines pause")
    editor = Editor(port)
    editor.send("initialize", adapterID="test")
    editor.send("attach", name="test")
    editor.await_message("initialized")
    editor.send("configurationDone")
    thread = editor.await_message("stopped")["threadId"]
    wait_until(lambda: phases_of_ranks(xrun, job.pid)[1] == "in debugger")
    (xrun.directory / "go").touch()
    time.sleep(3)
    editor.send("continue", threadId=thread)
    output_of(finish(job))
