"""Checks tensors, and brings them into a form that libxrun takes."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor as Tensor

from .._library import BYTE, DTYPES
from .._torch import view_of
from ..errors import ArgumentError

NAMES = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
_REDUCIBLE = {getattr(torch, name) for name in DTYPES}


def dense(tensor: Tensor) -> Tensor:
    """The tensor itself, or a contiguous copy."""
    if not isinstance(tensor, Tensor):
        raise ArgumentError(f"a {type(tensor).__name__} is not a tensor")
    return view_of(tensor).owner


def reducible(tensor: Tensor) -> Tensor:
    # Gradients take this short cut, hundreds of them in a step.
    if (
        type(tensor) is Tensor
        and tensor.dtype in _REDUCIBLE
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not tensor.is_neg()
        and not tensor.is_nested
    ):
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
    view_of(tensors[0])  # refuses other kinds of device
    return devices.pop()


def to_move(tensor: Tensor) -> tuple[int, int]:
    """libxrun's type, and how many of it make an element. Types that it lacks travel as bytes."""
    name = NAMES[tensor.dtype]
    return (DTYPES[name], 1) if name in DTYPES else (BYTE, tensor.element_size())


def scaled(tensor: Tensor, factor: float, divisor: int = 1) -> Tensor:
    """Integers stay integers, rounded towards zero."""
    if tensor.is_floating_point():
        return tensor.detach() * (factor / divisor)
    if factor != 1:
        return (tensor.double() * factor / divisor).to(tensor.dtype)
    return tensor if divisor == 1 else tensor.long().div(divisor, rounding_mode="trunc")
