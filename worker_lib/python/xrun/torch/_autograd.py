"""Makes a collective a step in autograd's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._library import ReduceOp
from .._torch import needs_gradient
from ..errors import ArgumentError
from ._tensors import Tensor
from .compression import Compression

Step = Callable[[Sequence[Tensor]], Sequence[Tensor]]


class _Collective(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, forward: Step, backward: Step, *tensors: Tensor) -> Any:
        context.gradients_for = backward
        return tuple(forward(tensors))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return None, None, *context.gradients_for(gradients)


def differentiable(tensors: Sequence[Tensor], forward: Step, backward: Step) -> list[Tensor]:
    if any(map(needs_gradient, tensors)):
        return list(_Collective.apply(forward, backward, *tensors))
    return list(forward(tensors))


def compressed(
    compression: Any, tensors: Sequence[Tensor], forward: Step, backward: Step
) -> list[Tensor]:
    """The same as differentiable, between compress and decompress."""
    if compression is Compression.none:
        return differentiable([*tensors], forward, backward)
    packed = [compression.compress(tensor) for tensor in tensors]
    results = differentiable([tensor for tensor, _ in packed], forward, backward)
    return [compression.decompress(result, ctx) for result, (_, ctx) in zip(results, packed)]


def require_linear(op: ReduceOp) -> None:
    if op not in (ReduceOp.Sum, ReduceOp.Average):
        raise ArgumentError(f"hvd.{op.name} has no gradient")
