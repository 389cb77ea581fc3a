"""Has a copy of the server import what the ranks went on to import.

If all goes well, that copy takes the server's place. Until then the server forks ranks as before.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import
import os
from collections.abc import Iterator
from contextlib import suppress

from .journal import Journal, Lesson

TICK = 0.1  # seconds
SLOW_TICK = 1.0
# Learning waits until the ranks have stopped importing, so that it takes no CPU from them.
QUIET_TICKS = 3
TICKS_UNTIL_SLOW = 100
TICKS_FOR_AN_IMPORT = 3000


def with_packages(module: str) -> Iterator[str]:
    """All that importing it imports by name."""
    while module:
        yield module
        module = module.rpartition(".")[0]


class Candidate:
    """The server's view of the copy, which reports in the lines that the agent also gets."""

    def __init__(self, pid: int, report: int, approval: int) -> None:
        self.pid, self.report, self.approval = pid, report, approval
        self.received = b""
        self.module = ""
        self.silent_ticks = 0

    def hear(self) -> tuple[str, str] | None:
        """Its last word and the text that goes with it, once that has come."""
        data = os.read(self.report, 1 << 16)
        *lines, self.received = (self.received + data).split(b"\n")
        self.silent_ticks = 0
        for line in lines:
            word, _, text = os.fsdecode(line).partition(" ")
            if word != "importing":
                return word, text
            self.module = text
        return None if data else ("unsafe", "ended the process")

    def close(self) -> None:
        os.close(self.report)
        os.close(self.approval)

    def dismiss(self) -> None:
        self.close()
        os.kill(self.pid, _signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)


class Curriculum:
    """What is still to be learned, and when."""

    def __init__(self) -> None:
        self.journal = Journal()
        self.lessons: dict[str, Lesson] = {}
        self.learned: set[str] = set()
        self.outermost: dict[str, str] = {}  # those that bring in the rest, with their origins
        self.refused: set[str] = set()
        self.batch: list[str] = []
        self.sure_part: list[str] = []  # what the last candidate imported before it failed
        self.journal_size = 0
        self.quiet_ticks = 0

    def period(self) -> float:
        return TICK if self.quiet_ticks < TICKS_UNTIL_SLOW else SLOW_TICK

    def note_activity(self) -> None:
        self.quiet_ticks = 0

    def tick(self) -> None:
        before, self.journal_size = self.journal_size, self.journal.size()
        self.quiet_ticks = self.quiet_ticks + 1 if before == self.journal_size else 0

    def is_quiet(self) -> bool:
        return self.quiet_ticks >= QUIET_TICKS

    def choose_batch(self) -> bool:
        if not self.is_quiet():
            return False
        self.journal.read_into(self.lessons)
        self.lessons = {name: each for name, each in self.lessons.items() if self.is_open(name)}
        self.batch = self.sure_part or list(filter(self.has_ended, self.lessons))
        self.sure_part = []
        return bool(self.batch)

    def is_open(self, name: str) -> bool:
        return name not in self.learned and self.refused.isdisjoint(with_packages(name))

    def has_ended(self, name: str) -> bool:
        lessons = self.lessons
        return all(lessons[each].has_ended for each in with_packages(name) if each in lessons)

    def refuse(self, module: str) -> None:
        """The candidate may have failed before it named any."""
        if module in self.batch:
            self.refused.add(module)
            self.sure_part = self.batch[: self.batch.index(module)]
        else:
            self.refused.update(self.batch)

    def accept(self) -> None:
        self.learned.update(self.batch)

    def for_other_nodes(self) -> bytes:
        return os.fsencode("".join(f"{name}\0{file}\0" for name, file in self.outermost.items()))

    def add_from_other_node(self, data: bytes) -> None:
        fields = os.fsdecode(data).split("\0")
        for name, origin in zip(fields[::2], fields[1::2]):
            self.lessons.setdefault(name, Lesson(origin, has_ended=True))
        self.quiet_ticks = QUIET_TICKS
