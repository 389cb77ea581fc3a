"""--show-ranks, --fold-output, and the summary of ranks that fail."""

import re
import signal
import time

import pytest

from support.commands import finish, only_message, output_of, sorted_lines
from support.terminal import Terminal

PYTHON = "/usr/bin/python3"
SAY_RANK = ["sh", "-c", "echo out $XRUN_RANK; echo err $XRUN_RANK >&2"]
# No rank goes on before all ignore SIGTERM, so each ends in its own way.
MEET = "trap '' TERM; touch $XRUN_RANK; until [ $(ls | wc -l) -ge $XRUN_SIZE ]; do sleep 0.01; done"
CHAINED = """
def dive(depth):
    return swim(depth - 1) if depth else {}["key"]
def swim(depth):
    return dive(depth)
try:
    dive(40)
except KeyError as error:
    raise ValueError(f"{object()} " + "is wrong " * 60) from error
"""


def quoted(text):
    return re.findall(r"(?m)^xrun:   \| (.*)", text)


def test_hidden_ranks_still_reach_their_files(xrun):
    result = xrun("-np", 5, "--show-ranks", "0,3-4", "--output-dir", "logs", *SAY_RANK)
    assert sorted_lines(result) == ["out 0", "out 3", "out 4"]
    assert sorted(result.stderr.splitlines()) == ["err 0", "err 3", "err 4"]
    assert (xrun.directory / "logs/rank.1/stderr").read_text() == "err 1\n"


@pytest.mark.parametrize(
    ("words", "env", "shown"),
    [
        ("--config c.json", {}, "023"),
        ("--config c.json", {"XRUN_OPT_SHOW_RANKS": "1"}, "1"),
        ("--config c.json --show-ranks all", {}, "0123"),
        ("--config c.json --no-show-ranks", {}, "0123"),
        ("--show-ranks none", {}, ""),
        ("--show-ranks 1-2 --local-ranks-filter 0,2 --no-python", {}, "2"),
    ],
)
def test_ways_to_choose_the_ranks(xrun, words, env, shown):
    (xrun.directory / "c.json").write_text('{"show-ranks": [0, "2-3"]}')
    result = xrun("-np", 4, *words.split(), *SAY_RANK, env=env)
    assert sorted_lines(result) == [f"out {rank}" for rank in shown]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *[([text], "takes ranks such as 0,4-7") for text in ["a", "1-", "-1", "3-1", "0,,1"]],
        (["0-4"], "names rank 4, but the job has only 4 ranks"),
        (["8", "--max-np", 8], "names rank 8, but the job has at most 8 ranks"),
    ],
)
def test_bad_lists_are_refused(xrun, words, message):
    result = xrun("-np", 4, f"--show-ranks={words[0]}", *words[1:], "true")
    assert result.returncode == 2 and message in only_message(result)


@pytest.mark.parametrize("flags", ["--show-ranks 0", "--local-ranks-filter 0 --no-python"])
def test_every_hidden_failure_is_shown(xrun, flags):
    script = f"""{MEET}; case $XRUN_RANK in
        1) exec {PYTHON} -c "$0";;
        2) echo a warning >&2; echo only on stdout; exit 3;;
        3) echo about to crash >&2; kill -SEGV $$;;
        4) echo all is well;;
        esac"""
    result = xrun("-np", 5, *flags.split(), "sh", "-c", script, CHAINED)
    lines = quoted(result.stderr)
    assert {"only on stdout", "about to crash", "KeyError: 'key'"} < set(lines)
    assert lines.count("Traceback (most recent call last):") == 2
    assert sum(line.endswith(", in swim") for line in lines) == 40
    assert [line.count("is wrong") for line in lines if line.startswith("ValueError")] == [60]
    assert "all is well" not in result.stdout + result.stderr


def test_a_hidden_rank_that_runs_alone_gets_a_summary(xrun):
    result = xrun("--show-ranks", "none", "sh", "-c", "echo why; exit 3")
    assert (result.returncode, result.stdout, quoted(result.stderr)) == (3, "", ["why"])


@pytest.mark.parametrize("deed", ["exit 0", "sleep 1000"])
def test_a_hidden_rank_that_leaves_or_hangs_has_its_last_lines_shown(xrun, deed):
    script = f"[ $XRUN_RANK = 0 ] && exec probe; echo no data; {deed}"
    result = xrun("-np", 2, "--show-ranks", 0, "--init-timeout", 1, "sh", "-c", script)
    assert "rank 1's last lines on stdout:\nxrun:   | no data\n" in result.stderr


def test_a_hidden_failure_is_shown_before_each_restart(xrun):
    script = "[ $XRUN_RANK = 0 ] || { echo >>count; echo failure $(wc -l <count); exit 1; }"
    result = xrun("-np", 2, "--show-ranks", 0, "--max-restarts", 1, "sh", "-c", script)
    assert re.findall(r"\| failure \d|restart 1", result.stderr) == [
        "| failure 1",
        "restart 1",
        "| failure 2",
    ]


