"""pdb in the ranks of one node, at a real terminal and without one."""

import os
import re
import sys
import time

import pytest

from support import commands
from support.commands import only_message, output_of
from support.debugging import (
    CTRL_A,
    CTRL_C,
    CTRL_D,
    CTRL_Z,
    ENVIRONMENT,
    LEFT,
    UP,
    DebugTerminal,
)
from support.job_status import phases_of_ranks
from support.python_ranks import environment

# DEBUGGED_PYTHON tries another version's pdb.
PYTHON = os.environ.get("DEBUGGED_PYTHON", sys.executable)
HEAD = """import os, sys, time
rank = int(os.environ["XRUN_RANK"])
def await_file(name):
    while not os.path.exists(name): time.sleep(0.02)
"""


@pytest.fixture
def terminal(xrun):
    xrun.env |= ENVIRONMENT
    with DebugTerminal(columns=120) as one:
        yield one


def program(xrun, code):
    (xrun.directory / "prog.py").write_text(HEAD + code)
    return [PYTHON, "prog.py"]


def start(terminal, xrun, code, *options, **more):
    return terminal.start(*options, *program(xrun, code), start=xrun.start, **more)


def test_ranks_take_turns_with_line_editing_and_give_the_keyboard_back(terminal, xrun):
    code = """if rank == 0:
    await_file("talk")
    print("rank 0 talks", flush=True)
    open("talked", "w").close()
    print("rank 0 read", input(), flush=True)
else:
    await_file(f"stop.{rank}")
    breakpoint()
    first = 1
    print("stepped over", flush=True)
    last = 3
time.sleep(600)
"""
    (xrun.directory / "stop.2").touch()
    job = start(terminal, xrun, code, "-np", 4, "--tag-output")
    terminal.await_turn(2)
    assert terminal.ask(f"rank * 7{LEFT * 4}+ 1 {CTRL_A}p \r") == ["9"]
    assert terminal.ask(f"{UP}\r") == ["9"]
    assert terminal.ask("p await_f\t\r")[0].startswith("<function await_file")
    terminal.type("half a line")
    terminal.wait_for("half a line")
    terminal.interrupt_prompt()
    terminal.type("!while True: print('again', time.sleep(0.01))\r")
    terminal.wait_for("again None")
    terminal.type(CTRL_C)
    terminal.await_prompt()
    terminal.resize(30, 100)
    terminal.wait_until(lambda: terminal.ask("p tuple(os.get_terminal_size())\r") == ["(100, 30)"])

    terminal.type("p 'un")
    for name in ["stop.3", "stop.1", "talk"]:
        (xrun.directory / name).touch()
    terminal.wait_for("has the keyboard; ranks 1,3 wait for it\n(Pdb) p 'un")
    commands.wait_until((xrun.directory / "talked").exists)
    assert phases_of_ranks(xrun, job.pid) == ["running", *3 * ["in debugger"]]
    assert terminal.ask("broken'\r") == ["'unbroken'"]
    assert "rank 0 talks" not in terminal.text()

    terminal.type("n\rn\rn\rp first + 40\r")
    terminal.wait_for("41\n(Pdb)")
    assert "[0] rank 0 talks" in terminal.lines() and "[2] stepped over" in terminal.lines()
    terminal.type("c\rp rank + 100\rc\rp rank + 100\r")
    terminal.wait_for("103\n(Pdb)")
    assert "101" in terminal.lines()
    assert re.search(r"xrun: rank 1 on \S+ has the keyboard; rank 3 waits for it", terminal.text())

    terminal.type("c\r")
    terminal.await_line_mode()
    terminal.type("a line\n")
    terminal.wait_for("rank 0 read a line")
    terminal.type(CTRL_C)
    assert terminal.finish() == 130
    assert "Program interrupted" not in terminal.text() and "killed" not in terminal.text()


def test_a_long_step_lets_the_awaited_rank_have_a_turn(terminal, xrun):
    code = """if rank == 1: await_file("first")
breakpoint()
await_file("other") if rank == 0 else open("other", "w").close()
await_file("end")
"""
    start(terminal, xrun, code, "-np", 2)
    terminal.await_turn(0)
    (xrun.directory / "first").touch()
    terminal.type("until 8\r")
    terminal.await_turn(1)
    terminal.type("c\r")
    terminal.wait_until(lambda: '-> await_file("end")\n(Pdb)' in terminal.text())
    assert terminal.ask("p rank\r") == ["0"]
    (xrun.directory / "end").touch()
    terminal.type("c\r")
    assert terminal.finish() == 0 and terminal.is_in_line_mode()


