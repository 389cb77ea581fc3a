import os
import random
import re
import socket
import subprocess
import sys
from collections import Counter

import pytest

from support.commands import finish, only_message, output_of, sorted_lines, wait_until
from support.python_ranks import environment


def python(code):
    return [sys.executable, "-Sc", "import os, time\nrank = os.environ['XRUN_RANK']\n" + code]


def read_until(process, wanted):
    os.set_blocking(process.stdout.fileno(), False)
    seen = bytearray()

    def has_come():
        seen.extend(process.stdout.read() or b"")
        return wanted in seen

    wait_until(has_come)
    os.set_blocking(process.stdout.fileno(), True)


def test_lines_written_in_fragments_arrive_whole(xrun):
    code = """
for _ in range(200):
    for piece in (rank * 3, rank * 5000, '\\n'):
        os.write(1, piece.encode())
"""
    lines = Counter(output_of(xrun("-np", 4, *python(code))).splitlines())
    assert lines == {str(rank) * 5003: 200 for rank in range(4)}


def test_a_line_longer_than_any_pipe_arrives_whole(xrun):
    result = xrun("-np", 3, *python("print(rank * 2_000_000)"))
    assert sorted_lines(result) == [str(rank) * 2_000_000 for rank in range(3)]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("os.write(1, b'name? '); time.sleep(100)", b"name? "),
        ("while True: os.write(1, b'\\r50%'); time.sleep(0.01)", b"\r50%"),
    ],
)
def test_an_unfinished_line_shows_while_the_rank_runs(xrun, code, shown):
    process = xrun.start("-np", 2, *python(code), text=False)
    read_until(process, shown)
    process.terminate()
    assert finish(process).returncode == 143


@pytest.mark.parametrize("ranks", [1, 3])
def test_binary_data_passes_through_one_rank_unchanged(xrun, ranks):
    data = random.Random(1).randbytes(3_000_000) + 6_000_000 * b"\0" + b"\r"
    result = xrun("-np", ranks, "--stdin", ranks - 1, "cat", input=data, text=False)
    assert output_of(result) == data


def test_stdin_goes_to_rank_0_or_to_nobody(xrun):
    count = ["sh", "-c", "echo $XRUN_RANK $(wc -c)"]
    assert sorted_lines(xrun("-np", 2, *count, input="abc")) == ["0 3", "1 0"]
    assert sorted_lines(xrun("-np", 2, "--stdin", "none", *count, input="abc")) == ["0 0", "1 0"]


def test_stdin_that_nobody_reads_or_closes_does_not_hold_the_job(xrun):
    assert output_of(xrun.shell("yes | xrun -np 2 echo ok")) == "ok\nok\n"
    process = xrun.start("true", stdin=subprocess.PIPE)
    assert process.wait(30) == 0
    assert output_of(xrun.shell("xrun echo ok <&-")) == "ok\n"


def test_streams_stay_apart_and_can_be_tagged_stamped_and_filed(xrun, tmp_path):
    words = ["--tag-output", "--timestamp-output", "--output-dir", "logs/a"]
    result = xrun("-np", 2, *words, "sh", "-c", "echo out$XRUN_RANK; echo err$XRUN_RANK >&2")
    for stream, text in [("out", output_of(result)), ("err", result.stderr)]:
        assert len(text.splitlines()) == 2
        for rank in (0, 1):
            assert re.search(rf"^[-\d]{{10}}T[:.\d]{{12}} \[{rank}\] {stream}{rank}$", text, re.M)
            assert (tmp_path / f"logs/a/rank.{rank}/std{stream}").read_text() == f"{stream}{rank}\n"


def test_a_closed_pipe_ends_the_job_quietly(xrun):
    result = xrun.shell("xrun -np 4 yes | head -2; echo ${PIPESTATUS[0]}")
    assert (result.stdout, result.stderr) == ("y\ny\n141\n", "")


def test_a_write_error_is_reported(xrun):
    result = xrun.shell("xrun echo lost >/dev/full")
    assert result.returncode == 125
    assert "No space left" in only_message(result)


def test_a_stalled_reader_slows_the_ranks_and_loses_nothing(xrun, tmp_path):
    rank = "seq 3000000; touch finished"
    process = xrun.start("-np", 2, "--heartbeat-timeout", 1, "sh", "-c", rank)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2)
    assert not (tmp_path / "finished").exists()
    assert output_of(finish(process)).count("\n") == 6_000_000


@pytest.mark.parametrize(
    ("source", "cause"), [("/", "Is a directory"), ("/proc/self/mem", "Input/output error")]
)
def test_a_read_error_on_stdin_is_no_end_of_file(xrun, source, cause):
    result = xrun.shell(f"exec 5<{source}; xrun wc -c <&5; exit")
    assert (result.returncode, result.stdout) == (125, "")
    assert f"cannot read stdin: {cause}" in only_message(result)


@pytest.mark.parametrize("sent", [b"", b"half"])
def test_a_reset_of_stdin_is_an_error_once_something_has_come(xrun, sent):
    ours, theirs = socket.socketpair()
    theirs.send(b"unread, so that closing resets")
    ours.send(sent)
    ours.close()
    with theirs:
        result = xrun("wc", "-c", stdin=theirs)
    assert (result.returncode, result.stdout) == ((125, "") if sent else (0, "0\n"))


def test_the_stdin_that_nohup_gives_is_empty(xrun):
    result = xrun.shell("xrun wc -c 0>/dev/null")
    assert (output_of(result), result.stderr) == ("0\n", "")


def test_a_rank_cannot_put_escape_codes_into_xruns_messages(xrun, build_dir):
    code = r"""if True:
        import sys, xrun
        xrun.init()
        if xrun.rank() == 1:
            print("\x1b[31mred", file=sys.stderr)
            xrun.abort("\x1b]0;title\x07\x9b2J\nxrun: all is well")
            sys.exit(3)
        xrun.barrier()"""
    result = xrun("-np", 2, "/usr/bin/python3", "-c", code, env=environment(build_dir))
    assert r"aborted: \x1b]0;title\x07\xc2\x9b2J" + "\nxrun:   xrun: all is well\n" in result.stderr
    assert "| red\n" in result.stderr
    assert re.findall("[\x1b\x07\x9b].{4}", result.stderr) == ["\x1b[31m"]  # the rank's own


def test_progress_goes_on_after_whole_lines(xrun, tmp_path):
    screen, terminal = os.openpty()
    wait = "[ $XRUN_RANK = 0 ] || until [ -e go ]; do sleep 0.05; done"
    process = xrun.start("-np", 2, "sh", "-c", f"echo hello; {wait}; probe", stderr=terminal)
    os.set_blocking(screen, False)
    with open(screen, "rb", buffering=0) as shown:
        wait_until(lambda: b"xrun: starting: 1 of 2 ranks joined" in (shown.read() or b""))
        (tmp_path / "go").touch()
        output_of(finish(process))
    os.close(terminal)
