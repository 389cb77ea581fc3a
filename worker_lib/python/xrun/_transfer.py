"""Calls' way from source arrays to targets, in order with the work on their streams."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from ._arrays import empty_like, view_of
from ._handle import check
from ._library import lib
from ._requests import OpenRequest
from ._view import DEFAULT_STREAM, Shape, View, clashes
from ._world import Communicator
from .errors import ArgumentError, StateError

# Given the stream to use, it makes a call of libxrun and returns the status.
Call = Callable[[int], int]
Transfer = tuple[Call, "View | None", "View | None"]  # with its source and its target


def target_for(tensor: object, source: View, out: Any, shape: Shape) -> tuple[Any, View]:
    """The array that takes the result, which is made if `out` is None, and its view."""
    if out is None:
        out = empty_like(tensor, source, shape)
    target = source if out is tensor else view_of(out)
    if not target.writable:
        raise ArgumentError(f"the {type(out).__name__} that should take the result is read-only")
    if (target.shape, target.dtype, target.on_gpu) != (shape, source.dtype, source.on_gpu):
        raise ArgumentError(f"out is {target.describe()}, but must be {source.describe(shape)}")
    return out, target


def _join_streams(comm: Communicator, views: Sequence[View | None]) -> tuple[int, bool]:
    """The stream to use, and whether some array's owner needs a wait for it afterwards."""
    on_gpu = [view for view in views if view is not None and view.on_gpu]
    stream = on_gpu[-1].stream if on_gpu else DEFAULT_STREAM
    others = {view.stream for view in on_gpu if view.stream != stream}
    for other in others:
        check(lib.xrun_wait(comm.pointer, other))
    return stream, bool(others) or not all(view.owner_follows_stream for view in on_gpu)


def transfer(comm: Communicator, call: Call, source: View | None, target: View | None) -> None:
    """Makes the call, or within a group takes note of it."""
    if comm.batch is not None:
        return comm.batch.add((call, source, target))
    with comm.turn():
        if (source is not None and source.on_gpu) or (target is not None and target.on_gpu):
            stream, needs_wait = _join_streams(comm, (source, target))
            check(call(stream))
            if needs_wait:
                check(lib.xrun_wait(comm.pointer, stream))
        else:
            check(call(DEFAULT_STREAM))
    if target is not None and target.copy_back is not None:
        target.copy_back()
    if comm.requests.dropped:
        comm.requests.settle_dropped()


def run_collective(
    comm: Communicator,
    function: Callable[..., int],
    tensor: object,
    source: View,
    out: object,
    shape: Shape,
    *arguments: int,
) -> Any:
    """Calls a function of libxrun that fills an array of `shape`, and gives that array."""
    out, target = target_for(tensor, source, out, shape)

    def call(stream: int) -> int:
        return function(comm.pointer, source.address, target.address, *arguments, stream)

    transfer(comm, call, source, target)
    return out


def refuse_in_batch(comm: Communicator, what: str) -> None:
    if comm.batch is not None:
        raise ArgumentError(f"{what} cannot be part of a group or of an asynchronous call")


class Batch:
    """The calls of a group.

    libxrun hears of them only at its end. Until then the communicator is free for the calls by
    which ranks learn each other's sizes.
    """

    def __init__(self, comm: Communicator) -> None:
        self.transfers: list[Transfer] = []
        self._comm = comm
        self._thread = threading.get_ident()
        self._stream = DEFAULT_STREAM
        self._needs_wait = False

    def require_own_thread(self) -> None:
        if self._thread != threading.get_ident():
            raise StateError("the communicator serves one call at a time, and a group is open")

    def add(self, one: Transfer) -> None:
        self.require_own_thread()
        self.transfers.append(one)

    def run(self) -> None:
        with self._comm.turn():
            self._hand_over()
            check(lib.xrun_group_end(self._comm.pointer))
        self._finish()
        self._comm.requests.settle_dropped()

    def start(self) -> OpenRequest:
        requests = self._comm.requests
        requests.free_dropped()
        with self._comm.turn():
            self._hand_over()
            return requests.start(lib.xrun_igroup_end, afterwards=self._finish)

    def _hand_over(self) -> None:
        if len(self.transfers) > 1:
            for first, second in clashes([arrays for _, *arrays in self.transfers]):
                raise ArgumentError(
                    f"calls {first + 1} and {second + 1} of the group use the same memory, and one "
                    "of them writes it; a group's calls run together, so put them in two groups"
                )
        views = [view for _, *arrays in self.transfers for view in arrays]
        self._stream, self._needs_wait = _join_streams(self._comm, views)
        with self._comm.opening_group():
            for call, _, _ in self.transfers:
                check(call(self._stream))

    def _finish(self) -> None:
        if self._needs_wait and self._comm.pointer:  # closing has waited
            with self._comm.turn():
                check(lib.xrun_wait(self._comm.pointer, self._stream))
        for _, _, target in self.transfers:
            if target is not None and target.copy_back is not None:
                target.copy_back()
