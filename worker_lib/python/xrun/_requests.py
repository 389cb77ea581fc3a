"""Calls that go on in the background, and the arrays that they hold meanwhile."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from ._handle import Handle, check
from ._library import lib
from .errors import AbortedError, Error, StateError

Result = TypeVar("Result", covariant=True)


class OpenRequests:
    """Those of one communicator. libxrun uses their arrays, whatever the program has let go of."""

    def __init__(self, owner: Handle) -> None:
        self.owner = owner
        self.all: set[OpenRequest] = set()
        self.dropped: collections.deque[OpenRequest] = collections.deque()

    def start(
        self, function: Callable[..., int], *arguments: object, afterwards: Callable[[], object]
    ) -> OpenRequest:
        """`afterwards` runs once the call has succeeded, and keeps its arrays alive until then."""
        request = OpenRequest(self, afterwards)
        self.all.add(request)  # first, since Ctrl-C may come at any line
        status = function(self.owner.pointer, *arguments, ctypes.byref(request.pointer))
        if status != 0:
            self.all.discard(request)
            check(status)
        return request

    def free_dropped(self) -> None:
        """Before a new request. It looks at few, since a program may drop thousands in a row."""
        while self.dropped and self._free_next():
            pass

    def settle_dropped(self) -> None:
        """After a wait, from which the program may conclude that any of them is done."""
        for _ in range(len(self.dropped)):
            self._free_next()

    def _free_next(self) -> bool:
        """Whether it was done. Raises its error if it has failed."""
        try:
            request = self.dropped.popleft()
        except IndexError:
            return False
        if not request.is_done():
            self.dropped.append(request)  # a receive may stay open for long
            return False
        request.wait()
        return True

    def free_all(self) -> None:
        """After xrun_finalize, which has reported libxrun's errors."""
        self.dropped.clear()
        with contextlib.ExitStack() as each_in_turn:
            for request in list(self.all):
                each_in_turn.callback(request.end)


class OpenRequest:
    """An xrun_request, and later its outcome."""

    def __init__(self, among: OpenRequests, afterwards: Callable[[], object]) -> None:
        self.among = among
        self.pointer = ctypes.c_void_p()
        self._afterwards = afterwards
        self._error: Exception | None = None
        self._lock = threading.RLock()  # a signal handler may use it again

    def is_done(self) -> bool:
        self.among.owner.refuse_in_child()
        if not self._lock.acquire(blocking=False):
            return False  # another thread is waiting
        try:
            if not self.pointer:
                return self not in self.among.all
            done = ctypes.c_int()
            check(lib.xrun_request_test(self.pointer, done))
            return bool(done)
        finally:
            self._lock.release()

    def end(self) -> None:
        """Keeps the error for wait. It also raises one that is not xrun's."""
        with self._lock:
            if not self.pointer:
                return
            self._error = AbortedError("the wait for this request was interrupted")
            pointer, self.pointer = self.pointer, ctypes.c_void_p()
            status = lib.xrun_request_wait(pointer)
            afterwards, self._afterwards = self._afterwards, lambda: None
            self.among.all.discard(self)
            try:
                check(status)
                try:
                    afterwards()
                except Exception as error:
                    self._error = error
                    raise
                self._error = None
            except Error as error:
                self._error = error

    def wait(self) -> None:
        self.among.owner.refuse_in_child()
        self.end()
        if self._error is not None:
            raise self._error


class Request(Generic[Result]):
    """A call that goes on in the background. Any thread may use it.

    Leave its arrays alone until wait() has returned. If it is dropped, the call goes on.
    """

    _open: OpenRequest | None = None

    def __init__(self) -> None:
        self._result: Callable[[], Any] = lambda: None

    def _started(self) -> OpenRequest:
        if self._open is None:
            raise StateError("the request has not started, since its group has not ended")
        return self._open

    def done(self) -> bool:
        """Whether wait() would return, or raise, at once."""
        return self._started().is_done()

    def wait(self) -> Result:
        """What the blocking call would have returned. It may be called again."""
        request = self._started()
        request.wait()
        request.among.settle_dropped()
        return cast(Result, self._result())

    def __del__(self) -> None:
        if self._open is not None and self._open.pointer:
            self._open.among.dropped.append(self._open)