def test_a_breakpoint_in_a_loop_gets_what_was_typed_ahead(terminal, xrun):
    code = "for step in range(3 * rank):\n    breakpoint()\n    print('did', step, flush=True)\n"
    start(terminal, xrun, code, "-np", 2, "--show-ranks", 0)
    terminal.await_turn(1)
    terminal.type("c\rc\rp step + 50\r")
    terminal.wait_for("52\n(Pdb)")
    terminal.type("c\r")
    assert terminal.finish() == 0 and "did 0" not in terminal.lines()


@pytest.mark.parametrize(
    ("deed", "status", "message"),
    [
        ("quit", 1, "rank 1 on .* exited with status 1"),
        ("kill", 137, "rank 1 on .* was killed by SIGKILL"),
        ("fail", 3, "rank 0 on .* exited with status 3"),
        ("terminate", 143, "ending the job on SIGTERM"),
    ],
)
def test_the_terminal_is_restored_however_the_job_ends(terminal, xrun, deed, status, message):
    code = """import signal
if rank == 0: await_file("fail"); sys.exit(3)
if rank == 2:
    signal.signal(signal.SIGTERM, lambda *_: open("told", "w").close())
    await_file("stop")
breakpoint()
await_file("told")
"""
    job = start(terminal, xrun, code, "-np", 3, "--grace", 600)
    terminal.await_turn(1)
    (xrun.directory / "stop").touch()
    terminal.wait_for("rank 2 waits for it")
    assert not terminal.is_in_line_mode()
    if deed == "quit":
        terminal.type(f"{CTRL_D}y\r")  # Python 3.14 asks
    elif deed == "kill":
        terminal.type("os.kill(os.getpid(), 9)\r")
    elif deed == "fail":
        (xrun.directory / "fail").touch()
    else:
        job.terminate()
    assert terminal.finish() == status and terminal.is_in_line_mode()
    assert re.search(f"(?m)^xrun: {message}", terminal.text())


def test_the_next_attempt_gets_the_keyboard_too(terminal, xrun):
    code = "if rank == 1: breakpoint()\nawait_file('end')\n"
    start(terminal, xrun, code, "-np", 2, "--max-restarts", 1, "--preload", "pdb")
    terminal.await_turn(1)
    terminal.type("os._exit(5)\r")
    terminal.await_turn(1, times=2)
    assert terminal.ask("p os.environ['XRUN_ATTEMPT']\r") == ["'1'"]
    (xrun.directory / "end").touch()
    terminal.type("c\r")
    assert terminal.finish() == 0


def test_threads_workers_and_post_mortems_have_prompts(terminal, xrun):
    code = """import multiprocessing, pdb, threading
def work(where):
    breakpoint()
    return
if rank == 1:
    for kind in threading.Thread, multiprocessing.get_context("fork").Process:
        worker = kind(target=work, args=[kind.__name__])
        worker.start()
        worker.join()
    try:
        where = "afterwards"
        1 / 0
    except ZeroDivisionError:
        pdb.post_mortem()
    print("finished")
"""
    start(terminal, xrun, code, "-np", 2)
    for turn, where in enumerate(["Thread", "ForkProcess", "afterwards"], 1):
        terminal.await_turn(1, times=turn)
        if where == "Thread":
            terminal.type("junk")
            terminal.wait_for("junk")
            terminal.type(CTRL_C)
            terminal.await_prompt()
        assert terminal.ask(f"where{CTRL_A}p \r") == [repr(where)]
        terminal.type("c\r")
    assert terminal.finish() == 0 and terminal.lines()[-1] == "finished"


def test_a_step_off_a_threads_end_gives_the_keyboard_back(terminal, xrun):
    code = """import _thread
def work():
    breakpoint()
if rank == 1:
    _thread.start_new_thread(work, ())
    await_file("read")
else:
    open(input(), "w").close()
"""
    start(terminal, xrun, code, "-np", 2)
    terminal.await_turn(1)
    if "--Return--" not in terminal.lines():  # from Python 3.13 on
        terminal.ask("n\r")
    terminal.type("n\r")
    terminal.await_line_mode()
    terminal.wait_until(lambda: terminal.type("read\n") or terminal.process.poll() is not None)
    assert terminal.finish() == 0


