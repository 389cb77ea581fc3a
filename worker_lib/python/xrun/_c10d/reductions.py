"""Plans for the calls that combine values, also for types and operations that libxrun lacks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed import ReduceOp

from .._library import BYTE
from .._library import ReduceOp as Native
from ..errors import ArgumentError
from .moves import Tensors, checked_root
from .plan import CODES, Plan, Tensor, joined, require_alike, require_count, require_one_each

_NATIVE = {
    "SUM": Native.Sum.value,
    "AVG": Native.Average.value,
    "PRODUCT": Native.Product.value,
    "MIN": Native.Min.value,
    "MAX": Native.Max.value,
}
# A ReduceOp's hash is its number, and the quickest way to that.
NATIVE_BY_NUMBER = {getattr(ReduceOp, name).value: code for name, code in _NATIVE.items()}
_BITWISE = {"BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor}
_FOR_BOOLS = {"SUM": "MAX", "BOR": "MAX", "PRODUCT": "MIN", "BAND": "MIN"}


def kind_of(op: Any) -> str:
    """It takes a ReduceOp, or one of the constants such as ReduceOp.SUM."""
    return str(getattr(op, "op", op).name)


def _carrier(dtype: Any, kind: str) -> Any:
    """The type in which libxrun combines those values."""
    if dtype in CODES:
        return dtype
    if dtype is torch.bool and kind in ("MIN", "MAX"):
        return torch.uint8
    if dtype.is_floating_point:
        return torch.float32
    if dtype is torch.int16:
        return torch.int32
    # Sums and products wrap alike with or without a sign.
    name = str(dtype).removeprefix("torch.")
    if name in ("uint16", "uint32") or (name == "uint64" and kind in ("SUM", "PRODUCT")):
        return torch.int64
    raise ArgumentError(f"ReduceOp.{kind} does not work on {dtype}")


def _fold_bits(plan: Plan, name: str, output: Tensor | None, own: Tensor, kind: str) -> None:
    """Each rank fetches all values of its result, and combines them itself."""
    if own.dtype.is_floating_point or own.dtype.is_complex:
        raise ArgumentError(f"ReduceOp.{kind} does not work on {own.dtype}")
    shape = own.shape if output is None else output.shape
    rows = own.new_empty((plan.size, *shape))
    exchange = "alltoall" if name == "reduce_scatter" else "allgather"
    plan.add(exchange, plan.read(own), plan.write(rows), shape.numel() * own.element_size(), BYTE)
    if output is not None:
        plan.steps.append(lambda: output.copy_(functools.reduce(_BITWISE[kind], rows)))


def _reduce(plan: Plan, name: str, output: Tensor | None, own: Tensor, op: Any, *root: int) -> None:
    """`output` is None on the ranks that get no result."""
    kind = kind_of(op)
    if kind == "PREMUL_SUM":
        if not own.dtype.is_floating_point and not own.dtype.is_complex:
            raise ArgumentError(f"ReduceOp.PREMUL_SUM does not work on {own.dtype}")
        own, kind = (own * op.__getstate__()[1]).to(own.dtype).view(own.shape), "SUM"
    if own.dtype is torch.bool:
        kind = _FOR_BOOLS.get(kind, kind)
    if kind in _BITWISE:
        return _fold_bits(plan, name, output, own, kind)
    if kind not in _NATIVE or (own.dtype.is_complex and kind not in ("SUM", "AVG")):
        raise ArgumentError(f"ReduceOp.{kind} does not work on {own.dtype}")
    count = own.numel() if output is None else output.numel()
    if own.dtype.is_complex:
        carrier, code, count = own.dtype, CODES[own.real.dtype], 2 * count
    else:
        carrier = _carrier(own.dtype, kind)
        code = CODES[carrier]
    source = plan.read(own if carrier is own.dtype else own.to(carrier))
    target = None if output is None else plan.write(output, carrier)
    plan.add(name, source, target, count, code, _NATIVE[kind], *root)


def all_reduce(plan: Plan, tensors: Tensors, op: Any) -> None:
    for tensor in tensors:
        _reduce(plan, "allreduce", tensor, tensor, op)


def reduce(plan: Plan, tensors: Tensors, op: Any, root: int) -> None:
    (tensor,) = tensors
    output = tensor if plan.rank == checked_root(plan, root) else None
    _reduce(plan, "reduce", output, tensor, op, root)


def reduce_scatter_singles(plan: Plan, outputs: Tensors, inputs: Tensors, op: Any) -> None:
    for output, whole in zip(outputs, inputs):
        require_alike([output, whole])
        require_count(whole, output.numel() * plan.size, "the input")
        _reduce(plan, "reduce_scatter", output, whole, op)


def reduce_scatter_list(plan: Plan, outputs: Tensors, parts: Tensors, op: Any) -> None:
    (output,) = outputs
    require_one_each(parts, plan.size, "the input list")
    require_alike([output, *parts])
    require_count(output, parts[plan.rank].numel(), "the output")
    if all(part.numel() == output.numel() for part in parts):
        return _reduce(plan, "reduce_scatter", output, joined(parts), op)
    for root, part in enumerate(parts):
        _reduce(plan, "reduce", output if root == plan.rank else None, part, op, root)


def sum_sparse(group: Any, tensor: Tensor, op: Any) -> None:
    """It blocks, since the sizes must arrive before the values can."""
    if kind_of(op) != "SUM" or tensor.layout is not torch.sparse_coo:
        raise ArgumentError("a sparse all_reduce needs ReduceOp.SUM and the COO layout")

    def rows_of_all(own: Tensor, counts: Sequence[int]) -> Tensor:
        parts = [own.new_empty((count, *own.shape[1:])) for count in counts]
        group.allgather([parts], [own]).wait()
        return torch.cat(parts)

    with torch.no_grad():
        own = tensor.coalesce()
        counts = rows_of_all(own.indices().new_tensor([own._nnz()]), [1] * group.size()).tolist()
        indices, values = rows_of_all(own.indices().T, counts).T, rows_of_all(own.values(), counts)
        total = torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=True)
        tensor.copy_(total.coalesce())
