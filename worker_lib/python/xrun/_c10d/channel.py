"""A communicator that several threads take turns to use, as PyTorch's groups allow."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta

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
        self._queue = threading.RLock()  # a signal handler passes it, and turn() refuses it
        super().__init__(family, function, *arguments)

    def _finalize(self, pointer: ctypes.c_void_p) -> int:
        try:
            return super()._finalize(pointer)
        finally:
            self.completer.stop()

    def part(self, ranks: Sequence[int]) -> Channel:
        listed = (ctypes.c_int * len(ranks))(*ranks)
        with self._queue, self.turn():
            return Channel(self._family, lib.xrun_subset, self.pointer, listed, len(ranks))

    def set_timeout(self, timeout: timedelta) -> None:
        self.call(lib.xrun_set_stall_timeout, timeout.total_seconds())

    def route(self) -> int | None:
        """An xrun_route, once a call on the GPU has chosen one. An empty call does not."""
        info = _RouteInfo(ctypes.sizeof(_RouteInfo))
        with self._queue, self.turn():
            status = lib.xrun_gpu_describe(self.pointer, 0, ctypes.byref(info))
        return None if status else int(info.route)

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        with self._queue, self.turn():
            status = function(self.pointer, *arguments)
        if status:
            with as_backend_errors:
                check(status)

    def _open_group(self, plan: Plan, stream: int | None) -> None:
        check(lib.xrun_group_start(self.pointer))
        try:
            for name, arguments in plan.calls:
                check(getattr(lib, f"xrun_{name}")(self.pointer, *arguments, stream))
        except BaseException:
            lib.xrun_group_cancel(self.pointer)
            raise

    def run(self, plan: Plan, stream: int | None = None) -> None:
        if len(plan.calls) == 1:
            ((name, arguments),) = plan.calls
            self.call(getattr(lib, f"xrun_{name}"), *arguments, stream)
        else:
            with as_backend_errors, self._queue, self.turn():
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
