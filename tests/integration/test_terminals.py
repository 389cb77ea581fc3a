"""Ranks whose output goes to a terminal, and streams that go to one place."""

import os
import re
import signal
import subprocess

import pytest

from support import commands
from support.commands import output_of
from support.drawings import (
    DRAWING,
    PARTS,
    PYTHON,
    TERMINAL_ENV,
    assert_clean_and_live,
    assert_left_in_order,
    match,
)
from support.terminal import Terminal

# Leaves a file that names the rank's terminals.
WHICH = ["sh", "-c", "for n in 0 1 2; do [ -t $n ] && t=$t$n; done; echo $t >has.$XRUN_RANK"]
ALTERNATE = "for n in $(seq 200); do echo $XRUN_RANK out $n; echo $XRUN_RANK err $n >&2; done"


@pytest.fixture
def terminal(xrun):
    xrun.env |= TERMINAL_ENV
    with Terminal(rows=30, columns=90) as one:
        yield one


def assert_alternate(lines):
    for rank in "01":
        wanted = [f"{rank} {stream} {n}" for n in range(1, 201) for stream in ("out", "err")]
        assert [line for line in lines if line.startswith(rank)] == wanted


@pytest.mark.parametrize(
    ("flags", "pipes", "wanted"),
    [
        ("", [], ["12", "12"]),
        ("", ["stdout"], ["2", "2"]),
        ("", ["stderr"], ["1", "1"]),
        ("", ["stdout", "stderr"], ["", ""]),
        ("--merge-stderr-to-stdout", ["stderr"], ["12", "12"]),
        ("--output-dir logs", [], ["12", "12"]),
        ("--show-ranks 1", [], ["", "12"]),
        ("--no-python --log-dir logs --redirects 0:1,1:3 --tee 1:1", [], ["2", "1"]),
    ],
)
def test_a_stream_is_a_terminal_if_it_is_shown_on_one(xrun, terminal, flags, pipes, wanted):
    streams = dict.fromkeys(pipes, subprocess.PIPE)
    terminal.start("-np", 2, *flags.split(), *WHICH, start=xrun.start, **streams)
    assert terminal.finish() == 0, terminal.text()
    assert [(xrun.directory / f"has.{rank}").read_text().strip() for rank in (0, 1)] == wanted


def test_a_dumb_terminal_counts_as_a_pipe(xrun, terminal):
    terminal.start(*WHICH, start=xrun.start, env={"TERM": "dumb"})
    assert terminal.finish() == 0
    assert (xrun.directory / "has.0").read_text() == "\n"


def test_streams_that_go_to_one_place_keep_their_order(xrun, terminal):
    for ending in ("2>&1 | cat", ">log 2>&1; cat log"):
        result = xrun.shell(f"xrun -np 2 sh -c '{ALTERNATE}' {ending}")
        assert_alternate(output_of(result).splitlines())
    terminal.start("-np", 2, "sh", "-c", ALTERNATE, start=xrun.start)
    assert terminal.finish() == 0
    assert_alternate(terminal.lines())


def test_files_get_each_streams_own_bytes(xrun, terminal):
    script = r"printf 'a\n\033[1m\rb'; printf 'c\n' >&2"
    terminal.start("-np", 2, "--output-dir", "logs", "sh", "-c", script, start=xrun.start)
    assert terminal.finish() == 0
    assert sorted(terminal.lines()) == list("aabbcc")
    assert (xrun.directory / "logs/rank.1/stdout").read_bytes() == b"a\n\x1b[1m\rb"
    assert (xrun.directory / "logs/rank.1/stderr").read_bytes() == b"c\n"


def test_nothing_is_lost_that_is_in_a_terminal_when_its_rank_exits(xrun, terminal):
    terminal.start("-np", 3, "sh", "-c", "sleep 9 & seq 20000", start=xrun.start)
    received = b""
    while received.count(b"\n20000\r") < 3 and b"xrun:" not in received:
        received += os.read(terminal.keyboard, 1 << 16)  # pyte would take seconds
    assert sorted(map(int, received.partition(b"xrun:")[0].split())) == sorted(
        3 * [*range(1, 20001)]
    )


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("flags", ["", "--output-dir logs"])
def test_bars_are_live_and_clean_below_other_lines(xrun, terminal, part, flags):
    terminal.start("-np", 3, *flags.split(), PYTHON, DRAWING, part, start=xrun.start)
    assert_clean_and_live(terminal, part, 3, xrun.directory, streams_are_one=not flags)


@pytest.mark.parametrize("part", PARTS)
def test_folding_leaves_bars_alone(xrun, terminal, part):
    """Both ranks draw the same."""
    rank = ["env", "XRUN_RANK=0", PYTHON, DRAWING, part]
    terminal.start("-np", 2, "--fold-output", *rank, start=xrun.start)
    _, live_rows, final_rows = PARTS[part]
    terminal.wait_until(lambda: match(2 * live_rows, terminal.lines()[-4:]))
    (xrun.directory / "go").touch()
    assert terminal.finish() == 0
    assert match(2 * final_rows, [line for line in terminal.lines() if "rank 0" not in line])


def test_each_ranks_bar_has_a_row_and_room_for_its_tag(xrun, terminal):
    terminal.start("-np", 3, "--tag-output", PYTHON, DRAWING, "own_bar", start=xrun.start)
    halfway = [rf"\[{rank}\] rank {rank}:  50%.*\]" for rank in range(3)]
    terminal.wait_until(lambda: match(halfway, terminal.lines()))
    (xrun.directory / "go").touch()
    assert terminal.finish() == 0
    assert match([row.replace(" 50", "100") for row in halfway], sorted(terminal.lines()))


