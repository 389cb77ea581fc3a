"""Stacks of programs that xrun cannot see into."""

import re
import signal

import pytest

from support.commands import finish, output_of

PYTHON = "/usr/bin/python3"
PLACES = {
    "asleep": "time.sleep(1000)",
    "running bytecode": "while True: pass",
    "spinning in C with the GIL": "sum(itertools.count())",
}


def program(place):
    return f"import itertools, os, time\ndef stuck():\n  {place}\nstuck()"


@pytest.mark.parametrize("place", PLACES)
def test_a_python_rank_gives_its_stack_with_no_tool(xrun, place):
    words = ["--timeout", 2, "-x", "PATH=/nowhere", PYTHON, "-c", program(PLACES[place])]
    result = xrun("-np", 2, *words)
    assert re.search(
        r"stack of ranks 0-1 .*\n.* stuck \(<string>:3\)\n.* <module> \(<string>:4\)\n",
        result.stderr,
    ), result.stderr


def test_a_python_rank_that_has_reset_its_signals_survives_the_question(xrun):
    reset = "import signal, time; signal.signal(60, signal.SIG_DFL); time.sleep(1000)"
    result = xrun("--timeout", 1.5, "--report", "r.json", PYTHON, "-c", reset)
    assert result.returncode == 124
    assert '"signal":"SIGTERM"' in (xrun.directory / "r.json").read_text()


def test_the_file_for_stacks_never_has_a_name_that_a_kill_could_leave(xrun):
    listing = "import os; os.system(f'readlink /proc/{os.getpid()}/fd/* | grep ^/dev/shm')"
    assert re.fullmatch(r"/dev/shm/#\d+ \(deleted\)\n", output_of(xrun(PYTHON, "-c", listing)))


def test_a_program_with_a_nameless_file_of_its_own_gets_no_signal(xrun):
    script = """import signal, tempfile, time
own = tempfile.TemporaryFile(dir="/dev/shm")
signal.signal(60, lambda *_: print("signalled", flush=True))
time.sleep(1000)"""
    result = xrun("--timeout", 1.5, PYTHON, "-I", "-c", script)
    assert (result.returncode, result.stdout) == (124, "")


def test_the_odd_rank_of_a_silent_job_is_named_although_the_others_spin(xrun):
    place = "time.sleep(1000) if os.environ['RANK'] == '1' else spin()"
    script = "def spin():\n  while True: pass\n" + program(place)
    words = ["--timeout", 30, "nice", PYTHON, "-c", script]
    job = xrun.start("-np", 3, *words, env={"XRUN_OPT_IDLE_HINT": "1"})
    lines = [job.stderr.readline() for _ in range(3)]
    job.send_signal(signal.SIGTERM)
    finish(job)
    assert re.search(r"printed nothing .* rank 1 on \S+ is never where the other ranks", lines[0])
    assert "stack of rank 1" in lines[1] and "stuck (<string>:5)" in lines[2]


def test_a_silent_job_whose_ranks_do_the_same_gets_no_line(xrun):
    work = "end = time.time() + 3\n  while time.time() < end: pass"
    result = xrun("-np", 2, "nice", PYTHON, "-c", program(work), env={"XRUN_OPT_IDLE_HINT": "1"})
    assert output_of(result) + result.stderr == ""
