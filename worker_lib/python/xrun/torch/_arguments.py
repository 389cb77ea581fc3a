"""Turns the arguments of Horovod's functions into calls."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from .._library import ReduceOp
from .._operations import chosen_op
from ..errors import ArgumentError
from ._calls import Alltoall, Broadcast, Call, Reducescatter
from ._left_out import MissingOp, left_out
from ._process_sets import ProcessSet, engine_of
from ._tensors import Tensor

SomeCall = TypeVar("SomeCall", bound=Call)


def named(call: SomeCall, name: str | None) -> SomeCall:
    if name is not None and not isinstance(name, str):
        raise ArgumentError(f"name must be a str, not {name!r}")
    if name:
        call.name = f"{call.signature.kind} {name!r}"
    return call


def operation(op: Any, average: Any = None) -> ReduceOp:
    if isinstance(op, MissingOp):
        raise left_out(op.name, "use hvd.Average")
    return chosen_op(op, None if average is None else bool(average))  # Horovod takes any value


def broadcast_call(tensor: Tensor, root: int, process_set: ProcessSet, in_place: bool) -> Broadcast:
    engine_of(process_set)
    if root not in process_set.ranks:
        raise ArgumentError(f"root_rank is {root!r}, which is not a rank of {process_set}")
    return Broadcast(tensor, int(root), process_set.ranks.index(root), in_place)


def _rows_of(tensor: Tensor, kind: str) -> int:
    if not isinstance(tensor, Tensor) or tensor.dim() == 0:
        raise ArgumentError(f"{kind} needs a tensor with at least one dimension")
    return len(tensor)


def alltoall_call(tensor: Tensor, splits: Any, process_set: ProcessSet) -> Alltoall:
    ranks = engine_of(process_set).comm.size
    rows = _rows_of(tensor, "alltoall")
    device = "cpu"
    if isinstance(splits, Tensor):
        device, splits = splits.device, splits.tolist()
    if splits is None or len(splits) == 0:
        if rows % ranks:
            raise ArgumentError(f"{ranks} ranks cannot share {rows} rows evenly; give splits")
        splits = [rows // ranks] * ranks
    try:
        counts = [operator.index(count) for count in splits]
    except TypeError:
        raise ArgumentError(f"splits must be integers, not {splits}") from None
    if len(counts) != ranks or min(counts) < 0 or sum(counts) > rows:
        raise ArgumentError(
            f"splits is {counts}, but must be {ranks} numbers of rows that add up to {rows} at most"
        )
    return Alltoall(tensor, counts, device)


def reducescatter_call(
    tensors: Sequence[Tensor], op: Any, prescale: float, postscale: float
) -> Reducescatter:
    for tensor in tensors:
        _rows_of(tensor, "reducescatter")
    return Reducescatter(list(tensors), operation(op), prescale, postscale)
