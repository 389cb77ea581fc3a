"""Collectives on whatever pickle can carry."""

from __future__ import annotations

import ctypes
import pickle
from typing import TypeVar, cast

from ._handle import check
from ._library import BYTE, DTYPES, lib
from ._uneven import gather_bytes
from ._world import Communicator, chosen

Object = TypeVar("Object")


def broadcast_object(
    obj: Object, root_rank: int = 0, name: str | None = None, *, comm: Communicator | None = None
) -> Object:
    """The root's object. What the others pass is ignored."""
    comm = chosen(comm)
    root = comm.checked_rank(root_rank, "root_rank")
    data = pickle.dumps(obj, pickle.HIGHEST_PROTOCOL) if comm.rank == root else b""
    size = ctypes.c_int64(len(data))
    with comm.turn():
        place = ctypes.byref(size)
        check(lib.xrun_broadcast(comm.pointer, place, place, 1, DTYPES["int64"], root, None))
        received = ctypes.create_string_buffer(size.value)
        check(lib.xrun_broadcast(comm.pointer, data, received, size.value, BYTE, root, None))
    comm.requests.settle_dropped()
    return obj if comm.rank == root else cast(Object, pickle.loads(received))


def allgather_object(
    obj: Object, name: str | None = None, *, comm: Communicator | None = None
) -> list[Object]:
    """Every rank's object, in the order of ranks."""
    comm = chosen(comm)
    data = pickle.dumps(obj, pickle.HIGHEST_PROTOCOL)
    with comm.turn():
        pieces = gather_bytes(comm, data)
    comm.requests.settle_dropped()
    return [pickle.loads(piece) for piece in pieces]
