"""Objects of libxrun, kept safe from threads, forks and the end of the program."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from types import TracebackType

from . import _signals, errors
from ._library import lib

_EXCEPTIONS: dict[int, type[errors.Error]] = {
    1: errors.ArgumentError,
    3: errors.MismatchError,
    4: errors.PeerLeftError,
    5: errors.DeadlineError,
    6: errors.AbortedError,
    7: errors.AbortedError,
}


def check(status: int) -> None:
    if status != 0:
        message = lib.xrun_last_error().decode(errors="replace")
        _signals.raise_if_interrupted()
        raise _EXCEPTIONS.get(status, errors.SystemFailureError)(message)


class Handle:
    """A pointer that serves one call at a time."""

    def __init__(
        self, name: str, free: Callable[..., int], abort: Callable[..., int] | None = None
    ) -> None:
        self.pointer = ctypes.c_void_p()
        self._name = name
        self._free = free
        self._abort = abort
        self._inherited = False
        self._turn = threading.Lock()
        self._lifetime = threading.RLock()  # keeps abort and close apart

    def open(self, function: Callable[..., int], *arguments: object) -> None:
        _watch_for_uncaught_exceptions()
        check(function(*arguments, ctypes.byref(self.pointer)))
        if self.pointer:
            _open_handles.append(self)

    def refuse_in_child(self) -> None:
        if self._inherited:
            raise errors.StateError(f"a forked child cannot use its parent's {self._name}")

    def turn(self) -> threading.Lock:
        """The lock to hold while using the pointer."""
        if self._inherited or not self.pointer:
            self.refuse_in_child()
            raise errors.StateError(f"the {self._name} is closed")
        # Queuing would let threads' calls come in another order on each rank.
        if self._turn.locked():
            raise errors.StateError(
                f"the {self._name} serves one call at a time, and another is in progress"
            )
        return self._turn

    def abort(self, reason: str) -> None:
        if self._abort is None or self._inherited:
            return
        with self._lifetime:
            if self.pointer:
                text = reason.replace("\0", " ").encode(errors="replace")
                check(self._abort(self.pointer, text))

    def close(self) -> None:
        if self._inherited or not self.pointer:
            return
        with self.turn():
            with self._lifetime:
                pointer, self.pointer = self.pointer, ctypes.c_void_p()
            if pointer:
                _open_handles.remove(self)
                check(self._free(pointer))


_open_handles: list[Handle] = []


def abort_all(reason: str) -> None:
    for handle in _open_handles[:]:
        handle.abort(reason)


def _disown_all() -> None:
    while _open_handles:
        _open_handles.pop()._inherited = True


def _leave_after(error: BaseException) -> None:
    """Python next joins the other threads, which may never end, so the peers are told now."""
    with contextlib.suppress(errors.Error):
        # An abort over an error that another rank caused would shift the blame to this one.
        if not isinstance(error, errors.Error) or isinstance(error, ValueError):
            abort_all(f"uncaught {error!r:.300}")
    for handle in _open_handles[::-1]:
        with contextlib.suppress(errors.Error):
            handle.close()


_watching = False


def _watch_for_uncaught_exceptions() -> None:
    global _watching
    if _watching:
        return
    _watching = True
    earlier_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            earlier_hook(kind, error, trace)
        finally:
            if not hasattr(sys, "ps1") and not sys.flags.inspect:  # a prompt lives on
                _leave_after(error)

    sys.excepthook = hook


def fail_at_exit(error: BaseException) -> None:
    """Python ignores an exit handler's exception, so the C library is told to exit with 1."""
    print(f"{type(error).__name__} at exit: {error}", file=sys.stderr)
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)


def _close_all() -> None:
    for handle in _open_handles[::-1]:
        try:
            handle.close()
        except errors.StateError:
            pass  # a daemon thread is still in a call
        except BaseException as error:
            # A request or queued GPU work has failed, or Ctrl-C has ended the wait for it.
            fail_at_exit(error)
    _signals.stop()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
