"""Checks tensors, and brings them into a form that libxrun takes."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor as Tensor

from .._torch import as_dense, direct_code, require_supported, view_of
from ..errors import ArgumentError


def dense(tensor: Tensor) -> Tensor:
    """The tensor itself, or a contiguous copy."""
    if not isinstance(tensor, Tensor):
        raise ArgumentError(f"a {type(tensor).__name__} is not a tensor")
    require_supported(tensor)
    return as_dense(tensor)


def reducible(tensor: Tensor) -> Tensor:
    # Gradients take this short cut, hundreds of them in a step.
    if direct_code(tensor) is not None:
        return tensor
    tensor = dense(tensor)
    if tensor.dtype is torch.int16:
        return tensor.int()
    view_of(tensor).dtype_to_reduce()
    return tensor


def device_of(tensors: Sequence[Tensor]) -> torch.device:
    devices = {tensor.device for tensor in tensors}
    if not devices:
        raise ArgumentError("the list of tensors is empty")
    if len(devices) > 1:
        places = " and ".join(sorted(map(str, devices)))
        raise ArgumentError(f"a group's tensors must be on one device, but are on {places}")
    require_supported(tensors[0])
    return devices.pop()


def scaled(tensor: Tensor, factor: float, divisor: int = 1) -> Tensor:
    """Integers stay integers, rounded towards zero."""
    if tensor.is_floating_point():
        return tensor.detach() * (factor / divisor)
    if factor != 1:
        return (tensor.double() * factor / divisor).to(tensor.dtype)
    return tensor if divisor == 1 else tensor.long().div(divisor, rounding_mode="trunc")
