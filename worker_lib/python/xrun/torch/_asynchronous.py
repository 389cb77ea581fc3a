"""The calls that give a handle, and go on in the background."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from .._library import ReduceOp
from ..errors import ArgumentError
from ._arguments import alltoall_call, broadcast_call, named, operation, reducescatter_call
from ._calls import Allgather, Allreduce, Call
from ._engine import Engine
from ._process_sets import ProcessSet, engine_of, global_process_set
from ._sparse import SparseAllreduce
from ._tensors import Tensor

_Shaper = Callable[[list[Tensor]], Any]
_one: _Shaper = itemgetter(0)
_numbers = itertools.count(1)
_handles: dict[int, tuple[Engine, Call, _Shaper]] = {}


def _start(call: Call, name: str | None, process_set: ProcessSet, shaper: _Shaper) -> int:
    engine = engine_of(process_set)
    engine.start([named(call, name)])
    engine.unclaimed[call] = None
    handle = next(_numbers)
    _handles[handle] = engine, call, shaper
    return handle


def poll(handle: int) -> bool:
    """Whether synchronize would return at once."""
    if handle not in _handles:
        raise ArgumentError(f"{handle!r} is not a handle, or has been synchronized already")
    return _handles[handle][1].is_done


def synchronize(handle: int) -> Any:
    """Waits for the call and gives its result, or None if that has been taken."""
    if handle not in _handles:
        return None
    engine, call, shaper = _handles.pop(handle)
    return shaper(engine.wait(call))


def allreduce_async(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    call = Allreduce([tensor], operation(op, average), prescale_factor, postscale_factor)
    return _start(call, name, process_set, _one)


def allreduce_async_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    call = Allreduce([tensor], operation(op, average), prescale_factor, postscale_factor, True)
    return _start(call, name, process_set, _one)


def grouped_allreduce_async(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    call = Allreduce([*tensors], operation(op, average), prescale_factor, postscale_factor)
    return _start(call, name, process_set, tuple)


def grouped_allreduce_async_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    call = Allreduce([*tensors], operation(op, average), prescale_factor, postscale_factor, True)
    return _start(call, name, process_set, tuple)


def sparse_allreduce_async(
    tensor: Tensor, name: str | None, op: ReduceOp, process_set: ProcessSet = global_process_set
) -> Callable[[], Tensor]:
    """Gives a function that waits for the result, which holds every rank's entries."""
    handle = _start(SparseAllreduce(tensor, operation(op)), name, process_set, _one)
    return functools.partial(synchronize, handle)


def allgather_async(
    tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    return _start(Allgather([tensor]), name, process_set, _one)


def grouped_allgather_async(
    tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    return _start(Allgather(tensors), name, process_set, tuple)


def broadcast_async(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    return _start(broadcast_call(tensor, root_rank, process_set, False), name, process_set, _one)


def broadcast_async_(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    return _start(broadcast_call(tensor, root_rank, process_set, True), name, process_set, _one)


def alltoall_async(
    tensor: Tensor,
    splits: Any = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    """Its result is the tensor, and the number of rows that came from each rank."""
    return _start(alltoall_call(tensor, splits, process_set), name, process_set, tuple)


def reducescatter_async(
    tensor: Tensor,
    name: str | None = None,
    op: ReduceOp = ReduceOp.Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> int:
    call = reducescatter_call([tensor], op, prescale_factor, postscale_factor)
    return _start(call, name, process_set, _one)


def grouped_reducescatter_async(
    tensors: Sequence[Tensor],
    name: str | None = None,
    op: ReduceOp = ReduceOp.Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> int:
    call = reducescatter_call(tensors, op, prescale_factor, postscale_factor)
    return _start(call, name, process_set, tuple)