@pytest.mark.parametrize("is_stopped_first", [False, True])
def test_ranks_go_on_in_a_job_that_has_outlived_its_login(xrun, is_stopped_first):
    code = "open('up', 'w').close()\nawait_file('stop')\nbreakpoint()\nprint('finished')\n"
    command = " ".join(program(xrun, code))
    log = xrun.directory / "log"
    with DebugTerminal() as terminal:
        terminal.start(["bash", "--norc", "-i"], env=xrun.env, cwd=xrun.directory)
        terminal.type(f"xrun {command} >log 2>&1 &\n")
        terminal.wait_until((xrun.directory / "up").exists)
        if is_stopped_first:
            (xrun.directory / "stop").touch()
            terminal.wait_until(lambda: "until xrun is in the foreground" in log.read_text())
        terminal.type("exit\n")
        terminal.finish()
    (xrun.directory / "stop").touch()
    words = ["stdin is not a terminal, so the rank goes on", "finished"]
    commands.wait_until(lambda: all(each in log.read_text() for each in words))


def test_in_a_shell_with_tee_and_job_control(terminal, xrun):
    command = " ".join(program(xrun, "print('before')\n"))
    options = {"env": xrun.env | {"PS1": "$ "}, "cwd": xrun.directory}
    terminal.start(["bash", "--norc", "-i"], **options)
    terminal.type(f"xrun -np 1 true : -np 1 {command.replace(' ', ' -m pdb ')} 2>&1 | tee log &\n")
    terminal.wait_for("is stopped at prog.py:1, and waits until xrun is in the foreground (fg)")
    terminal.type("fg\n")
    terminal.await_turn(1)
    terminal.type("p 6 *")
    terminal.wait_for("p 6 *")
    terminal.type(CTRL_Z)
    terminal.wait_for("Stopped")
    terminal.type("fg\n")
    terminal.wait_for("has the keyboard\n(Pdb) p 6 *", timeout=30)
    assert terminal.ask(" 7\r") == ["42"]
    terminal.interrupt_prompt()
    terminal.type("c\r")
    terminal.wait_for("will be restarted")
    terminal.await_prompt()
    terminal.type("q\r")
    terminal.await_prompt("$")
    terminal.type("exit\n")
    assert terminal.finish() == 0
    log = (xrun.directory / "log").read_text()
    assert "before\n" in log and "(Pdb)" not in log


@pytest.mark.parametrize("limit", ["--init-timeout", "--stall-timeout", "--timeout"])
def test_deadlines_pause_and_then_go_on(terminal, xrun, build_dir, limit):
    code = f"""import xrun
stops_in_init = {limit == "--init-timeout"}
if not stops_in_init: xrun.init()
if rank == 1:
    breakpoint()
    time.sleep(600)
await_file("go")
xrun.init() if stops_in_init else xrun.barrier()
"""
    seconds = 4 if limit == "--timeout" else 1  # which must be enough to reach the breakpoint
    job = start(terminal, xrun, code, "-np", 2, limit, seconds, env=environment(build_dir))
    terminal.await_turn(1)
    (xrun.directory / "go").touch()
    time.sleep(seconds + 1)
    assert terminal.ask("p 6 * 7\r") == ["42"] and job.poll() is None
    terminal.type("c\r")
    assert terminal.finish() == 124 and f"({limit})" in terminal.text().replace("\n", "")


def test_without_a_terminal_ranks_go_on_and_xrun_says_once_what_to_do(xrun):
    command = program(
        xrun, "for step in range(3):\n    breakpoint()\n    pass\nprint('finished')\n"
    )
    result = xrun("-np", 3, *command)
    assert output_of(result).count("finished") == 3
    pattern = (
        r"rank \d on \S+ stopped at prog.py:6, but xrun's stdin is not a terminal, so the rank"
    )
    assert re.search(pattern, only_message(result))
    assert all(word in result.stderr for word in ["salloc", "debugpy", "PYTHONBREAKPOINT=0"])
    assert xrun("-np", 2, *command, env={"PYTHONBREAKPOINT": "0"}).stderr == ""
    assert "the debugger quits" in only_message(xrun("-np", 2, PYTHON, "-m", "pdb", "prog.py"))


def test_commands_may_come_from_a_pipe_or_from_a_ranks_script(terminal, xrun):
    command = program(xrun, "if rank == 0:\n    breakpoint()\nprint('finished')\n")
    result = xrun("-np", 2, *command, input="p rank + 42\nc\n")
    assert "(Pdb) 42\n" in output_of(result) and result.stderr == ""
    script = f"printf 'p rank + 42\\nc\\n' | {' '.join(command)}"
    terminal.start("sh", "-c", script, start=xrun.start)
    assert terminal.finish() == 0
    assert "(Pdb) 42" in terminal.lines() and "keyboard" not in terminal.text()
