"""What a terminal must show of tests/programs/drawing.py."""

import re

from support.commands import SOURCE_DIR

DRAWING = SOURCE_DIR / "tests/programs/drawing.py"
TERMINAL_ENV = {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
PYTHON = "/usr/bin/python3"  # which has Debian's tqdm and rich

# Rank 0's lines, and patterns for the live rows halfway and for what is left of them.
PARTS = {
    "nested_bars": (
        [
            f"rank 0 {verb} {epoch}.{step}"
            for epoch in range(2)
            for step in range(4)
            for verb in ("wrote", "printed")
        ],
        [r"epochs:  50%\|█+.* 1/2 .*\]", r"steps:  50%\|█+.* 2/4 .*\]"],
        [r"epochs: 100%\|█+\| 2/2 .*\]"],
    ),
    "rich_progress": (
        [f"rank 0 {verb} {step}" for step in range(4) for verb in ("printed", "wrote")],
        [r"first .*━ +50% \S+", r"second .*━ +50% \S+"],
        [r"first .*━ 100% \S+", r"second .*━ 100% \S+"],
    ),
}


def match(patterns, lines):
    return len(patterns) == len(lines) and all(map(re.fullmatch, patterns, lines))


def assert_clean_and_live(terminal, part, ranks, folder, streams_are_one=True):
    """For a job that has been started in that folder."""
    own_lines, live_rows, final_rows = PARTS[part]
    terminal.wait_for("line 9", times=ranks - 1)
    terminal.wait_until(lambda: match(live_rows, terminal.lines()[-2:]))
    for y, text in enumerate(terminal.screen.display):
        if text.startswith(("rank", "epochs", "first")):
            assert (terminal.screen.buffer[y][0].fg == "red") == (" line " in text), text
    (folder / "go").touch()
    assert terminal.finish() == 0, terminal.text()

    lines = terminal.lines()
    for rank in range(ranks):
        wanted = [f"rank {rank} line {number}" for number in range(20)] if rank else own_lines
        shown = [line for line in lines if line.startswith(f"rank {rank} ")]
        assert shown == wanted if streams_are_one else sorted(shown) == sorted(wanted)
    assert match(final_rows, [line for line in lines if not line.startswith("rank ")]), lines
    assert_left_in_order(terminal)


def assert_left_in_order(terminal):
    cursor = terminal.screen.cursor
    assert (cursor.hidden, cursor.attrs.fg, cursor.x) == (False, "default", 0)
