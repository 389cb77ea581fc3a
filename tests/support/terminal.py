"""A command in a terminal of its own: a pty, and pyte's picture of what a user would see there."""

import contextlib
import fcntl
import os
import select
import signal
import termios
import time
import tty

import pyte

from support import commands


class Terminal:
    """`start` is commands.start, or another function that takes its options, such as Lab.start."""

    def __init__(self, rows=24, columns=80):
        self.keyboard, self.device = os.openpty()
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.process = None
        self.resize(rows, columns)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process is not None and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)

    def start(self, *arguments, start=commands.start, **options):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        self.process = start(*arguments, **(streams | options), preexec_fn=self._take_control)
        return self.process

    def _take_control(self):
        fcntl.ioctl(self.device, termios.TIOCSCTTY, 0)

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self.keyboard, (rows, columns))

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def is_in_line_mode(self):
        wanted = termios.ECHO | termios.ICANON | termios.ISIG
        return termios.tcgetattr(self.keyboard)[tty.LFLAG] & wanted == wanted

    def read(self, timeout=0.0):
        """False if nothing came."""
        data = b""
        if select.select([self.keyboard], [], [], timeout)[0]:
            with contextlib.suppress(OSError):  # the session's leader has hung up
                data = os.read(self.keyboard, 1 << 16)
        self.received += data
        self._stream.feed(data)
        return bool(data)

    def lines(self):
        """Those that have scrolled away, and then the screen's."""
        columns = range(self.screen.columns)
        past = ["".join(row[x].data for x in columns) for row in self.screen.history.top]
        return "\n".join(line.rstrip() for line in past + self.screen.display).rstrip().splitlines()

    def text(self):
        return "\n".join(self.lines())

    def wait_until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"the terminal shows:\n{self.text()}"
            self.read(0.05)
        return value

    def wait_for(self, text, times=1, timeout=30):
        self.wait_until(lambda: self.text().count(text) >= times, timeout)

    def finish(self, timeout=30):
        """Gives the exit status."""
        self.wait_until(lambda: self.process.poll() is not None, timeout)
        while self.read():
            pass
        return self.process.returncode
