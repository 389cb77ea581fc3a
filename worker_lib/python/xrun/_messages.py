"""Arrays sent from one rank to another."""

from __future__ import annotations

import ctypes
from typing import Any, TypeVar, cast

from ._arrays import view_of
from ._groups import group_async
from ._library import LARGEST_INT, checked_int, lib
from ._requests import Request
from ._transfer import refuse_in_batch, target_for, transfer
from ._view import View
from ._world import Communicator, chosen

Array = TypeVar("Array")


def _checked_tag(tag: int) -> int:
    return checked_int(tag, "tag", 0, LARGEST_INT)


def _buffer_of(view: View) -> tuple[int, int, int]:
    return view.address, *view.to_move(view.count)


def _target_in(out: object) -> View:
    view = view_of(out)
    return target_for(out, view, out, view.shape)[1]


def send(tensor: Any, destination: int, tag: int = 0, *, comm: Communicator | None = None) -> None:
    """Sends an array to that rank. It may wait until the rank calls recv."""
    comm = chosen(comm)
    source = view_of(tensor)
    rest = *_buffer_of(source), comm.checked_rank(destination, "destination"), _checked_tag(tag)
    transfer(comm, lambda stream: lib.xrun_send(comm.pointer, *rest, stream), source, None)


def recv(out: Array, source: int, tag: int = 0, *, comm: Communicator | None = None) -> Array:
    """Fills `out` with that rank's oldest message with the tag, which must fit it exactly."""
    comm = chosen(comm)
    target = _target_in(out)
    rest = *_buffer_of(target), comm.checked_rank(source, "source"), _checked_tag(tag)
    transfer(comm, lambda stream: lib.xrun_recv(comm.pointer, *rest, stream), None, target)
    return out


def _recv_any(comm: Communicator, out: object, tag: int) -> ctypes.c_int:
    target = _target_in(out)
    source = ctypes.c_int()
    rest = *_buffer_of(target), source, _checked_tag(tag)
    transfer(comm, lambda _: lib.xrun_recv_any(comm.pointer, *rest), None, target)
    return source


def recv_any(out: Any, tag: int = 0, *, comm: Communicator | None = None) -> int:
    """Fills `out`, in host memory, from whichever rank sends first, and returns that rank."""
    comm = chosen(comm)
    refuse_in_batch(comm, "recv_any")
    return _recv_any(comm, out, tag).value


def recv_any_async(out: Any, tag: int = 0, *, comm: Communicator | None = None) -> Request[int]:
    """Starts recv_any, and gives a Request for its result."""
    with group_async(comm=comm) as request:
        source = _recv_any(chosen(comm), out, tag)
        request._result = lambda: source.value
    return cast("Request[int]", request)
