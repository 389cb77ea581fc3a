"""One call of PyTorch's, as calls of libxrun on dense buffers and the copies that follow them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._library import DTYPES
from .._torch import as_dense, is_dense, require_supported
from ..errors import ArgumentError

Tensor = Any
CODES = {getattr(torch, name): code for name, code in DTYPES.items()}
_PLAIN, _STRIDED = torch.Tensor, torch.strided


def direct_code(tensor: Tensor) -> int | None:
    """libxrun's type, for a tensor in host memory that it can take as it is.

    _torch.direct_code must look up PyTorch and the type's name, which a small call would feel.
    """
    if (
        type(tensor) is _PLAIN
        and tensor.is_cpu
        and tensor.layout is _STRIDED
        and tensor.is_contiguous()
        and not tensor.is_neg()
    ):
        return CODES.get(tensor.dtype)
    return None


def usable(tensor: Tensor) -> Tensor:
    if type(tensor) is not _PLAIN:
        if not isinstance(tensor, _PLAIN):
            raise ArgumentError(f"expected a tensor, not {type(tensor).__name__}")
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            tensor.trigger_wait()
            return usable(tensor.elem)
        if type(tensor).__torch_dispatch__ is not _PLAIN.__torch_dispatch__:
            raise ArgumentError(f"a {type(tensor).__name__} has no memory of its own to exchange")
    require_supported(tensor)
    return tensor.detach() if tensor.requires_grad else tensor


class Plan:
    """It keeps all memory that the calls use."""

    source: ctypes.c_int | None = None  # where a receive notes its sender

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        self.calls: list[tuple[str, tuple[object, ...]]] = []  # without communicator and stream
        self.steps: list[Callable[[], object]] = []
        self.tensors: list[Tensor] = []

    def add(self, name: str, *arguments: object) -> None:
        self.calls.append((name, arguments))

    def finish(self) -> None:
        if self.steps:
            with torch.inference_mode():  # which may write to tensors made in any mode
                for step in self.steps:
                    step()

    def _address_of(self, dense: Tensor) -> int:
        if dense.is_cuda and dense.numel() == 0:  # null would not tell libxrun where it is
            dense = dense.new_empty(1)
        self.tensors.append(dense)
        return int(dense.data_ptr())

    def read(self, tensor: Tensor) -> int:
        """The address of the values."""
        return self._address_of(as_dense(tensor))

    def write(self, tensor: Tensor, dtype: Any = None) -> int:
        """The address at which to put values of that type, for them to end up in the tensor."""
        if is_dense(tensor) and dtype in (None, tensor.dtype):
            return self._address_of(tensor)
        dense = tensor.new_empty(tensor.shape, dtype=dtype)
        self.steps.append(lambda: tensor.copy_(dense))
        return self._address_of(dense)

    def read_joined(self, tensors: Sequence[Tensor]) -> int:
        if len(tensors) == 1:
            return self.read(tensors[0])
        return self.read(joined(tensors))

    def write_joined(self, tensors: Sequence[Tensor]) -> int:
        if len(tensors) == 1:
            return self.write(tensors[0])
        counts = [tensor.numel() for tensor in tensors]
        whole = tensors[0].new_empty(sum(counts))

        def hand_out() -> None:
            for tensor, part in zip(tensors, whole.split(counts)):
                tensor.copy_(part.view(tensor.shape))

        self.steps.append(hand_out)
        return self._address_of(whole)


def joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def require_alike(tensors: Sequence[Tensor]) -> None:
    first = tensors[0]
    for tensor in tensors:
        if tensor.dtype != first.dtype or tensor.device != first.device:
            raise ArgumentError(
                f"the call mixes {first.dtype} on {first.device} with {tensor.dtype} on "
                f"{tensor.device}"
            )


def require_count(tensor: Tensor, count: int, what: str) -> None:
    if tensor.numel() != count:
        raise ArgumentError(f"{what} has {tensor.numel()} elements, but needs {count}")


def require_one_each(tensors: Sequence[object], size: int, what: str) -> None:
    if len(tensors) != size:
        raise ArgumentError(f"{what} has {len(tensors)} entries, but the group has {size} ranks")
