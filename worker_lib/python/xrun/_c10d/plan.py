"""One call of PyTorch's, as calls of libxrun on dense buffers and the copies that follow them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from .._library import BYTE, DTYPES
from ..errors import ArgumentError

Tensor = Any
CODES = {getattr(torch, name): code for name, code in DTYPES.items()}
_PLAIN, _STRIDED = torch.Tensor, torch.strided


def direct_code(tensor: Tensor) -> int | None:
    """libxrun's type, for a tensor in host memory that it can take as it is."""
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
    if tensor.layout is not _STRIDED or tensor.is_quantized or tensor.is_nested:
        raise ArgumentError(
            "quantized and nested tensors are not supported, and sparse ones only by all_reduce"
        )
    if not tensor.is_cpu and (not tensor.is_cuda or torch.version.hip):
        raise ArgumentError(f"a tensor on {tensor.device} is on neither the CPU nor a CUDA GPU")
    return tensor.detach() if tensor.requires_grad else tensor


def _is_dense(tensor: Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def units_of(tensor: Tensor) -> tuple[int, int]:
    """The type as which it is moved, and how many of those make one element."""
    code = CODES.get(tensor.dtype)
    return (BYTE, tensor.element_size()) if code is None else (code, 1)


def c_counts(counts: Iterable[int], scale: int) -> Any:
    scaled = [count * scale for count in counts]
    return (ctypes.c_size_t * len(scaled))(*scaled)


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
        if not _is_dense(tensor):
            tensor = tensor.resolve_conj().resolve_neg().contiguous()
        return self._address_of(tensor)

    def write(self, tensor: Tensor, dtype: Any = None) -> int:
        """The address at which to put values of that type, for them to end up in the tensor."""
        if _is_dense(tensor) and dtype in (None, tensor.dtype):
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
