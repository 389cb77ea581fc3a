"""libxrun's C interface, as its headers declare it. ctypes releases the GIL in calls."""

from __future__ import annotations

import ctypes
import enum
import operator
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from .errors import ArgumentError

DTYPES = {
    "float16": 0,
    "bfloat16": 1,
    "float32": 2,
    "float64": 3,
    "int32": 4,
    "int64": 5,
    "uint8": 6,
    "int8": 7,
}
BYTE = DTYPES["uint8"]
LARGEST_INT = 2**31 - 1
NO_COLOR = -1


def units_for(dtype: str, itemsize: int) -> tuple[int, int]:
    """libxrun's type, and how many of it make an element. Types that it lacks travel as bytes."""
    return (DTYPES[dtype], 1) if dtype in DTYPES else (BYTE, itemsize)


def counts_of(rows: Sequence[int], per_row: int) -> ctypes.Array[c_size_t]:
    """The array of counts that an uneven collective takes."""
    return (c_size_t * len(rows))(*[number * per_row for number in rows])


class ReduceOp(enum.Enum):
    """How the ranks' values are combined."""

    Sum = 0
    Average = 1
    Product = 2
    Min = 3
    Max = 4


class RendezvousOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("server", c_char_p), ("key_file", c_char_p), ("rank", c_int)]


class Options(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("stall_timeout_seconds", c_double),
        ("rendezvous", POINTER(RendezvousOptions)),
    ]


class PeerFacts(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("node_rank", c_int),
        ("local_rank", c_int),
        ("host", c_char_p),
        ("address", c_char_p),
        ("interface_name", c_char_p),
    ]


class Blob(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t)]

    def copy(self) -> bytes:
        return ctypes.string_at(self.data or 0, self.size)


_FACTS = ["rank", "size", "local_rank", "local_size", "node_rank", "num_nodes"]
_BUFFERS = [c_void_p, c_void_p, c_void_p, c_size_t, c_int]  # comm, in, out, count, dtype
_KEYED = [c_void_p, c_char_p]
_BYTES = [c_char_p, c_size_t]
_MESSAGE = [c_void_p, c_void_p, c_size_t, c_int]  # comm, buffer, count, dtype
# Each has a form that begins with "i" and gives a request.
_CALLS: dict[str, list[Any]] = {
    "barrier": [c_void_p],
    "allreduce": [*_BUFFERS, c_int, c_void_p],
    "broadcast": [*_BUFFERS, c_int, c_void_p],
    "allgather": [*_BUFFERS, c_void_p],
    "reduce_scatter": [*_BUFFERS, c_int, c_void_p],
    "reduce": [*_BUFFERS, c_int, c_int, c_void_p],
    "allgatherv": [c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_void_p],
    "alltoall": [*_BUFFERS, c_void_p],
    "alltoallv": [c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_void_p],
    "send": [*_MESSAGE, c_int, c_int, c_void_p],
    "recv": [*_MESSAGE, c_int, c_int, c_void_p],
    "recv_any": [*_MESSAGE, POINTER(c_int), c_int],
    "group_end": [c_void_p],
}
_PARAMETERS: dict[str, list[Any]] = {
    "init": [POINTER(Options), POINTER(c_void_p)],
    "finalize": [c_void_p],
    "abort": [c_void_p, c_char_p],
    "wait": [c_void_p, c_void_p],
    "set_stall_timeout": [c_void_p, c_double],
    **{fact: [c_void_p] for fact in [*_FACTS, "gpu"]},
    **_CALLS,
    **{f"i{name}": [*parameters, POINTER(c_void_p)] for name, parameters in _CALLS.items()},
    "split": [c_void_p, c_int, c_int, POINTER(c_void_p)],
    "subset": [c_void_p, POINTER(c_int), c_int, POINTER(c_void_p)],
    "group_start": [c_void_p],
    "group_cancel": [c_void_p],
    "request_wait": [c_void_p],
    "request_test": [c_void_p, POINTER(c_int)],
    "set_interrupt_check": [c_void_p],
    "last_error": [],
    "rendezvous_open": [POINTER(RendezvousOptions), POINTER(c_void_p)],
    "rendezvous_close": [c_void_p],
    "rendezvous_abort": [c_void_p, c_char_p],
    **{f"rendezvous_{fact}": [c_void_p] for fact in _FACTS},
    "rendezvous_peer": [c_void_p, c_int, POINTER(PeerFacts)],
    "rendezvous_put": [*_KEYED, *_BYTES],
    "rendezvous_get": [*_KEYED, c_double, POINTER(Blob)],
    "rendezvous_add": [*_KEYED, c_int64, POINTER(c_int64)],
    "rendezvous_compare_and_set": [*_KEYED, *_BYTES, *_BYTES, POINTER(c_int), POINTER(Blob)],
    "rendezvous_fence": [c_void_p],
    "rendezvous_allgather": [c_void_p, *_BYTES, POINTER(Blob)],
    "rendezvous_server_start": [c_char_p, c_char_p, c_int, POINTER(c_void_p)],
    "rendezvous_server_port": [c_void_p],
    "rendezvous_server_stop": [c_void_p],
}


def _find() -> str:
    """Only the library that was installed with this package, never another on the loader's path."""
    packages = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    # CMake puts it in lib/python, and pip in lib/python3.N/site-packages. Around any other folder
    # the library could be a stranger's.
    ways = {"python": "..", "site-packages": "../../../lib", "dist-packages": "../../../lib"}
    way = ways.get(os.path.basename(packages))
    path = os.path.normpath(f"{packages}/{way}/libxrun.so.1")
    if way is None or not os.path.exists(path):
        raise ImportError(
            f"the xrun in {packages} has no libxrun.so.1; install it with pip (but not with "
            "--target or --editable), or put lib/python of a build or an installation in PYTHONPATH"
        )
    return path


def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_find())
        for name, parameters in _PARAMETERS.items():
            getattr(library, f"xrun_{name}").argtypes = parameters
    except (OSError, AttributeError) as error:
        raise ImportError(f"cannot use xrun's library: {error}") from None
    library.xrun_last_error.restype = c_char_p
    library.xrun_set_interrupt_check.restype = None
    return library


lib = _load()


def checked_int(value: int, what: str, least: int, most: int) -> int:
    """ctypes would silently cut an integer that is too wide."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{what} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        raise ArgumentError(f"{what} is {number}, but must be {least} to {most}")
    return number


def checked_seconds(value: float, what: str) -> float:
    if not isinstance(value, (int, float)) or not value >= 0:
        raise ArgumentError(f"{what} must be a number of seconds, 0 or more, not {value!r}")
    return min(value, 1e9)


def checked_text(value: str, what: str) -> bytes:
    """C would silently end the text at a zero byte."""
    if not isinstance(value, str):
        raise ArgumentError(f"{what} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ArgumentError(f"{what} holds a zero byte")
    return value.encode(errors="surrogateescape")
