"""The calls that wait for their result. Their gradients are scaled as Horovod scales them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._library import ReduceOp
from .._operations import linear
from .._torch import Step, differentiable_group
from ._arguments import alltoall_call, broadcast_call, named, operation, reducescatter_call
from ._calls import Allgather, Allreduce, Call, Join
from ._matching import Signature
from ._process_sets import ProcessSet, current, engine_of, global_process_set
from ._tensors import Tensor
from .compression import Compression


def _run(call: Call, name: str | None, process_set: ProcessSet) -> list[Tensor]:
    return engine_of(process_set).run(named(call, name))


def _compressed(
    compression: Any, tensors: Sequence[Tensor], forward: Step, backward: Step
) -> list[Tensor]:
    """The same as differentiable_group, between compress and decompress."""
    if compression is Compression.none:
        return differentiable_group([*tensors], forward, backward)
    packed = [compression.compress(tensor) for tensor in tensors]
    results = differentiable_group([tensor for tensor, _ in packed], forward, backward)
    return [compression.decompress(result, ctx) for result, (_, ctx) in zip(results, packed)]


def allreduce(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    """The average of all ranks' tensors, or what `op` makes of them."""
    options = average, name, compression, op, prescale_factor, postscale_factor, process_set
    return grouped_allreduce([tensor], *options)[0]


def grouped_allreduce(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> list[Tensor]:
    how = operation(op, average), prescale_factor, postscale_factor

    def backward(gradients: Sequence[Tensor]) -> list[Tensor]:
        linear(how[0])
        return grouped_allreduce(gradients, None, None, Compression.none, *how, process_set)

    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        return _run(Allreduce(inputs, *how), name, process_set)

    return _compressed(compression, tensors, forward, backward)


def allreduce_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    options = average, name, op, prescale_factor, postscale_factor, process_set
    return grouped_allreduce_([tensor], *options)[0]


def grouped_allreduce_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> tuple[Tensor, ...]:
    call = Allreduce([*tensors], operation(op, average), prescale_factor, postscale_factor, True)
    return tuple(_run(call, name, process_set))


def allgather(
    tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Tensor:
    """All ranks' tensors, joined along the first dimension, in which they may differ."""
    return grouped_allgather([tensor], name, process_set)[0]


def grouped_allgather(
    tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set
) -> tuple[Tensor, ...]:
    tensors = [*tensors]
    own_rows: list[tuple[slice, torch.Size]] = []

    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        call = Allgather(inputs)
        outputs = _run(call, name, process_set)
        rank = engine_of(process_set).comm.rank
        for rows, tensor in zip(call.rows, inputs):
            own_rows.append((slice(sum(rows[:rank]), sum(rows[: rank + 1])), tensor.shape))
        return outputs

    def backward(gradients: Sequence[Tensor]) -> list[Tensor]:
        means = grouped_allreduce(gradients, process_set=process_set)
        return [mean[rows].reshape(shape) for mean, (rows, shape) in zip(means, own_rows)]

    return tuple(differentiable_group(tensors, forward, backward))


def broadcast(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    """The root's tensor. `root_rank` is a global rank, also in a process set."""

    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        return _run(broadcast_call(inputs[0], root_rank, process_set, False), name, process_set)

    def backward(gradients: Sequence[Tensor]) -> list[Tensor]:
        mean = allreduce(gradients[0], process_set=process_set)
        return [mean if current().rank == root_rank else torch.zeros_like(mean)]

    return differentiable_group([tensor], forward, backward)[0]


def broadcast_(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    return _run(broadcast_call(tensor, root_rank, process_set, True), name, process_set)[0]


def alltoall(
    tensor: Tensor,
    splits: Any = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Sends splits[r] rows to rank r. With `splits`, it also gives how many came from each."""

    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        return _run(alltoall_call(inputs[0], splits, process_set), name, process_set)

    def backward(gradients: Sequence[Tensor]) -> list[Tensor]:
        returned, _ = alltoall(gradients[0], received, process_set=process_set)
        unsent = returned.new_zeros((rows - len(returned), *returned.shape[1:]))
        return [torch.cat([returned, unsent]) if len(unsent) else returned]

    output, received = differentiable_group([tensor], forward, backward)
    rows = len(tensor)
    return output if splits is None else (output, received)


def reducescatter(
    tensor: Tensor,
    name: str | None = None,
    compression: Any = Compression.none,
    op: ReduceOp = ReduceOp.Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Tensor:
    """This rank's share of the rows of what allreduce would give."""
    options = name, compression, op, process_set, prescale_factor, postscale_factor
    return grouped_reducescatter([tensor], *options)[0]


def grouped_reducescatter(
    tensors: Sequence[Tensor],
    name: str | None = None,
    compression: Any = Compression.none,
    op: ReduceOp = ReduceOp.Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[Tensor]:
    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        call = reducescatter_call(inputs, op, prescale_factor, postscale_factor)
        return _run(call, name, process_set)

    def backward(gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        ranks = len(process_set.ranks) if linear(operation(op)) is ReduceOp.Sum else 1
        factor = ranks * prescale_factor * postscale_factor
        return grouped_allgather([gradient * factor for gradient in gradients], None, process_set)

    return _compressed(compression, tensors, forward, backward)


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Returns when all ranks of the set have called it."""
    _run(Call(Signature("barrier")), None, process_set)


def join(device: int = -1) -> int:
    """Gives zeros to the others' allreduces until all have joined. Returns the last to do so."""
    if device < 0:
        device = torch.cuda.current_device() if torch.cuda.is_initialized() else current().gpu
    call = Join(max(device, 0))
    _run(call, None, global_process_set)
    return call.last_rank