def test_hidden_output_keeps_the_idle_hint_away_only_while_it_comes(xrun):
    script = """import os, time
for _ in range(20 * int(os.environ["XRUN_RANK"])):
    print("alive", flush=True); time.sleep(0.1)
open("done." + os.environ["XRUN_RANK"], "w"); time.sleep(1000)"""
    words = ["-np", 2, "--show-ranks", 0, "--timeout", 30, PYTHON, "-c", script]
    job = xrun.start(*words, env={"XRUN_OPT_IDLE_HINT": "1"})
    hint = job.stderr.readline()
    is_done = (xrun.directory / "done.1").exists()
    job.terminate()
    assert "idle and silent" in hint and is_done and finish(job).stdout == ""


def test_all_ranks_dying_of_one_traceback_have_it_once_in_the_summary(xrun):
    script = f"""[ $XRUN_RANK = 4 ] || {{ {MEET}; exec {PYTHON} -c "$0"; }}
        trap 'echo no disk >&2; exit 7' TERM; sleep 1000 & touch 4; wait"""
    result = xrun("-np", 5, "sh", "-c", script, CHAINED)
    summary = result.stderr[result.stderr.index("xrun: summary: ") :]
    assert "the last lines of ranks 0-3 on stderr" in summary
    assert (summary.count("KeyError: 'key'"), summary.count("ValueError: <object")) == (1, 1)
    assert re.search(r"also, rank 4 on \S+ exited with status 7: 'no disk'\n$", summary)


def test_folding_keeps_the_streams_apart_and_the_files_whole(xrun):
    script = "echo I am $XRUN_RANK; echo same; echo same; echo same >&2"
    words = ["--fold-output", "--tag-output", "--timestamp-output", "--show-ranks", "0-2"]
    result = xrun("-np", 4, *words, "--output-dir", "logs", "sh", "-c", script)
    for text, copies in [(output_of(result), 2), (result.stderr, 1)]:
        assert copies_by_rank(text, "same") == dict.fromkeys(range(3), copies)
    assert re.search(r"(?m)^[-\d]+T[\d:.]+ \[2\] I am 2$", result.stdout)
    assert (xrun.directory / "logs/rank.2/stdout").read_text() == "I am 2\nsame\nsame\n"


def copies_by_rank(text, line):
    """Late copies count too, since a busy machine may start the ranks far apart."""
    counts = {}
    pattern = rf"(?m)\[([-,\d]+)\] (?:also wrote: )?{line}(?: \(and (\d) more line\))?$"
    for ranges, more in re.findall(pattern, text):
        for part in ranges.split(","):
            ends = [int(end) for end in part.split("-")]
            for rank in range(ends[0], ends[-1] + 1):
                counts[rank] = counts.get(rank, 0) + 1 + int(more or 0)
    return counts


def test_a_warning_of_ranks_that_start_far_apart_is_shown_once(xrun):
    with Terminal() as terminal:
        script = f"""until [ $XRUN_RANK = 0 -o -e go ]; do sleep 0.01; done; echo I am $XRUN_RANK
            {PYTHON} -c 'import warnings; warnings.warn("old")'; echo $XRUN_RANK is ready"""
        terminal.start("-np", 4, "--fold-output", "sh", "-c", script, start=xrun.start)
        terminal.wait_for("0 is ready")
        (xrun.directory / "go").touch()
        assert terminal.finish() == 0
        warning = "<string>:1: UserWarning: old"
        assert [line for line in terminal.lines() if "old" in line] == [
            warning,
            f"[1-3] also wrote: {warning}",
        ]


def test_held_lines_come_before_the_news_of_a_failure_and_survive_ctrl_c(xrun):
    result = xrun.shell("xrun --fold-output sh -c 'echo last; exit 3' 2>&1")
    assert result.stdout.startswith("last\nxrun: rank 0 ")
    script = "trap 'echo saved $XRUN_RANK; exit' INT; echo up $XRUN_RANK; sleep 1000"
    job = xrun.start("-np", 2, "--fold-output", "sh", "-c", script)
    assert sorted(job.stdout.readline() for _ in range(2)) == ["up 0\n", "up 1\n"]
    job.send_signal(signal.SIGINT)
    assert sorted(finish(job).stdout.splitlines()) == ["saved 0", "saved 1"]


def test_folding_passes_binary_output_unchanged(xrun):
    script = "head -c 2000000 /dev/urandom >a; xrun --fold-output cat a | cmp a"
    assert output_of(xrun.shell(script)) == ""


def test_a_stalled_reader_stops_the_ranks_of_a_folded_job_and_loses_nothing(xrun):
    script = """import os
for line in range(4000): print(os.environ["XRUN_RANK"], line, "x" * 5000)
open("done", "w")"""
    job = xrun.start("-np", 2, "--fold-output", PYTHON, "-c", script)
    assert job.stdout.buffer.peek(1)
    time.sleep(1)
    assert not (xrun.directory / "done").exists()
    lines = [line.split()[:2] for line in job.stdout]
    for rank in "01":
        assert [int(number) for who, number in lines if who == rank] == list(range(4000))
    assert job.wait() == 0
