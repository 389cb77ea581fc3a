"""Plans for the calls that only move data. They take any type, as bytes if need be."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from .._library import checked_int, counts_of
from .._torch import units_of
from ..errors import ArgumentError
from .plan import Plan, Tensor, require_alike, require_count, require_one_each

Tensors = Sequence[Tensor]


def checked_root(plan: Plan, root: int) -> int:
    return checked_int(root, "the root", 0, plan.size - 1)


def broadcast(plan: Plan, tensors: Tensors, root: int) -> None:
    (tensor,) = tensors
    code, scale = units_of(tensor)
    address = plan.read(tensor) if plan.rank == checked_root(plan, root) else plan.write(tensor)
    plan.add("broadcast", address, address, tensor.numel() * scale, code, root)


def all_gather_singles(plan: Plan, outputs: Tensors, inputs: Tensors) -> None:
    for output, own in zip(outputs, inputs):
        require_alike([output, own])
        require_count(output, own.numel() * plan.size, "the output")
        code, scale = units_of(own)
        plan.add("allgather", plan.read(own), plan.write(output), own.numel() * scale, code)


def all_gather_lists(plan: Plan, outputs: Tensors, inputs: Tensors) -> None:
    """`outputs` has a tensor for each input of rank 0, then for each of rank 1, and so on."""
    for index, own in enumerate(inputs):
        parts = outputs[index :: len(inputs)]
        require_one_each(parts, plan.size, "the output list")
        require_alike([own, *parts])
        require_count(parts[plan.rank], own.numel(), "this rank's entry of the output list")
        code, scale = units_of(own)
        counts = [part.numel() for part in parts]
        buffers = plan.read(own), plan.write_joined(parts)
        if len(set(counts)) == 1:
            plan.add("allgather", *buffers, counts[0] * scale, code)
        else:
            plan.add("allgatherv", *buffers, counts_of(counts, scale), code)


def _counts_by_splits(tensor: Tensor, splits: Sequence[int], size: int, what: str) -> list[int]:
    rows = tensor.shape[0] if tensor.dim() else 1
    if not splits and rows % size:
        raise ArgumentError(f"the {what}'s {rows} rows do not divide among {size} ranks")
    splits = splits or [rows // size] * size
    require_one_each(splits, size, f"{what}_split_sizes")
    if sum(splits) != rows or min(splits) < 0:
        raise ArgumentError(f"{what}_split_sizes {splits} do not add up to the {rows} rows")
    return [int(split) * prod(tensor.shape[1:]) for split in splits]


def _exchange(
    plan: Plan, outputs: Tensors, received: Sequence[int], inputs: Tensors, sent: Sequence[int]
) -> None:
    require_alike([*outputs, *inputs])
    like = [*outputs, *inputs][0]
    code, scale = units_of(like)
    source = plan.read_joined(inputs or [like.new_empty(0)])
    target = plan.write_joined(outputs or [like.new_empty(0)])
    plan.add("alltoallv", source, counts_of(sent, scale), target, counts_of(received, scale), code)


def all_to_all_single(
    plan: Plan, outputs: Tensors, inputs: Tensors, received: Sequence[int], sent: Sequence[int]
) -> None:
    (output,), (own,) = outputs, inputs
    out_counts = _counts_by_splits(output, received, plan.size, "output")
    in_counts = _counts_by_splits(own, sent, plan.size, "input")
    if received or sent:
        return _exchange(plan, outputs, out_counts, inputs, in_counts)
    require_alike([output, own])
    require_count(output, own.numel(), "the output")
    code, scale = units_of(own)
    plan.add("alltoall", plan.read(own), plan.write(output), in_counts[0] * scale, code)


def _sizes_of(tensors: Tensors, size: int, what: str) -> list[int]:
    require_one_each(tensors, size, what)
    return [tensor.numel() for tensor in tensors]


def all_to_all(plan: Plan, outputs: Tensors, inputs: Tensors) -> None:
    received = _sizes_of(outputs, plan.size, "the output list")
    _exchange(plan, outputs, received, inputs, _sizes_of(inputs, plan.size, "the input list"))


def _with_root(plan: Plan, own: Tensor, root: int) -> list[int]:
    counts = [0] * plan.size
    counts[checked_root(plan, root)] = own.numel()
    return counts


def _with_all(plan: Plan, roots_list: Tensors, root: int) -> list[int]:
    if plan.rank != root:
        return [0] * plan.size
    return _sizes_of(roots_list, plan.size, "the root's list")


def gather(plan: Plan, outputs: Tensors, inputs: Tensors, root: int) -> None:
    sent = _with_root(plan, inputs[0], root)
    _exchange(plan, outputs, _with_all(plan, outputs, root), inputs, sent)


def gather_single(plan: Plan, outputs: Tensors, inputs: Tensors, root: int) -> None:
    count = inputs[0].numel() if plan.rank == root else 0
    if plan.rank == root:
        require_count(outputs[0], count * plan.size, "the output")
    sent = _with_root(plan, inputs[0], root)
    _exchange(plan, outputs if count else [], [count] * plan.size, inputs, sent)


def scatter(plan: Plan, outputs: Tensors, inputs: Tensors, root: int) -> None:
    received = _with_root(plan, outputs[0], root)
    _exchange(plan, outputs, received, inputs, _with_all(plan, inputs, root))


def message(plan: Plan, tensor: Tensor, is_send: bool) -> tuple[int, int, int]:
    """Address, count and type."""
    code, scale = units_of(tensor)
    return plan.read(tensor) if is_send else plan.write(tensor), tensor.numel() * scale, code
