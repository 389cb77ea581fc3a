"""Batch normalization with the statistics of all ranks' batches."""

from __future__ import annotations

from typing import Any

import torch

from .._library import ReduceOp
from ..errors import ArgumentError
from ._blocking import allreduce_
from ._process_sets import current
from ._tensors import Tensor


def _other_dimensions(batch: Tensor) -> list[int]:
    return [0, *range(2, batch.dim())]


def _per_channel(values: Tensor, batch: Tensor) -> Tensor:
    return values.view(-1, *[1] * (batch.dim() - 2))


def _widened(batch: Tensor) -> Tensor:
    return batch.to(torch.promote_types(batch.dtype, torch.float32))


def _statistics(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Count, mean and variance. They come from sums, to which a rank that has joined adds 0."""
    sums = batch.new_zeros((3, batch.shape[1]), dtype=torch.float64)
    if batch.numel():
        variance, mean = torch.var_mean(_widened(batch), _other_dimensions(batch), correction=0)
        sums[0], sums[1], sums[2] = 1, mean, variance + mean.double().square()
        sums *= batch.numel() // batch.shape[1]
    count, total, squares = allreduce_(sums, name="SyncBatchNorm", op=ReduceOp.Sum)
    count = count.clamp(min=1)
    mean = total / count
    return count, mean, (squares / count - mean.square()).clamp(min=0)


class _Normalize(torch.autograd.Function):  # type: ignore[misc]
    """Its gradient allows for the statistics' dependence on every rank's batch."""

    @staticmethod
    def forward(context: Any, batch: Tensor, weight: Any, bias: Any, *statistics: Tensor) -> Tensor:
        wide = _widened(batch)
        count, mean, scale = (_per_channel(each.to(wide.dtype), batch) for each in statistics)
        gain = scale if weight is None else scale * _per_channel(weight, batch)
        context.save_for_backward(batch, count, mean, scale, gain)
        result = (wide - mean).mul_(gain)
        return (result if bias is None else result.add_(_per_channel(bias, batch))).to(batch.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, gradient: Tensor) -> Any:
        batch, count, mean, scale, gain = context.saved_tensors
        gradient = _widened(gradient)
        normalized = (batch - mean).mul_(scale)
        others = _other_dimensions(batch)
        of_bias, of_weight = gradient.sum(others), (gradient * normalized).sum(others)
        of_batch = None
        if context.needs_input_grad[0]:
            sums = torch.stack([of_bias, of_weight])
            allreduce_(sums, name="SyncBatchNorm's gradient", op=ReduceOp.Sum)
            shift, slope = (_per_channel(each, batch) / count for each in sums)
            of_batch = (gradient - shift).sub_(normalized.mul_(slope)).mul_(gain)
        gradients = of_batch, of_weight, of_bias, None, None, None
        return tuple(
            g if needed else None for g, needed in zip(gradients, context.needs_input_grad)
        )


class SyncBatchNorm(torch.nn.modules.batchnorm._BatchNorm):  # type: ignore[misc]
    """BatchNorm1d, 2d and 3d, as if all ranks' batches were one. They may differ in size."""

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.shape[1] != self.num_features:
            raise ArgumentError(
                f"the input's shape is {[*input.shape]}, not [batch, {self.num_features}, ...]"
            )

    def forward(self, input: Tensor) -> Tensor:
        if (self.track_running_stats and not self.training) or current().size == 1:
            return super().forward(input)
        self._check_input_dim(input)
        with torch.no_grad():
            count, mean, variance = _statistics(input)
            if self.track_running_stats:
                self.num_batches_tracked += 1
                share = (
                    1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
                )
                unbiased = variance * count / (count - 1).clamp(min=1)
                for running, new in (self.running_mean, mean), (self.running_var, unbiased):
                    running.lerp_(new.to(running.dtype), share)
        scale = (variance + self.eps).rsqrt()
        return _Normalize.apply(input, self.weight, self.bias, count, mean, scale)