@pytest.mark.parametrize("flags", ["", "--preload json"])
def test_ranks_get_the_size_and_its_changes_in_later_attempts_too(xrun, terminal, flags):
    words = ["-np", 2, "--max-restarts", 1, "--tag-output", *flags.split()]
    terminal.start(*words, PYTHON, DRAWING, "sizes", start=xrun.start, env={"COLUMNS": "90"})
    terminal.wait_for("has 30x86 xterm-256color", times=2)
    terminal.resize(40, 100)
    terminal.wait_for("has 40x96", times=2)
    job = output_of(xrun("--status", terminal.process.pid, "--json"))
    os.kill(int(re.findall(r'"pid": ?(\d+)', job)[-1]), signal.SIGKILL)
    terminal.wait_for("has 40x96", times=4)
    (xrun.directory / "go").touch()
    assert terminal.finish() == 0


def test_a_job_of_one_rank_passes_through_untouched(xrun, terminal):
    codes = "\x1b[2J\x1b[5;5Ha\x1b[1mb\x1b[m\rc"
    terminal.start("printf", codes, start=xrun.start)
    assert terminal.finish() == 0
    assert terminal.received == codes.encode()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_killed_rank_leaves_the_terminal_in_order(xrun, terminal, ranks):
    script = r"printf '\033[?25l\033[31mError\nbar' >&2; kill -9 $$"
    terminal.start(
        "-np", ranks, "sh", "-c", f"[ $XRUN_RANK = 1 ] || {{ {script}; }}", start=xrun.start
    )
    assert terminal.finish() == 137
    assert {"Error", "bar"} < set(terminal.lines())
    assert ranks == 1 or terminal.lines()[-2:] == ["xrun:   | Error", "xrun:   | bar"]
    assert_left_in_order(terminal)


def test_a_prompt_keeps_its_answer(xrun, terminal):
    script = r"""[ $XRUN_RANK = 0 ] || {
            printf '\rbar'; until [ -e go ]; do sleep 0.02; done; exit; }
        printf 'name? '; read name; echo hello $name; touch go"""
    terminal.start("-np", 2, "sh", "-c", script, start=xrun.start)
    terminal.wait_for("name?\nbar")
    terminal.type("Roberta\n")
    assert terminal.finish() == 0
    assert terminal.lines()[0] == "name? Roberta"
    assert sorted(terminal.lines()[1:]) == ["bar", "hello Roberta"]


@pytest.mark.parametrize(("reader", "is_erased"), [("tee log", True), ("cat >log", False)])
def test_live_rows_make_way_for_a_reader_that_shares_the_terminal(
    xrun, terminal, reader, is_erased
):
    rank = r"""printf "\rbar" >&2; until [ -e go ]; do sleep 0.02; done; echo line; sleep 600"""
    command = f"xrun -np 2 sh -c '{rank}' | {reader}"
    terminal.start(["sh", "-c", command], env=xrun.env, cwd=xrun.directory)
    terminal.wait_for("bar", times=2)
    (xrun.directory / "go").touch()
    terminal.wait_until(lambda: (xrun.directory / "log").read_text() == "line\nline\n")
    while terminal.read():
        pass
    assert (b"\x1b[J" in terminal.received.partition(b"line")[0]) == is_erased
    terminal.wait_until(lambda: b"bar" in terminal.received.rpartition(b"\x1b[J")[2])


def test_no_rank_waits_for_keys_from_its_terminal(xrun, terminal):
    script = "cat <&2; cat /dev/stderr; echo $PAGER ${COLUMNS-none} $LINES"
    env = {"PAGER": "less", "COLUMNS": "90", "LINES": "7"}
    terminal.start("-np", 2, "sh", "-c", script, start=xrun.start, env=env)
    assert terminal.finish() == 0
    assert terminal.lines().count("cat none 7") == 2


def test_live_rows_make_way_for_the_shell(xrun, terminal):
    env = xrun.env | {"PS1": "$ "}
    terminal.start(["bash", "--norc"], env=env, cwd=xrun.directory)
    terminal.type(f"clear; xrun -np 2 {PYTHON} {DRAWING} rich_progress\n")
    terminal.wait_for("50%", times=2)
    terminal.type("\x1a")
    terminal.wait_for("Stopped")
    assert "50%" not in terminal.text() and not terminal.screen.cursor.hidden
    terminal.type("bg; xrun --status $! >/dev/null; echo still $?\n")
    terminal.wait_for("still 0")
    assert "50%" not in terminal.text()
    terminal.type("kill -TSTP %1; wait %1; fg; exit\n")
    terminal.wait_for("50%", times=2)
    (xrun.directory / "go").touch()
    assert terminal.finish() == 0
    assert "50%" not in terminal.text() and terminal.text().count("100%") == 2


def test_ranks_get_pipes_when_terminals_run_out(xrun, terminal):
    few = (
        "mount -t devpts -o max=1,ptmxmode=666 few /dev/pts && mount --bind /dev/pts/ptmx /dev/ptmx"
    )
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if commands.run([*alone, few]).returncode != 0:
        pytest.skip("this user cannot mount a small devpts in a namespace")
    stay = "until [ -e has.0 -a -e has.1 -a -e has.2 ]; do sleep 0.02; done"
    argv = [*alone, f'{few} && exec "$@"', "sh", xrun.program, "-np", 3]
    argv += ["sh", "-c", f"{WHICH[-1]}; {stay}"]
    terminal.start(argv, env=xrun.env, cwd=xrun.directory)
    assert terminal.finish() == 0
    assert terminal.text().count("some ranks write to pipes") == 1
    has = [path.read_text().strip() for path in xrun.directory.glob("has.*")]
    assert sorted(has) == ["", "", "12"]
