import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.commands import finish, only_message, output_of, start, wait_until
from support.job_status import phases_of_ranks


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


def all_gone(pids):
    return all(state_of(pid) in ("gone", "Z") for pid in pids)


def start_ranks(xrun, script, *words, **options):
    """Each of two ranks prints one line of process ids when it is ready."""
    process = xrun.start("-np", 2, *words, "sh", "-c", script, **options)
    return process, [int(pid) for _ in range(2) for pid in process.stdout.readline().split()]


FAMILY = "setsid sleep 1000 & a=$!; sleep 1000 & echo $$ $a $! $PPID; wait"


@pytest.mark.parametrize(
    ("deed", "status", "story"),
    [("exit 7", 7, "exited with status 7"), ("kill -SEGV $$", 139, "was killed by SIGSEGV")],
)
def test_a_failed_rank_ends_the_job_with_its_status(xrun, deed, status, story):
    script = f"if [ $XRUN_RANK = 2 ]; then printf 'last words' >&2; {deed}; fi; sleep 1000"
    result = xrun("-np", 4, "sh", "-c", script)
    assert result.returncode == status
    assert result.stderr.startswith("last words\nxrun: rank 2 on ")
    assert only_message(result).endswith(story)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_everything(xrun, number):
    process, pids = start_ranks(xrun, FAMILY)
    os.killpg(process.pid, number)
    assert finish(process).returncode == 128 + number
    assert len(pids) == 8 and all_gone(pids)


def test_nothing_outlives_a_killed_launcher(xrun):
    process, pids = start_ranks(xrun, FAMILY)
    process.kill()
    finish(process)
    assert wait_until(lambda: all_gone(pids))


def test_a_killed_agent_is_named_and_takes_its_ranks_along(xrun):
    process, pids = start_ranks(xrun, FAMILY)
    os.kill(pids[3], signal.SIGKILL)
    result = finish(process)
    assert result.returncode == 125
    assert "lost contact with the agent" in only_message(result)
    assert wait_until(lambda: all_gone(pids))


def test_a_rank_may_say_goodbye_even_when_its_wrapper_dies(xrun):
    inner = "trap 'sleep 0.5; echo saved; exit' TERM; echo \\$\\$; while :; do sleep 0.05; done"
    process, _ = start_ranks(xrun, f'sh -c "{inner}"; true')
    process.terminate()
    assert finish(process).stdout == "saved\nsaved\n"


@pytest.mark.parametrize("grace", ["0.2", "1h"])
def test_stubborn_ranks_are_killed_after_the_grace_period_or_a_second_ctrl_c(xrun, grace):
    process, pids = start_ranks(xrun, "trap '' INT; echo $$; sleep 1000", "--grace", grace)
    process.send_signal(signal.SIGINT)
    assert "SIGINT" in process.stderr.readline()
    if grace == "1h":
        process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.returncode == 130
    assert all_gone(pids)
    told = r"xrun:   killed ranks 0-1 on \S+, still running 200 ms after SIGINT \(--grace\)\n"
    assert re.fullmatch(told if grace == "0.2" else "", result.stderr)


def test_a_background_child_holding_stdout_neither_delays_nor_survives(xrun):
    result = xrun("-np", 2, "sh", "-c", "sleep 1000 & echo $!")
    pids = output_of(result).split()
    assert len(pids) == 2 and all_gone(pids)
    assert re.fullmatch(
        r"xrun: killed 2 processes that ranks left behind on \S+: sleep\n", result.stderr
    )


@pytest.mark.parametrize("name", ["INT", "QUIT", "HUP", "TSTP"])
def test_a_signal_that_xrun_was_started_to_ignore_stays_ignored(xrun, name):
    rank = "trap 'echo done; exit 0' USR1; echo up; while :; do sleep 0.05; done"
    process = start(["env", f"--ignore-signal={name}", "xrun", "sh", "-c", rank], env=xrun.env)
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.Signals[f"SIG{name}"])
    process.send_signal(signal.SIGUSR1)
    result = finish(process)
    assert (output_of(result), "xrun:" in result.stderr) == ("done\n", False)


def test_a_reader_who_never_reads_cannot_keep_a_job_past_its_timeout(xrun):
    process = xrun.start("--timeout", "0.3", "--grace", "0.1", "yes")
    assert process.wait(30) == 124
    said = ".*--timeout.*\n(xrun:   .*\n)*.*giving up on output.*\n"
    assert re.fullmatch(said, finish(process).stderr)


