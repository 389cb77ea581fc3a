"""A communicator that several threads take turns to use, as PyTorch's groups allow."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from .._handle import check
from .._library import lib
from .._requests import OpenRequest
from .._world import Communicator
from .errors import as_backend_errors
from .futures import Completer
from .plan import Plan


class _RouteInfo(ctypes.Structure):
    """The start of xrun_gpu_info."""

    _fields_ = [("size", ctypes.c_size_t), ("route", ctypes.c_int), ("peer_access", ctypes.c_int)]


class Channel(Communicator):
    def __init__(
        self, family: dict[Communicator, None], function: Callable[..., int], *arguments: object
    ) -> None:
        self.completer = Completer()
        self.collectives_made = 0
        # The collectives, by number, whose results may still have to be copied to their tensors.
        self._copying: collections.deque[tuple[int, OpenRequest]] = collections.deque()
        self._queue = threading.RLock()  # a signal handler passes it, and turn() refuses it
        super().__init__(family, function, *arguments)

    def close(self, *, after_other_threads: bool = False) -> None:
        """By default it refuses while a thread is in a call, since at exit that may never end."""
        if self._inherited or not self.pointer:
            return
        try:
            # Callbacks may make further calls. Closing cancels the open receives.
            self.completer.drain(also_receives=False)
        except BaseException as error:
            self.abort(f"{error!r:.300} while its process group was being destroyed")
            raise
        finally:
            self._close_in_turn(after_other_threads)

    def _close_in_turn(self, waits: bool) -> None:
        with contextlib.ExitStack() as afterwards:
            # A thread that is inside PyTorch when Python shuts down would abort the process.
            afterwards.callback(self.completer.drain)
            if self._queue.acquire(blocking=waits):
                afterwards.callback(self._queue.release)
            super().close()

    def part(self, ranks: Sequence[int]) -> Channel:
        listed = (ctypes.c_int * len(ranks))(*ranks)
        with self._queue, self.turn():
            return Channel(self._family, lib.xrun_subset, self.pointer, listed, len(ranks))

    def set_timeout(self, timeout: timedelta) -> None:
        with as_backend_errors, self._queue, self.turn():
            check(lib.xrun_set_stall_timeout(self.pointer, timeout.total_seconds()))

    def await_stream(self, stream: int) -> None:
        with as_backend_errors, self._queue, self.turn():
            check(lib.xrun_wait(self.pointer, stream))

    def route(self) -> int | None:
        """An xrun_route, once a call on the GPU has chosen one. An empty call does not."""
        info = _RouteInfo(ctypes.sizeof(_RouteInfo))
        with self._queue, self.turn():
            status = lib.xrun_gpu_describe(self.pointer, 0, ctypes.byref(info))
        return None if status else int(info.route)

    def finish_copies(self, before: float = math.inf) -> None:
        """Programs take a collective's end for that of all earlier ones, and wait only once."""
        while self._copying:
            self.refuse_in_child()
            try:
                number, request = oldest = self._copying[0]
            except IndexError:
                return
            if number >= before:
                return
            request.end()
            with contextlib.suppress(ValueError):  # another thread was quicker
                self._copying.remove(oldest)

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """Makes a blocking collective."""
        if self._copying:
            self.finish_copies()
        with self._queue, self.turn():
            self.collectives_made += 1
            status = function(self.pointer, *arguments)
        if status:
            with as_backend_errors:
                check(status)

    def _open_group(self, plan: Plan, stream: int | None) -> None:
        with self.opening_group():
            for name, arguments in plan.calls:
                check(getattr(lib, f"xrun_{name}")(self.pointer, *arguments, stream))

    def run(self, plan: Plan, stream: int | None = None) -> None:
        """finish_copies must come before the plan is made, since that may read the tensors."""
        if len(plan.calls) == 1:
            ((name, arguments),) = plan.calls
            self.call(getattr(lib, f"xrun_{name}"), *arguments, stream)
        else:
            with as_backend_errors, self._queue, self.turn():
                self.collectives_made += 1
                self._open_group(plan, stream)
                check(lib.xrun_group_end(self.pointer))

    def start_call(
        self, name: str, arguments: Sequence[object], afterwards: Callable[[], object]
    ) -> OpenRequest:
        function = getattr(lib, f"xrun_i{name}")
        with as_backend_errors, self._queue, self.turn():
            self.requests.free_dropped()
            return self.requests.start(function, *arguments, afterwards=afterwards)

    def start(
        self, plan: Plan, afterwards: Callable[[], object], stream: int | None = None
    ) -> OpenRequest:
        if len(plan.calls) == 1:
            ((name, arguments),) = plan.calls
            return self.start_call(name, (*arguments, stream), afterwards)
        with as_backend_errors, self._queue, self.turn():
            self.requests.free_dropped()
            self._open_group(plan, stream)
            return self.requests.start(lib.xrun_igroup_end, afterwards=afterwards)

    def _in_order(self, afterwards: Callable[[], object]) -> Callable[[], object]:
        """Counts a collective, and puts the copies of earlier ones before its end."""
        number = self.collectives_made = self.collectives_made + 1

        def end() -> None:
            self.finish_copies(before=number)
            afterwards()

        return end

    def start_barrier(self) -> OpenRequest:
        with self._queue:
            return self.start_call("barrier", (), self._in_order(bool))

    def start_collective(
        self, plan: Plan, afterwards: Callable[[], object], stream: int | None = None
    ) -> OpenRequest:
        with self._queue:
            request = self.start(plan, self._in_order(afterwards), stream)
            if plan.steps:
                self._copying.append((self.collectives_made, request))
        return request

    def completer_of(self, name: str, request: OpenRequest) -> Callable[[Callable[[], None]], None]:
        """What completes the futures of a message."""
        return partial(
            self.completer.add_message,
            awaits_receive=lambda: name != "send" and request in self.requests.all,
        )
