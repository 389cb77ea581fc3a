"""The job's stdin, stdout and stderr, from the driver's."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import subprocess
import sys
import threading
import time
from typing import TextIO

# Jupyter drops a cell's output if it comes in too many messages, and each flush makes one.
FLUSH_SECONDS = 0.1


def descriptor_of(stream: object) -> int | None:
    """None unless writing there is the same. A notebook's stream names its server's terminal."""
    if stream is None:
        return subprocess.DEVNULL
    if isinstance(stream, io.TextIOWrapper):
        with contextlib.suppress(OSError):
            stream.flush()
            return stream.fileno()
    return None


def keyboard() -> int:
    """xrun reads ahead, so it must not get input that the driver may want for itself."""
    if threading.current_thread() is threading.main_thread() and sys.stdin is not None:
        with contextlib.suppress(OSError, ValueError):
            if sys.stdin.isatty():
                return sys.stdin.fileno()
    return subprocess.DEVNULL


class Relay:
    """Copies from a pipe to a stream that has no descriptor."""

    def __init__(self, pipe: int, stream: TextIO) -> None:
        self._pipe = pipe
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._is_flushed = True
        self._next_flush = 0.0

    def copy(self) -> bool:
        """False at the pipe's end."""
        data = os.read(self._pipe, 1 << 16)
        if text := self._decoder.decode(data, final=not data):
            self._stream.write(text)
            self._is_flushed = False
        if not data:
            self._next_flush = 0.0
        self.flush_if_due()
        return bool(data)

    def flush_if_due(self) -> None:
        if not self._is_flushed and time.monotonic() >= self._next_flush:
            self._stream.flush()
            self._is_flushed = True
            self._next_flush = time.monotonic() + FLUSH_SECONDS
