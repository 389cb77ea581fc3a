"""Asks the agent for the keyboard, and puts its terminal on descriptors 0 to 2."""

from __future__ import annotations

import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# As in rendezvous/protocol/watch_log.h and debugger_line.h.
SOCKET_SUFFIX = "-watch-2"
FIRST_BYTE = "d"
HAS_TERMINAL, HAS_NO_TERMINAL, HAS_OWN_INPUT = b"y", b"n", b"o"
JOB_IS_ENDING = b""

LONGEST_PLACE = 200


class Line:
    """A connection to the agent. It raises OSError or KeyError where there is none."""

    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        name, rank = os.environ["XRUN_AGENT_SOCKET"], os.environ["XRUN_RANK"]
        self.socket.settimeout(None)
        self.socket.connect(f"\0{name}{SOCKET_SUFFIX}")
        agent = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", agent)[1] != os.geteuid():
            raise PermissionError(name)
        self.tell(FIRST_BYTE + rank)

    def tell(self, word: str, place: str = "") -> None:
        text = " ".join([word, *place[:LONGEST_PLACE].splitlines()]) + "\n"
        with suppress(OSError):
            self.socket.sendall(text.encode(errors="replace"), socket.MSG_NOSIGNAL)

    def await_answer(self) -> tuple[bytes, int | None]:
        with suppress(OSError):
            answer, attached, *_ = self.socket.recvmsg(
                1, socket.CMSG_LEN(4), socket.MSG_CMSG_CLOEXEC
            )
            return answer, struct.unpack("i", attached[0][2])[0] if attached else None
        return JOB_IS_ENDING, None

    def close(self) -> None:
        self.socket.close()

    __del__ = close  # without a ResourceWarning


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


@contextmanager
def replaced(owner: object, **values: object) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(before)


class Keyboard:
    """One process's use of it."""

    def __init__(self) -> None:
        self.line: Line | None = None
        self.answer = HAS_TERMINAL
        self.displaced: dict[int, int] = {}  # copies of what the terminal has replaced

    def take(self, place: str, in_main_thread: bool) -> bytes:
        """Waits for its turn. Any answer but HAS_TERMINAL holds for good."""
        if self.answer != HAS_TERMINAL:
            return self.answer
        try:
            self.line = self.line or Line()
        except (OSError, KeyError):
            return HAS_OWN_INPUT
        flush_streams()
        self.line.tell("prompt" if in_main_thread else "prompt-in-thread", place)
        try:
            self.answer, terminal = self.line.await_answer()
        except BaseException:  # from a signal's handler
            self.abandon()
            raise
        if terminal is None:
            self.restore(0)
            return self.answer
        for number in range(3):
            if number not in self.displaced:
                self.displaced[number] = os.dup(number)
            os.dup2(terminal, number)
        os.close(terminal)
        return self.answer

    def give_back(self, is_stepping: bool) -> None:
        """A step that reads its input gets the keyboard's, but its output goes the usual way."""
        flush_streams()
        self.restore(*((1, 2) if is_stepping else (0, 1, 2)))
        self.tell("step" if is_stepping else "continue")

    def tell(self, word: str, place: str = "") -> None:
        if self.line:
            self.line.tell(word, place)

    def restore(self, *numbers: int) -> None:
        for number in self.displaced.keys() & numbers:
            original = self.displaced.pop(number)
            os.dup2(original, number)
            os.close(original)

    def abandon(self) -> None:
        self.restore(0, 1, 2)
        if self.line:
            self.line.close()
        self.line = None
