"""The C library and libxrun_preload.so, which is preloaded."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_size_t, c_ulong, c_void_p

# Unlike CDLL, PyDLL keeps the GIL.
C = ctypes.PyDLL(None)
C.xrun_take_variables.restype = C.malloc.restype = c_void_p
C.malloc.argtypes = [c_size_t]
C.xrun_note_variable.argtypes = [c_char_p]
C.xrun_watch_variables.argtypes = [c_void_p, ctypes.c_int]
C.xrun_show_in_proc.argtypes = [c_void_p, c_size_t] * 2
C.prctl.argtypes = [ctypes.c_int] + [c_ulong] * 4

PARENT_DEATH_SIGNAL = 1
CHILD_SUBREAPER = 36
PTRACER = 0x59616D61


def prctl(option: int, value: int) -> None:
    C.prctl(option, value, 0, 0, 0)


def lasting_block(texts: list[bytes]) -> tuple[int, int]:
    """The address and size of the texts as C strings, in memory that is never freed."""
    block = b"".join(text + b"\0" for text in texts)
    address = C.malloc(len(block))
    ctypes.memmove(address, block, len(block))
    return address, len(block)


def show_in_proc(variables: dict[bytes, bytes], arguments: list[bytes] | None = None) -> None:
    entries = [name + b"=" + value for name, value in variables.items()]
    command = lasting_block(arguments) if arguments else (None, 0)
    C.xrun_show_in_proc(*command, *lasting_block(entries))


def take_variables() -> list[bytes]:
    size = c_size_t()
    address = C.xrun_take_variables(ctypes.byref(size))
    return ctypes.string_at(address, size.value).split(b"\0")[:-1]
