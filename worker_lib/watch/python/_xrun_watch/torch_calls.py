"""Describes the calls of a ProcessGroup, and says in what its members must agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .log import ALL, NOBODY, SOME, UNKNOWN, Call
from .wrapping import Arguments, Keywords


class Element(NamedTuple):
    name: str
    size: int
    parts: int = 1  # some callers pass a complex number as two real ones, so all are shown that way


# By PyTorch's name in Python and in the flight recorder.
ELEMENTS = {
    ("float16", "Half"): Element("f16", 2),
    ("bfloat16", "BFloat16"): Element("bf16", 2),
    ("float32", "Float"): Element("f32", 4),
    ("float64", "Double"): Element("f64", 8),
    ("complex64", "ComplexFloat"): Element("f32", 4, 2),
    ("complex128", "ComplexDouble"): Element("f64", 8, 2),
    ("bool", "Bool"): Element("bool", 1),
    ("uint8", "Byte"): Element("u8", 1),
    ("int8", "Char"): Element("i8", 1),
    ("int16", "Short"): Element("i16", 2),
    ("int32", "Int"): Element("i32", 4),
    ("int64", "Long"): Element("i64", 8),
}
ELEMENT_OF_DTYPE = {getattr(torch, name): element for (name, _), element in ELEMENTS.items()}
ELEMENT_OF_RECORD = {name: element for (_, name), element in ELEMENTS.items()}

# PREMUL_SUM is missing, since it may meet a plain sum.
REDUCTIONS = {
    getattr(torch._C._distributed_c10d.ReduceOp, name.upper()).value: name
    for name in ("sum", "avg", "product", "min", "max", "band", "bor", "bxor")
}
# A subclass may send something other than what it seems to hold.
PLAIN_TENSORS = torch.Tensor, torch.nn.Parameter


class Form(NamedTuple):
    """One of the methods for an operation. The numbers are places among its arguments."""

    operation: str
    shown: int  # this rank's own tensors
    agreed: int | None  # the tensors whose total size is the same on all members
    options: int


FORMS = {
    "allreduce": Form("allreduce", 0, 0, 1),
    "allreduce_coalesced": Form("allreduce", 0, 0, 1),
    "broadcast": Form("broadcast", 0, 0, 1),
    "reduce": Form("reduce", 0, 0, 1),
    "allgather": Form("allgather", 1, 0, 2),
    "_allgather_base": Form("allgather", 1, 0, 2),
    "all_gather_single": Form("allgather", 1, 0, 2),
    "allgather_coalesced": Form("allgather", 1, None, 2),
    "allgather_into_tensor_coalesced": Form("allgather", 1, None, 2),
    "all_gather_single_coalesced": Form("allgather", 1, None, 2),
    "gather": Form("gather", 1, 1, 2),
    "gather_single": Form("gather", 1, 1, 2),
    "gather_into_tensor": Form("gather", 1, 1, 2),
    "scatter": Form("scatter", 0, 0, 2),
    "reduce_scatter": Form("reduce_scatter", 1, 1, 2),
    "_reduce_scatter_base": Form("reduce_scatter", 1, 1, 2),
    "reduce_scatter_single": Form("reduce_scatter", 1, 1, 2),
    "reduce_scatter_tensor_coalesced": Form("reduce_scatter", 1, None, 2),
    "reduce_scatter_single_coalesced": Form("reduce_scatter", 1, None, 2),
    "alltoall": Form("alltoall", 1, None, 2),
    "alltoall_base": Form("alltoall", 1, 1, 4),
    "all_to_all_single": Form("alltoall", 1, 1, 4),
}
ROOTED = {"broadcast", "reduce", "gather", "scatter"}
REDUCING = {"allreduce", "reduce", "reduce_scatter"}
BARRIER = Call("barrier", ALL, operation_must_agree=True)


def tensors_in(argument: Any) -> list[Any]:
    if isinstance(argument, torch.Tensor):
        return [argument]
    if not isinstance(argument, (list, tuple)):
        return []
    if len(argument) == 1:
        return tensors_in(argument[0])
    return [tensor for each in argument for tensor in tensors_in(each)]


def count_and_type(tensors: list[Any]) -> tuple[int, str]:
    """The type is empty unless they all have the same, and it is a common one."""
    count, dtype = 0, tensors[0].dtype if tensors else None
    for tensor in tensors:
        if type(tensor) not in PLAIN_TENSORS:
            return UNKNOWN, ""
        count += tensor.numel()
        dtype = dtype if tensor.dtype is dtype else None
    element = ELEMENT_OF_DTYPE.get(dtype)
    return (count * element.parts, element.name) if element else (count, "")


def size_and_pattern(tensors: list[Any]) -> tuple[int, int]:
    size, pattern = 0, ALL
    for tensor in tensors:
        if type(tensor) not in PLAIN_TENSORS or tensor.layout is not torch.strided:
            return UNKNOWN, SOME
        part = tensor.nbytes
        size += part
        if part == 0:  # nobody need wait for an empty part
            pattern = SOME
    return (size, pattern) if tensors else (UNKNOWN, SOME)


def describe(form: Form, args: Arguments, kwargs: Keywords, ranks: Sequence[int]) -> Call:
    """`args` leaves out the group. What PyTorch's own callers never pass stays unknown."""
    operation = form.operation
    if len(args) < form.options:
        return Call(operation, operation_must_agree=True)
    count, type_name = count_and_type(tensors_in(args[form.shown]))
    size, pattern = UNKNOWN, SOME
    if form.agreed is not None and not (operation == "alltoall" and has_splits(args)):
        size, pattern = size_and_pattern(tensors_in(args[form.agreed]))

    options = args[form.options] if len(args) > form.options else kwargs.get("opts")
    root, reduction = NOBODY, ""
    if operation in ROOTED:
        pattern = SOME
        root = job_rank(getattr(options, "rootRank", None), ranks)
    reduces = operation in REDUCING
    if reduces and (reduce_op := getattr(options, "reduceOp", None)) is not None:
        reduction = REDUCTIONS.get(reduce_op.op.value, "")
    # Other operations only move bytes.
    type_must_agree = reduces and type_name != ""
    return Call(operation, pattern, count, type_name, size, root, reduction, type_must_agree, True)


def has_splits(args: Arguments) -> bool:
    return any(not isinstance(each, (list, tuple)) or len(each) > 0 for each in args[2:4])


def job_rank(group_rank: object, ranks: Sequence[int]) -> int:
    if isinstance(group_rank, int) and 0 <= group_rank < len(ranks):
        return ranks[group_rank]
    return NOBODY
