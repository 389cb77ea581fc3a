"""init, shutdown and the process sets, each of which has an engine on its members."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import sys
import threading
import warnings
from collections.abc import Iterable
from typing import Any, cast

from .._handle import fail_at_exit
from .._library import LARGEST_INT, checked_int
from .._world import Communicator, World
from ..errors import ArgumentError, StateError
from ._calls import Call
from ._engine import Engine
from ._left_out import left_out
from ._matching import Signature


class ProcessSet:
    """Some of the ranks. Give it to init or add_process_set on every rank."""

    mpi_comm = None

    def __init__(self, ranks_or_comm: Iterable[int]) -> None:
        if not isinstance(ranks_or_comm, Iterable):
            raise left_out(f"a process set made from {ranks_or_comm!r}", "give a list of ranks")
        self.ranks = sorted(checked_int(rank, "a rank", 0, LARGEST_INT) for rank in ranks_or_comm)
        self.process_set_id: int | None = None

    def size(self) -> int | None:
        """None until the set is registered."""
        return None if self.process_set_id is None else len(self.ranks)

    def rank(self) -> int | None:
        """This rank's number within the set. None until the set is registered."""
        return None if self.process_set_id is None else engine_of(self).comm.rank

    def included(self) -> bool:
        return current().rank in self.ranks

    def __repr__(self) -> str:
        return f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks})"


global_process_set = ProcessSet([])
_registered: dict[int, ProcessSet] = {}
_engines: dict[int | None, Engine] = {}
_starting = threading.RLock()
# The sets come from a communicator of their own, since the world may be busy in the background.
_parent: Communicator


def current() -> World:
    if not _engines:
        raise StateError("xrun.torch is not initialized; call hvd.init() first")
    return cast(World, _engines[0].comm)


def engine_of(process_set: ProcessSet) -> Engine:
    if not isinstance(process_set, ProcessSet):
        raise ArgumentError(f"process_set must be a ProcessSet, not {process_set!r}")
    if engine := _engines.get(process_set.process_set_id):
        return engine
    rank = current().rank
    if process_set.process_set_id is None:
        raise ArgumentError(f"{process_set} is not registered; give it to add_process_set")
    raise ArgumentError(f"rank {rank} is not in {process_set}")


def setting(variable: str) -> float:
    """A number from the environment, or 0."""
    text = os.environ.get(variable) or "0"
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < float("inf"):
            return float(text)
    raise ArgumentError(f"{variable} is {text!r}, but must be a number, 0 or more")


def _stall_seconds() -> float:
    return setting("HOROVOD_STALL_SHUTDOWN_TIME_SECONDS")


def init(comm: Any = None, process_sets: Iterable[ProcessSet] | str | None = None) -> None:
    """Waits for all ranks. A second call does nothing. Sets can always be added later."""
    global _parent
    if comm is not None and not (isinstance(comm, (list, tuple)) and not comm):
        raise left_out("init's comm", "use a process set")
    if isinstance(process_sets, str):
        if process_sets.lower() != "dynamic":
            raise ArgumentError(f"process_sets is {process_sets!r}, not a list or 'dynamic'")
        process_sets = None
    with _starting:
        if _engines:
            return
        for variable in ("HOROVOD_TIMELINE", "HOROVOD_AUTOTUNE"):
            if os.environ.get(variable, "0") not in ("", "0"):
                warnings.warn(f"xrun.torch ignores {variable}", stacklevel=2)
        world = World(_stall_seconds())
        global_process_set.ranks = list(range(world.size))
        _parent = world.subset(global_process_set.ranks)
        _register(global_process_set, 0, world)
        for process_set in process_sets or ():
            add_process_set(process_set)


def shutdown() -> None:
    """Completes unfinished calls, and leaves. init may be called again."""
    with _starting, contextlib.ExitStack() as each_in_turn:
        if _engines:
            each_in_turn.callback(_parent.close)
        for process_set in list(_registered.values()):
            each_in_turn.callback(_unregister, process_set)
        for engine in _engines.values():
            engine.complete_calls()
        for engine in _engines.values():
            engine.abort_unfinished("it left between backward() and step()")


def is_initialized() -> bool:
    """Whether init has been called, and shutdown has not since."""
    return bool(_engines)


def _register(process_set: ProcessSet, number: int, comm: Communicator | None) -> None:
    process_set.process_set_id = number
    _registered[number] = process_set
    if comm is not None:
        _engines[number] = Engine(comm, process_set.ranks, _stall_seconds())


def _unregister(process_set: ProcessSet) -> None:
    number, process_set.process_set_id = process_set.process_set_id, None
    del _registered[number or 0]
    if engine := _engines.pop(number, None):
        engine.close()


def _agree_on(change: str, process_set: ProcessSet) -> None:
    call = Call(Signature(change, options=f"ranks {process_set.ranks}"))
    call.name = "a change of process sets"
    engine_of(global_process_set).run(call)


def add_process_set(process_set: ProcessSet | Iterable[int]) -> ProcessSet:
    """Every rank calls it, member or not."""
    if not isinstance(process_set, ProcessSet):
        process_set = ProcessSet(process_set)
    ranks, size = process_set.ranks, current().size
    if not ranks or ranks[-1] >= size or len(set(ranks)) < len(ranks):
        raise ArgumentError(f"a process set needs different ranks below {size}, not {ranks}")
    if any(other.ranks == ranks for other in _registered.values()):
        raise ArgumentError(f"there is already a process set of ranks {ranks}")
    _agree_on("add_process_set", process_set)
    number = next(number for number in itertools.count() if number not in _registered)
    _register(process_set, number, _parent.subset(ranks) if process_set.included() else None)
    return process_set


def remove_process_set(process_set: ProcessSet) -> bool:
    """Every rank calls it. False for the global set, and for one that is not registered."""
    if not process_set.process_set_id:
        return False
    _agree_on("remove_process_set", process_set)
    _unregister(process_set)
    return True


@atexit.register
def _leave() -> None:
    has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    try:
        if has_crashed:
            for engine in _engines.values():
                engine.abort_unfinished("it ended with calls unfinished")
        shutdown()
    except BaseException as error:  # Ctrl-C may end the wait
        if not has_crashed:
            fail_at_exit(error)
