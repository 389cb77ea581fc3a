"""PyTorch's tensors. It is used only once the program has imported it.

They are read directly: DLPack would hide which stream is current, and so cost a wait.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._library import DTYPES, units_for
from ._view import View
from .errors import ArgumentError

Step = Callable[[Sequence[Any]], Sequence[Any]]  # from tensors to tensors


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@functools.cache
def name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def units_of(tensor: Any) -> tuple[int, int]:
    """The type as which libxrun moves it, and how many of those make an element."""
    return units_for(name_of(tensor.dtype), tensor.element_size())


def require_supported(tensor: Any) -> None:
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise ArgumentError("sparse, quantized and nested tensors are not supported by this call")
    if not tensor.is_cpu and (not tensor.is_cuda or torch.version.hip):
        raise ArgumentError(f"a tensor on {tensor.device} is on neither the CPU nor a CUDA GPU")


def is_dense(tensor: Any) -> bool:
    """Whether its memory holds its values as they are, in row-major order."""
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def as_dense(tensor: Any) -> Any:
    """The tensor itself, or a dense copy."""
    return tensor if is_dense(tensor) else tensor.detach().resolve_conj().resolve_neg().contiguous()


def direct_code(tensor: Any) -> int | None:
    """libxrun's type, if it can reduce the tensor as it is. The caller checks the device."""
    torch = sys.modules["torch"]
    if (
        type(tensor) is torch.Tensor
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not tensor.is_neg()  # only complex types can be conjugated
        and not tensor.is_nested
    ):
        return DTYPES.get(name_of(tensor.dtype))
    return None


def view_of(tensor: Any) -> View:
    require_supported(tensor)
    dense = as_dense(tensor)
    dtype = name_of(dense.dtype)
    view = View(dense, dense.data_ptr(), tuple(dense.shape), dtype, dense.element_size(), True)
    if dense is not tensor:
        view.copy_back = lambda: tensor.detach().copy_(dense)
        view.original = tensor.data_ptr(), tensor.stride()
    if tensor.is_cuda:
        view.on_gpu = view.owner_follows_stream = True
        view.stream = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    return view


def needs_gradient(value: Any) -> bool:
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


@functools.cache
def _collective_function() -> Any:
    class Collective(sys.modules["torch"].autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, forward: Step, backward: Step, *tensors: Any) -> Any:
            context.gradients_for = backward
            return tuple(forward(tensors))

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            return None, None, *context.gradients_for(gradients)

    return Collective


def differentiable_group(tensors: Sequence[Any], forward: Step, backward: Step) -> list[Any]:
    """forward(tensors), during which needs_gradient is false, as a step in autograd's graph."""
    if any(map(needs_gradient, tensors)):
        return list(_collective_function().apply(forward, backward, *tensors))
    return list(forward(tensors))


def differentiable(tensor: Any, forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
    """The same, for functions from one tensor to one."""
    return differentiable_group([tensor], lambda t: [forward(*t)], lambda g: [backward(*g)])[0]
