"""A rank of xrun.run. It fetches the call from the driver, makes it, and tells the outcome."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import platform
import re
import socket
import struct
import sys
import traceback
from collections.abc import Iterator
from types import TracebackType

from .. import _run
from ..errors import AbortedError, PeerLeftError, SystemFailureError
from . import wire
from .wire import Failure, Request, Setup

_FOLDER = os.path.dirname(__file__)
_LOST_CONNECTION = r"(?i)connection (closed|reset)|socket closed|broken pipe"


class _Driver:
    """It is no rendezvous, so the function's own is the rank's first. No connection stays open."""

    def __init__(self) -> None:
        self._address = "\0" + os.environ["XRUN_AGENT_SOCKET"]
        self._rank = int(os.environ["XRUN_RANK"])
        self._pid = os.getpid()
        self._told: BaseException | None = None

    @contextlib.contextmanager
    def _connect(self) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX) as link:
            link.setblocking(True)  # whatever socket.setdefaulttimeout says
            link.connect(self._address)
            credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", credentials)[1] != os.geteuid():
                raise SystemFailureError("the agent's socket belongs to another user")
            yield link

    def _ask(
        self,
        link: socket.socket,
        request: Request,
        offset: int = 0,
        piece: bytes | memoryview = b"",
    ) -> memoryview:
        wire.send(link, wire.Sender(), wire.REQUEST.pack(request, self._rank, offset), piece)
        return wire.receive(link)[1]

    def fetch_call(self) -> io.BytesIO:
        file = io.BytesIO()
        with self._connect() as link:
            while file.write(self._ask(link, Request.FETCH, file.tell())) == wire.PIECE_BYTES:
                pass
        file.seek(0)
        return file

    def tell(self, request: Request, data: memoryview) -> None:
        if os.getpid() != self._pid:
            return  # the function has forked
        with self._connect() as link:
            for offset in range(0, len(data), wire.PIECE_BYTES):
                end = offset + wire.PIECE_BYTES
                self._ask(link, request if end >= len(data) else Request.PIECE, 0, data[offset:end])

    def tell_failure(self, deed: str, error: BaseException, pickles: list[bytes]) -> None:
        message = _message_of(error)
        is_from_peer = isinstance(error, (AbortedError, PeerLeftError, ConnectionError)) or bool(
            re.search(_LOST_CONNECTION, message)
        )
        text = "".join(traceback.format_exception(type(error), error, _users_frames(error)))
        failure = Failure(deed, text, message, pickles, is_from_peer)
        self.tell(Request.FAILURE, memoryview(pickle.dumps(failure)))
        self._told = error

    def print_exception(
        self, kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        """One line is enough from each rank, since the driver shows the culprit's traceback."""
        if error is self._told:
            print(_one_line(error), file=sys.stderr)
        elif kind is not KeyboardInterrupt:
            sys.__excepthook__(kind, error, frames)

    @contextlib.contextmanager
    def telling_failure(self, deed: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.tell_failure(deed, error, [])
            raise


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def _users_frames(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and os.path.dirname(frames.tb_frame.f_code.co_filename) == _FOLDER:
        frames = frames.tb_next
    return frames


def _one_line(error: BaseException) -> str:
    """With the last place in the function's own file, and not that in some library."""
    first_line = _message_of(error).strip().partition("\n")[0]
    line = f"{type(error).__name__}: {first_line:.300}".rstrip(": ")
    frames = traceback.extract_tb(_users_frames(error))
    for frame in reversed(frames):
        if frame.filename == frames[0].filename:
            return f"{line} (in {frame.name}, {os.path.basename(frame.filename)}:{frame.lineno})"
    return line


def _take_setup(setup: Setup) -> None:
    ours = platform.python_version()
    if ours.split(".")[:2] != setup.python.split(".")[:2]:
        raise SystemFailureError(f"{sys.executable} is Python {ours} here, and not {setup.python}")
    sys.path[:] = setup.path
    sys.argv[:] = setup.argv


def main() -> None:
    """An exception goes on to end the program, since xrun tells by that which rank failed first."""
    driver = _Driver()
    sys.excepthook = driver.print_exception
    with driver.fetch_call() as file, driver.telling_failure("could not load the function"):
        _take_setup(pickle.load(file))
        from . import pickling

        _run.is_loading_call = True
        call, copied = pickling.load_call(file)
        _run.is_loading_call = False
    try:
        result = call()
    except KeyboardInterrupt:
        raise
    except SystemExit as error:
        if error.code not in (None, 0):
            driver.tell_failure(f"called sys.exit({error.code!r})", error, [])
            raise
        result = None
    except BaseException as error:
        pickles = pickling.pack_exception(error, _message_of(error), copied)
        driver.tell_failure("raised this", error, pickles)
        raise
    with driver.telling_failure("returned a value that cannot be pickled"):
        packed = pickling.pack_result(result, copied)
    driver.tell(Request.RESULT, packed)
