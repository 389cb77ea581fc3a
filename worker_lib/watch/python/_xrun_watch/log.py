"""The log of rendezvous/protocol/watch_log.h, written through bindings.c."""

from __future__ import annotations

import ctypes
import os
from _thread import get_ident
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache, lru_cache, partial
from hashlib import blake2b
from threading import main_thread
from typing import Any, NamedTuple

UNKNOWN = -1
NOBODY, ANYBODY = -1, -2
NO_GROUP = -1
RECENT_CALLS = 8  # how many are described from the flight recorder; the log has room for more
UNKNOWN_PEERS, JOIN, ALL, SOME, SEND, RECEIVE = range(6)  # WatchPattern
NOT_WAITING, BLOCKED, UNSURE, FAILED = range(4)  # WatchWaitState
NO_FAILURE, OWN_FAILURE, COMMUNICATION_FAILURE = range(3)  # WatchFailure


class Call(NamedTuple):
    """A WatchCall without its number. By default it demands no agreement."""

    operation: str = ""
    pattern: int = SOME
    elements: int = UNKNOWN
    type: str = ""
    bytes: int = UNKNOWN
    root: int = NOBODY
    reduction: str = ""
    type_must_agree: bool = False
    operation_must_agree: bool = False


@cache
def load_library() -> ctypes.PyDLL:
    """Unlike CDLL, PyDLL keeps the GIL."""
    return ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "../../libxrun_watch.so"))


@cache
def c_function(name: str, result: Any, *arguments: Any) -> Any:
    function = load_library()[name]
    function.restype, function.argtypes = result, arguments
    return function


@lru_cache(maxsize=1024)
def pack(call: Call) -> bytes:
    packed = ctypes.create_string_buffer(c_function("xrun_python_call_size", c_size_t)())
    fields = c_char_p, c_int, c_int64, c_char_p, c_int64, c_int, c_char_p, c_int, c_int
    values = (each.encode() if isinstance(each, str) else each for each in call)
    c_function("xrun_python_pack", None, c_void_p, *fields)(packed, *values)
    return packed.raw


def open_log(library: str, note: str) -> Log | None:
    address = c_function("xrun_watch_open", c_void_p, c_char_p, c_char_p)(
        library.encode(), note.encode()
    )
    return Log(library, address) if address else None


class Log:
    def __init__(self, library: str, address: int) -> None:
        def bind(name: str, *arguments: Any, result: Any = None) -> Any:
            return partial(c_function(f"xrun_{name}", result, c_void_p, *arguments), address)

        call = c_int, c_uint64, c_char_p  # the group, the sequence and the packed call
        self._open_group = bind(
            "watch_open_group", c_uint64, c_uint32, c_uint32, c_char_p, result=c_int
        )
        self.close_group = bind("watch_close_group", c_int)
        self.free_group = bind("python_free_group", c_int)
        self.record = bind("python_record", *call)
        self.retract = bind("python_retract", c_int, c_uint64)
        self._begin_wait = bind("python_begin_wait", *call, c_int, result=c_int64)
        self._end_wait = bind("python_end_wait", c_int, c_int64)
        self.set_pending = bind("python_set_pending", *call, c_int)
        self.count_wait = bind("python_count_wait", c_int64, c_int)
        self.advance_clock = bind("python_advance_clock", c_int64)
        self.count_message = bind("python_count_message", c_int, c_int)
        self.descriptions_wanted = bind("python_descriptions_wanted", result=c_uint32)
        self.end_sample = bind("python_end_sample", c_uint32)
        self.delay_abort = bind("python_delay_abort", c_int)
        self.set_failure = bind("python_set_failure", c_int, c_char_p)
        self.set_incomplete = bind("python_set_incomplete")
        self._set_note = bind("python_set_note", c_char_p)
        self._set_worlds = bind("python_set_worlds", c_uint32)

        self.library = library
        self.worlds = 0
        self.is_recording = True
        self.is_waiting = False
        self.main_thread = main_thread().ident
        self._process = os.getpid()
        os.register_at_fork(after_in_child=partial(setattr, self, "is_recording", False))

    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def open_group(self, key: object, world: int, size: int, name: str) -> int:
        """The key's text must be the same on all members, and on no other group of that world."""
        digest = blake2b(repr((world, key)).encode(), digest_size=8).digest()
        index: int = self._open_group(int.from_bytes(digest, "big"), world, size, name.encode())
        return index

    def set_note(self, note: str) -> None:
        self._set_note(note.encode(errors="replace"))

    def count_world(self) -> None:
        self.worlds += 1
        self._set_worlds(self.worlds)

    def begin_wait(self, group: int, sequence: int, call: Call, state: int) -> int | None:
        """Gives what end_wait needs. Only the main thread's waits are written."""
        if self.is_waiting or get_ident() != self.main_thread:
            return None
        began: int = self._begin_wait(group, sequence, pack(call), state)
        self.is_waiting = True
        return began

    def end_wait(self, began: int | None, error: BaseException | None, in_pace: bool) -> None:
        if began is not None:
            state = FAILED if isinstance(error, Exception) else NOT_WAITING
            self._end_wait(state, began if in_pace and error is None else 0)
            self.is_waiting = False

    def give_up(self, reason: object) -> None:
        """For good, since the numbers cannot be trusted any more."""
        if not self.is_recording:
            return
        self.is_recording = False
        self.set_incomplete()
        self._end_wait(NOT_WAITING, 0)
        self.set_note(f"no longer watching {self.library}: {reason}")