def test_a_slow_reader_is_not_timed_once_the_ranks_have_ended(xrun):
    result = xrun.shell("set -o pipefail; xrun --timeout 2 seq 30000 | (sleep 3; wc -l)")
    assert (output_of(result), result.stderr) == ("30000\n", "")


def test_a_filter_behind_a_rank_may_finish_but_not_stay(xrun, tmp_path):
    result = xrun("bash", "-c", "exec > >(sleep 0.3; cat >log); echo kept")
    assert ((tmp_path / "log").read_text(), result.stderr) == ("kept\n", "")
    result = xrun("bash", "-c", "exec 3> >(exec sleep 1000); echo $!")
    assert all_gone(output_of(result).split()) and "killed a process" in only_message(result)


def test_one_ctrl_c_does_not_cut_short_the_grace_after_a_failure(xrun, tmp_path):
    script = """trap 'until [ -e go ]; do sleep 0.05; done; echo saved; exit' TERM; echo $$
        until [ $XRUN_RANK = 0 -a -e fail ]; do sleep 0.05 & wait; done; exit 3"""
    process, _ = start_ranks(xrun, script)
    (tmp_path / "fail").touch()
    assert "rank 0" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    # The question follows the signal through the launcher and the agent, so both have acted on it.
    assert phases_of_ranks(xrun, process.pid) == ["ended", "running"]
    (tmp_path / "go").touch()
    result = finish(process)
    assert (result.returncode, result.stdout) == (3, "saved\n")


def test_ctrl_c_on_a_terminal_also_ends_the_shells_loop(xrun, tmp_path):
    keyboard, terminal = os.openpty()
    loop = "for i in 1 2; do xrun sh -c 'echo started; exec sleep 1000'; echo carried on; done"
    argv = ["env", "--default-signal=INT", "setsid", "--ctty", "bash", "-c", loop]
    shell = start(argv, stdin=terminal, env=xrun.env, start_new_session=False)
    assert shell.stdout.readline() == "started\n"
    os.write(keyboard, b"\x03")
    result = finish(shell)
    assert (result.returncode, result.stdout) == (-signal.SIGINT, "")


def test_user_signals_reach_the_ranks(xrun):
    script = "trap 'echo got; exit 0' USR1; echo $$; sleep 1000 & wait"
    process, _ = start_ranks(xrun, script)
    process.send_signal(signal.SIGUSR1)
    assert output_of(finish(process)) == "got\ngot\n"


def test_ctrl_z_suspends_the_ranks_and_raises_no_alarm(xrun, tmp_path):
    script = "echo $$; until [ -e go ]; do sleep 0.05; done"
    process, pids = start_ranks(xrun, script, "--heartbeat-timeout", 1)
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(state_of(pid) in "TD" for pid in [process.pid, *pids]))
    time.sleep(2)
    (tmp_path / "go").touch()
    process.send_signal(signal.SIGCONT)
    result = finish(process)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_grace_period_waits_for_a_suspended_job(xrun, tmp_path):
    script = """trap 'echo saving; until [ -e go ]; do sleep 0.05; done; echo saved; exit' TERM
        echo $$; sleep 1000 & wait"""
    process, _ = start_ranks(xrun, script, "--grace", 2)
    process.terminate()
    assert [process.stdout.readline() for _ in range(2)] == 2 * ["saving\n"]
    process.send_signal(signal.SIGTSTP)
    time.sleep(2.2)
    (tmp_path / "go").touch()
    process.send_signal(signal.SIGCONT)
    assert finish(process).stdout == 2 * "saved\n"


def test_a_report_to_a_reader_who_never_reads_cannot_keep_the_job(xrun):
    process = xrun.start("--timeout", "0.3", "--grace", "0.1", "--report", "/dev/stdout", "yes")
    assert process.wait(40) == 124
    finish(process)


def test_a_signal_is_passed_on_while_stacks_are_being_taken(xrun, tmp_path):
    slow_tool = tmp_path / "eu-stack"
    slow_tool.write_text(f"#!/bin/sh\ntouch {tmp_path}/attached; exec sleep 1000\n")
    slow_tool.chmod(0o755)
    script = "trap 'echo got it; exit' TERM; sleep 1000 & wait"
    env = {"PATH": f"{tmp_path}:{xrun.env['PATH']}"}
    process = xrun.start("--timeout", 1, "--grace", 1, "sh", "-c", script, env=env)
    wait_until((tmp_path / "attached").exists)
    process.terminate()
    result = finish(process)
    assert (result.returncode, result.stdout) == (124, "got it\n")
