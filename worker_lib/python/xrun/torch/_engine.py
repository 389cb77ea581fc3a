"""Runs a process set's rounds: on a thread that waits for a call, or else in the background."""

from __future__ import annotations

import copy
import os
import re
import threading
from collections.abc import Sequence

from .._world import Communicator
from ..errors import AbortedError, ArgumentError, Error, StateError
from ._calls import Call
from ._matching import JOIN, UNNAMED
from ._rounds import Rounds, note_inputs, take_outputs
from ._tensors import Tensor

_THREAD_NAME = "xrun.torch"
# Threads that make no calls, by name or class: this module's, a DataLoader's and tqdm's.
_BYSTANDERS = (_THREAD_NAME, "QueueFeederThread", "_pin_memory_loop", "TMonitor")


class Engine:
    def __init__(self, comm: Communicator, ranks: Sequence[int], stall_seconds: float) -> None:
        self.comm = comm
        self.unclaimed: dict[Call, None] = {}  # those with a handle, until the program waits
        self._rounds = Rounds(comm, ranks, stall_seconds)
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._progress = threading.Condition(self._lock)  # for threads that wait for a call
        self._work = threading.Condition(self._lock)  # for the background thread
        self._thread: threading.Thread | None = None
        self._unfinished: dict[str, Call] = {}
        self._new: list[Call] = []
        self._awaited: dict[int | None, Call] = {}  # by thread
        self._unnamed = 0
        self._is_in_round = False
        self._failure: Error | None = None

    def start(self, calls: Sequence[Call], in_background: bool = True) -> None:
        if os.getpid() != self._process:
            raise StateError("a forked child cannot use its parent's communicator")
        for call in calls:
            note_inputs(call)
        with self._lock:
            if self._failure:
                self.unclaimed.clear()
                raise copy.copy(self._failure)
            for call in calls:
                if call.name in self._unfinished:
                    raise ArgumentError(f"{call.name} is still in progress; use another name")
            for call in calls:
                if not call.name:
                    self._unnamed += 1
                    call.name = f"{UNNAMED} {self._unnamed}"
                self._unfinished[call.name] = call
            self._new += calls
            self._progress.notify_all()
            if in_background or self._is_in_round:
                self._wake_background()

    def wait(self, call: Call) -> list[Tensor]:
        if not call.is_done:
            self._await(call)
        self.unclaimed.pop(call, None)
        if call.error:
            if self._failure:  # the others can only fail for the same reason
                self.unclaimed.clear()
            raise call.error
        take_outputs(call)
        return call.result()

    def run(self, call: Call) -> list[Tensor]:
        self.start([call], in_background=False)
        return self.wait(call)

    def complete_calls(self) -> None:
        """Other ranks may need them. But they may never reach a step that this one has left."""
        if os.getpid() != self._process:
            return
        for call in list(self._unfinished.values()):
            if not call.is_for_step:
                self._await(call)

    def abort_unfinished(self, reason: str) -> None:
        """It fails the other process sets too."""
        if self._unfinished:
            self.comm.abort(reason)

    def close(self) -> None:
        """Raises the error of a call that nobody has waited for."""
        if os.getpid() != self._process:
            return
        for call in list(self._unfinished.values()):
            self._await(call)
        with self._lock:
            self._failure = StateError("the process set has been removed, or shutdown was called")
            self._work.notify()
        if self._thread:
            self._thread.join()
        self.comm.close()
        for call in self.unclaimed:
            if call.error:
                raise call.error

    def _await(self, call: Call) -> None:
        with self._lock:
            self._awaited[threading.get_ident()] = call
            try:
                while not call.is_done:
                    if self._is_in_round:
                        self._progress.wait()
                    else:
                        self._run_round(self._progress)
            finally:
                del self._awaited[threading.get_ident()]
                self._wake_background()

    def _wake_background(self) -> None:
        if not self._unfinished:
            return
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
            self._thread.start()
        self._work.notify()

    def _serve(self) -> None:
        with self._lock:
            while not self._failure:
                if self._unfinished and not self._is_in_round and not self._awaited:
                    self._run_round(self._work)
                else:
                    self._work.wait()

    def _run_round(self, news: threading.Condition) -> None:
        """It is called with the lock, which it lets go meanwhile."""
        self._is_in_round = True
        try:
            if self._rounds.pause and not self._new:
                news.wait(self._rounds.pause)
            new_calls, self._new = self._new, []
            awaited = {thread: call for thread, call in self._awaited.items() if not call.is_done}
            self._lock.release()
            try:
                ended = self._rounds.run(new_calls, lambda: self._blocked_on(awaited))
            finally:
                self._lock.acquire()
            for call in ended:
                self._unfinished.pop(call.name).is_done = True
                if call.name == JOIN:  # the ranks have made different numbers of calls
                    self._unnamed = 0
        except BaseException as error:
            self._fail(error)
            if not isinstance(error, Exception):
                raise
        finally:
            self._is_in_round = False
            self._progress.notify_all()

    def _fail(self, error: BaseException) -> None:
        """A round that broke off leaves the ranks out of step for good."""
        if isinstance(error, Error) and not isinstance(error, ValueError):
            self._failure = error
        else:  # libxrun does not know of it yet
            self._failure = AbortedError(f"an earlier call failed with {error!r}")
            self.comm.abort(f"{error!r:.300}")
        for call in self._unfinished.values():
            call.error, call.is_done = error, True
            if isinstance(error, Error):  # libxrun's words are of its own calls
                cause = re.sub(r"^xrun_\w+: ", "", str(error))
                call.error = type(error)(f"{call.describe()} failed: {cause}")
        self._unfinished, self._new = {}, []

    def _blocked_on(self, awaited: dict[int | None, Call]) -> list[str]:
        """The calls that the threads wait for, unless one of them is free to make another."""
        for thread in threading.enumerate():
            label = f"{thread.name} {type(thread).__name__}"
            if thread.ident not in awaited and not any(name in label for name in _BYSTANDERS):
                return []
        if self._new:  # from a thread that has ended since the round began
            return []
        return [call.name for call in awaited.values()]
