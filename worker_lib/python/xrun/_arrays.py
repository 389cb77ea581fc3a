"""Finds the memory of any kind of array, and makes results of the same kind."""

from __future__ import annotations

import array
import ctypes
import functools
import math
import sys
from ctypes import c_int, c_ssize_t, c_void_p, py_object
from typing import Any

from . import _dlpack, _torch
from ._view import DEFAULT_STREAM, LEGACY_STREAM, Shape, View, not_contiguous, require_dense
from .errors import ArgumentError

_OTHER_BYTE_ORDER = (">", "!") if sys.byteorder == "little" else ("<",)
_FORMAT_KINDS = {
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    "?": "bool",
}
_TYPESTR_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex", "b": "bool"}


class _Buffer(ctypes.Structure):
    """Py_buffer. Nothing simpler gives the address of memory that is read-only."""

    _fields_ = [("address", c_void_p), ("rest", c_ssize_t * 10)]


_FULL_READ_ONLY = 0x11C
_get_buffer = ctypes.PYFUNCTYPE(c_int, py_object, ctypes.POINTER(_Buffer), c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.POINTER(_Buffer))(
    ("PyBuffer_Release", ctypes.pythonapi)
)


def _is_numpy(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), kind, ()))


@functools.cache
def _numpy_name(dtype: Any) -> str:
    if dtype.hasobject:
        raise ArgumentError("the array holds Python objects; use the functions ending in _object")
    return str(dtype)


def _view_of_numpy(given: Any) -> View:
    if hasattr(given, "mask"):
        raise ArgumentError("a masked array would lose its mask; pass array.filled(value)")
    dense = given
    if not given.flags.c_contiguous or not given.dtype.isnative:
        dense = given.astype(given.dtype.newbyteorder("="), order="C")
    dtype = _numpy_name(dense.dtype)
    view = View(dense, dense.ctypes.data, dense.shape, dtype, dense.itemsize, given.flags.writeable)
    if dense is not given:
        view.copy_back = lambda: sys.modules["numpy"].copyto(given, dense)
        view.original = given.ctypes.data, given.strides
    return view


def _dtype_name(kind: str | None, itemsize: int, spelling: str) -> str:
    if kind is None:
        raise ArgumentError(f"elements of type {spelling!r} are not supported")
    if itemsize > 1 and spelling.startswith(_OTHER_BYTE_ORDER):
        raise ArgumentError(f"elements of type {spelling!r} are not in this machine's byte order")
    return kind if kind == "bool" else f"{kind}{8 * itemsize}"


def _view_of_buffer(given: object, memory: memoryview) -> View:
    kind = _FORMAT_KINDS.get(memory.format.lstrip("@=<>!"))
    dtype = _dtype_name(kind, memory.itemsize, memory.format)
    if not memory.c_contiguous:
        raise not_contiguous(given)
    buffer = _Buffer()
    _get_buffer(memory, buffer, _FULL_READ_ONLY)
    address = buffer.address or 0
    _release_buffer(buffer)  # `memory` still keeps the owner from resizing
    return View(memory, address, memory.shape or (), dtype, memory.itemsize, not memory.readonly)


def _view_of_cuda_array(given: object, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise ArgumentError("CUDA arrays with a mask are not supported")
    typestr = interface["typestr"]
    address, read_only = interface["data"]
    # With no such key, as in JAX, the array may not be computed yet, and only DLPack waits for
    # that. The interface also has no name for bfloat16.
    if hasattr(given, "__dlpack__") and ("stream" not in interface or typestr[1] == "V"):
        view = _dlpack.view_of(given)
        view.writable = view.writable and not read_only
        return view
    kind = _TYPESTR_KINDS.get(typestr[1])
    itemsize = int(typestr[2:]) if kind else 0
    dtype = _dtype_name(kind, itemsize, typestr)
    shape = tuple(interface["shape"])
    require_dense(given, shape, interface.get("strides"), itemsize)
    view = View(given, address or 0, shape, dtype, itemsize, not read_only)
    view.on_gpu = True
    stream = interface.get("stream")
    if stream is not None:
        view.stream = DEFAULT_STREAM if stream == LEGACY_STREAM else stream
        view.owner_follows_stream = True
    return view


def view_of(given: Any) -> View:
    if _is_numpy(given, "ndarray"):
        return _view_of_numpy(given)
    if _torch.is_tensor(given):
        return _torch.view_of(given)
    try:
        memory = memoryview(given)
    except (TypeError, BufferError):
        pass
    else:
        return _view_of_buffer(given, memory)
    # This comes first, since it can name the array's stream, which saves a wait.
    interface = getattr(given, "__cuda_array_interface__", None)
    if interface is not None:
        return _view_of_cuda_array(given, interface)
    if hasattr(given, "__dlpack__"):
        return _dlpack.view_of(given)
    if given is None:
        raise ArgumentError(
            "None is not an array; if it is the gradient of a frozen or unused parameter, see "
            "'Training with PyTorch' in python.md"
        )
    raise ArgumentError(
        f"a {type(given).__name__} is not an array: it offers neither the buffer protocol, DLPack "
        "nor the CUDA array interface"
    )


def empty_like(given: Any, view: View, shape: Shape) -> Any:
    if _torch.is_tensor(given):
        return given.new_empty(shape)
    if _is_numpy(given, "ndarray"):
        return sys.modules["numpy"].empty(shape, given.dtype.newbyteorder("="))
    if hasattr(given, "__array_function__") and "numpy" in sys.modules:  # as CuPy has
        return sys.modules["numpy"].empty_like(given, order="C", shape=shape)
    size = math.prod(shape) * view.itemsize
    if isinstance(given, array.array):
        return array.array(given.typecode, bytes(size))
    if isinstance(given, (bytes, bytearray)):
        return bytearray(size)
    if isinstance(view.owner, memoryview):
        try:
            plain: Any = memoryview(bytearray(size))
            element = view.owner.format[-1]
            return plain.cast(element) if len(shape) == 1 else plain.cast(element, shape)
        except (TypeError, ValueError):
            pass  # memoryview cannot make every type and shape
    raise ArgumentError(
        f"cannot make a new {type(given).__name__} for the result; give out=, or work in place"
    )


def is_number(value: object) -> bool:
    return isinstance(value, (int, float)) or _is_numpy(value, "generic")


def array_of_one(number: Any, as_float: bool = False) -> Any:
    """`as_float` applies to Python's integers, whose average should not be cut to a whole one."""
    if _is_numpy(number, "generic"):
        return sys.modules["numpy"].array([number])
    try:
        return array.array("d" if as_float or isinstance(number, float) else "q", [number])
    except OverflowError:
        raise ArgumentError("the integer does not fit in 64 bits") from None
