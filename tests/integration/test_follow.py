"""xrun --status --follow, on the job's own host."""

import contextlib
import fcntl
import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.commands import finish, only_message, wait_until
from support.terminal import Terminal

MIB = 1 << 20
# Rank 0 holds 200 MiB, shares them with three forked workers, and each of those adds 40 MiB.
FORKER = """import os, time
if os.environ["XRUN_RANK"] == "0":
    shared = b"x" * (200 << 20)
    if not (os.fork() and os.fork() and os.fork()):
        own = b"y" * (40 << 20)
if os.environ["XRUN_RANK"] == "2":
    print(os.getpid(), file=open("pid", "w"), flush=True)
time.sleep(600)"""


@contextlib.contextmanager
def running(xrun, *words, **options):
    """Gives the job, and the arguments that follow it."""
    job = xrun.start("--grace", 1, *words, **options)
    status = ["--status", job.pid, "--launcher", "local"]
    try:
        wait_until(lambda: xrun(*status).returncode == 0)
        yield job, [*status, "--follow"]
    finally:
        job.terminate()
        job.send_signal(signal.SIGCONT)
        finish(job)


def await_view(viewer, condition):
    def look():
        view = json.loads(viewer.stdout.readline())
        return condition(view) and view

    return wait_until(look, timeout=60)


def column(view, key):
    return [rank[key] for rank in view["ranks"]]


def test_the_view_on_a_terminal(xrun, tmp_path):
    def shown_ranks():
        return re.findall(r"^(\d+|\(\d+\)) ", "\n".join(terminal.screen.display), re.M)

    program = ["sh", "-c", "exec holdup.py slow 4 # \x1b]0;title\x07"]
    with running(xrun, "-np", 6, *program) as (_, follow), Terminal(24, 120) as terminal:
        terminal.start(*follow, start=xrun.start)
        terminal.wait_until(lambda: re.search(r"^4 .*% +waits less +#\d+ ", terminal.text(), re.M))
        terminal.wait_until(lambda: shown_ranks() == list("401235"))
        assert terminal.screen.buffer[2][0].bold and not terminal.is_in_line_mode()
        assert terminal.screen.title == "" and r"# \x1b]0;title\x07" in terminal.text()
        assert not terminal.screen.history.top

        terminal.resize(7, 60)
        terminal.wait_until(lambda: shown_ranks() == ["4", "(5)"])
        terminal.wait_until(lambda: terminal.screen.display[-1].startswith("q leaves"))

        terminal.type("\x1a")
        terminal.wait_until(terminal.is_in_line_mode)
        wait_until(lambda: os.waitid(os.P_PID, terminal.process.pid, os.WSTOPPED | os.WNOHANG))
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_until(lambda: not terminal.is_in_line_mode())

        for key, status in [("q", 0), ("\x03", 130)]:
            with Terminal() as other:
                other.start(*follow, start=xrun.start)
                other.wait_for("waits less")
                other.type(key)
                assert other.finish() == status and other.is_in_line_mode()
                assert other.received.endswith(b"\x1b[?25h\x1b[?1049l")

        (tmp_path / "fail").touch()
        assert terminal.finish() == 0 and terminal.is_in_line_mode()
    last_words = terminal.received.decode().split("\x1b[?1049l")[-1]
    assert re.fullmatch(r"job \w+ ended with status 3 after [\d:]+: rank 4 .*\r\n", last_words)


def test_rates_in_json_and_in_a_pipe_across_a_restart(xrun, tmp_path):
    script = "[ $XRUN_ATTEMPT = 0 ] || rm -f fail; exec holdup.py slow 1"
    with running(xrun, "-np", 3, "--max-restarts", 1, "sh", "-c", script) as (_, follow):
        viewer, plain = xrun.start(*follow, "--json"), xrun.start(*follow)
        for attempt in (0, 1):
            view = await_view(
                viewer,
                lambda view, wanted=attempt: (
                    view["attempt"] == wanted and column(view, "odd") == [None, "waits less", None]
                ),
            )
            # The slow rank sleeps for 50 ms in each step.
            assert all(0 < rate < 22 for rate in column(view, "calls_per_second"))
            first, slow, _ = column(view, "waiting_share")
            assert 0 <= slow < first <= 1
            assert column(view, "gpu_percent") == [None] * 3
            (tmp_path / "fail").touch()
        ending = await_view(viewer, lambda view: view["state"] == "ended")
        assert (ending["exit_status"], ending["culprit"], finish(viewer).returncode) == (3, 1, 0)
        text = finish(plain).stdout
    *frames, last = text.split("\n\n")
    assert len(frames) > 2 and all(frame.startswith("job ") for frame in frames)
    assert "ended with status 3" in last and "\x1b" not in text


def test_memory_counts_shared_pages_once_and_each_rank_has_its_gpus_use(xrun, tmp_path):
    gpus = {"LD_LIBRARY_PATH": str(xrun.stand_ins), "CUDA_VISIBLE_DEVICES": "3,1,0"}
    gpus |= {"STAND_IN_PERCENT": "90 5 88 93", "STAND_IN_USED": "10 11 12 13"}
    # Rank 2 computes on another GPU than its own.
    gpus |= {"STAND_IN_BUSY": "0 0 1 0", "STAND_IN_PID": str(tmp_path / "pid")}
    with running(xrun, "-np", 3, "python3", "-c", FORKER, env=gpus) as (_, follow):
        viewer = xrun.start(*follow, "--json")
        view = await_view(
            viewer,
            lambda view: (
                column(view, "odd") == ["more memory", "less GPU", None]
                and view["ranks"][0]["memory_bytes"] > 320 * MIB
                and view["ranks"][2]["gpu_percent"] != 90
            ),
        )
        viewer.stdout.close()
        assert viewer.wait(30) == 0
    assert view["ranks"][0]["memory_bytes"] < 380 * MIB
    assert column(view, "gpu_percent") == [93, 5, 88]
    assert column(view, "gpu_memory_bytes") == [13 << 30, 11 << 30, 12 << 30]
    assert column(view, "calls_per_second") == [None] * 3


def test_a_launcher_that_is_suspended_and_then_killed(xrun):
    with running(xrun, "-np", 2, "sh", "-c", "while :; do sleep 1; done") as (job, follow):
        viewer = xrun.start(*follow, "--json")
        view = await_view(viewer, lambda view: all(column(view, "pid")))
        os.kill(view["ranks"][1]["pid"], signal.SIGSTOP)
        await_view(viewer, lambda view: column(view, "odd") == [None, "stopped"])
        job.send_signal(signal.SIGSTOP)
        assert "the launcher does not answer" in viewer.stderr.readline()
        job.kill()
        result = finish(viewer)
    assert result.returncode == 125 and "without saying how the job ended" in result.stderr


def test_a_viewer_whose_reader_stalls_can_be_ended(xrun):
    reading, writing = os.pipe()
    with open(reading), open(writing) as full, running(xrun, "sleep", 600) as (_, follow):
        os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
        viewer = xrun.start(*follow, stdout=full)
        call = Path(f"/proc/{viewer.pid}/syscall")
        wait_until(lambda: call.read_text().split()[1:2] == ["0x1"])  # blocked on stdout
        viewer.terminate()
        assert viewer.wait(30) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "cause"),
    [("--follow true", "--follow goes with --status"), ("--status --follow --stacks", "not both")],
)
def test_what_follow_does_not_go_with(xrun, words, cause):
    result = xrun(*words.split())
    assert result.returncode == 2 and cause in only_message(result)
