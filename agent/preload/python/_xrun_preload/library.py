"""The C library and libxrun_preload.so, which is preloaded."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import
import ctypes
import os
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


def action_of(signal: int) -> ctypes.Array[c_void_p]:
    """Its `struct sigaction`, which starts with the handler."""
    action = (c_void_p * 32)()
    C.sigaction(signal, None, action)
    return action


class SignalShield:
    """Keeps the signals that are meant for ranks from ending the server.

    They are blocked, except during imports, whose children would inherit that. They then have a
    handler that does nothing. It is set in C, so that no import finds it with signal.getsignal.
    """

    # A scheduler may send these to every process of the job.
    SIGNALS = tuple(getattr(_signal, f"SIG{n}") for n in ("HUP", "INT", "TERM", "USR1", "USR2"))
    IDLE = ctypes.cast(C.getpid, c_void_p)

    def __init__(self) -> None:
        self.replaced: dict[int, ctypes.Array[c_void_p]] = {}
        self.block()
        os.register_at_fork(
            before=lambda: self.block() if self.replaced else None,
            after_in_parent=lambda: self.unblock() if self.replaced else None,
            after_in_child=lambda: self.remove() if self.replaced else None,
        )

    def block(self) -> None:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, self.SIGNALS)

    def unblock(self) -> None:
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, self.SIGNALS)

    def begin_importing(self) -> None:
        self.replaced = {signal: action_of(signal) for signal in self.SIGNALS}
        for signal, action in self.replaced.items():
            if action[0] != _signal.SIG_IGN:
                C.signal(signal, self.IDLE)
        self.unblock()

    def end_importing(self) -> None:
        self.block()
        while self.replaced:
            signal, action = self.replaced.popitem()
            if action_of(signal)[0] == self.IDLE.value:  # or else an import has set its own
                C.sigaction(signal, action, None)

    def remove(self) -> None:
        self.end_importing()
        self.unblock()
