"""Runs xrun as a child, and answers its ranks until it has ended."""

from __future__ import annotations

import contextlib
import fcntl
import io
import json
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
from typing import Any, TextIO

from . import streams, wire
from .wire import Failure, Request, Sender


class Mailbox:
    """The call, and what the ranks of the latest attempt have made of it."""

    def __init__(self, call: memoryview) -> None:
        self._call = call
        self._unfinished: dict[Sender, io.BytesIO] = {}
        self.attempt = 0
        self.results: dict[int, io.BytesIO] = {}
        self.failures: dict[int, Failure] = {}  # in the order of their arrival

    def begin(self, attempt: int) -> None:
        if attempt != self.attempt:
            self.attempt = attempt
            self._unfinished, self.results, self.failures = {}, {}, {}

    def answer(self, sender: Sender, message: memoryview) -> bytes | memoryview:
        self.begin(sender.attempt)
        request, rank, offset = wire.REQUEST.unpack_from(message)
        if request == Request.FETCH:
            return self._call[offset : offset + wire.PIECE_BYTES]
        self._unfinished.setdefault(sender, io.BytesIO()).write(message[wire.REQUEST.size :])
        if request == Request.RESULT:
            self.results[rank] = self._unfinished.pop(sender)
        elif request == Request.FAILURE:
            self.failures[rank] = pickle.loads(self._unfinished.pop(sender).getvalue())
        return b""


class _Launcher:
    """xrun ends the job when the link closes or this process dies, so no path leaves it running."""

    def __init__(self, mailbox: Mailbox, cleanup: contextlib.ExitStack) -> None:
        self._mailbox = mailbox
        self._cleanup = cleanup
        self._selector = cleanup.enter_context(selectors.PollSelector())
        self._relays: list[streams.Relay] = []
        self.report = bytearray()

    def start(self, argv: list[str], variables: dict[str, str]) -> None:
        with contextlib.ExitStack() as theirs:
            self._link, far_end = socket.socketpair()
            self._cleanup.enter_context(self._link).setblocking(True)
            self._selector.register(self._link, selectors.EVENT_READ, self._answer)
            self._report_pipe, report_end = self._pipe(theirs)
            self._selector.register(self._report_pipe, selectors.EVENT_READ, self._read_report)
            # Above 2, where a process that has closed its stdin would have them.
            ends = [theirs.enter_context(far_end).fileno(), report_end]
            ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in ends]
            for end in ends:
                theirs.callback(os.close, end)
            self.process = subprocess.Popen(
                argv,
                env={**variables, "XRUN_DRIVER": ",".join(map(str, ends))},
                pass_fds=ends,
                stdin=streams.keyboard(),
                stdout=self._output(sys.stdout, theirs),
                stderr=self._output(sys.stderr, theirs),
            )

    def _pipe(self, theirs: contextlib.ExitStack) -> tuple[int, int]:
        read_end, write_end = os.pipe()
        self._cleanup.callback(os.close, read_end)
        theirs.callback(os.close, write_end)
        return read_end, write_end

    def _output(self, stream: TextIO, theirs: contextlib.ExitStack) -> int:
        if (descriptor := streams.descriptor_of(stream)) is not None:
            return descriptor
        read_end, write_end = self._pipe(theirs)
        self._relays.append(streams.Relay(read_end, stream))
        self._selector.register(read_end, selectors.EVENT_READ, self._relays[-1].copy)
        return write_end

    def _answer(self) -> bool:
        try:
            sender, message = wire.receive(self._link)
            wire.send(self._link, sender, self._mailbox.answer(sender, message))
        except ConnectionError:
            return False
        return True

    def _read_report(self) -> bool:
        data = os.read(self._report_pipe, 1 << 16)
        self.report += data
        return bool(data)

    def wait(self, insisting: bool = False) -> None:
        """A child that the driver forks may keep the pipes open, so xrun is watched as well."""
        while self._selector.get_map():
            has_ended = self.process.poll() is not None
            if insisting:  # it kills the ranks at its second signal
                self.process.send_signal(signal.SIGINT)
            ready = self._selector.select(0 if has_ended else streams.FLUSH_SECONDS)
            for key, _ in ready:
                if not key.data():
                    self._selector.unregister(key.fileobj)
            for relay in self._relays:
                relay.flush_if_due()
            if has_ended and not ready:
                break
        self.process.wait()

    def end(self) -> None:
        """Waits for the ranks to be gone. A further interrupt cuts their grace period short."""
        insisting = False
        while True:
            try:
                with contextlib.suppress(KeyError, ValueError, OSError):  # done already
                    self._link.shutdown(socket.SHUT_RDWR)
                    self._selector.unregister(self._link)
                return self.wait(insisting)
            except KeyboardInterrupt:
                insisting = True


def run_job(argv: list[str], variables: dict[str, str], mailbox: Mailbox) -> dict[str, Any]:
    """Gives what --report would write."""
    with contextlib.ExitStack() as cleanup:
        launcher = _Launcher(mailbox, cleanup)
        launcher.start(argv, variables)
        try:
            launcher.wait()
        except BaseException:
            launcher.end()
            raise
    with contextlib.suppress(ValueError):
        return dict(json.loads(launcher.report))
    code = launcher.process.returncode
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
    status = 128 - code if code < 0 else code
    return {"exit_status": status, "reason": f"xrun {ending}", "culprit": None, "attempts": []}
