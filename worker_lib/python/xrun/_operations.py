"""The reduction that a call's arguments ask for."""

from __future__ import annotations

from ._library import ReduceOp
from .errors import ArgumentError


def chosen_op(op: object, average: object = None) -> ReduceOp:
    if op is None:
        if average is not None and not isinstance(average, bool):
            raise ArgumentError(f"average is {average!r}, not a bool; give an operation as op=")
        return ReduceOp.Sum if average is False else ReduceOp.Average
    if average is not None:
        raise ArgumentError("give op or average, not both")
    if not isinstance(op, ReduceOp):
        raise ArgumentError(f"op must be xrun.Sum, Average, Product, Min or Max, not {op!r}")
    return op


def linear(op: ReduceOp) -> ReduceOp:
    """The operation itself, which is then also that of its backward pass."""
    if op not in (ReduceOp.Sum, ReduceOp.Average):
        raise ArgumentError(f"{op.name} has no gradient")
    return op
