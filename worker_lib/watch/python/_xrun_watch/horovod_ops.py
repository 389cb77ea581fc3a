"""Counts the operations that a rank submits to Horovod, so that one that skips some is behind.

Horovod matches them by name, in any order, and reports mismatches itself. So the log is incomplete
from the start, and demands no agreement.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from .failure import Failures
from .log import ALL, NO_GROUP, UNKNOWN_PEERS, UNSURE, Call, Log, open_log, pack
from .torch_calls import count_and_type, tensors_in
from .wrapping import After, Arguments, Before, Keywords, wrap_function

# Every public function goes through one of these. None runs until all members have submitted it.
SUBMITTERS = {
    "_allreduce_async": "allreduce",
    "_grouped_allreduce_async": "allreduce",
    "_allgather_async": "allgather",
    "_grouped_allgather_async": "allgather",
    "_broadcast_async": "broadcast",
    "_alltoall_async": "alltoall",
    "_reducescatter_async": "reduce_scatter",
    "_grouped_reducescatter_async": "reduce_scatter",
}
JOIN = Call("join", UNKNOWN_PEERS)


class ProcessSet:
    def __init__(self, index: int) -> None:
        self.index = index
        self.issued = 0


class Watcher:
    def __init__(self, ops: Any) -> None:
        self.ops = ops
        self.log: Log | None = None
        self.failures: Failures | None = None
        self.is_started = False
        self.joins = 0
        self.sets: dict[object, ProcessSet] = {}
        self.handles: dict[int, tuple[int, int, Call]] = {}

    def give_up(self, reason: object) -> None:
        if self.log is not None:
            self.log.give_up(reason)

    def live_log(self) -> Log | None:
        return self.log if self.is_started and self.log and self.log.is_recording else None

    def start(self, _: Any, error: BaseException | None) -> None:
        if error is not None or self.is_started:
            return
        place = str(self.ops.rank()), str(self.ops.size())
        if place != (os.environ.get("XRUN_RANK"), os.environ.get("XRUN_SIZE")):
            return
        self.log = self.log or open_log("Horovod", "watching Horovod's calls from PyTorch")
        if self.log is None:
            return
        self.log.set_incomplete()
        self.log.count_world()
        self.failures = Failures(self.log)
        self.failures.forget()
        self.is_started, self.joins = True, 0
        self.set_of(self.log, self.ops.global_process_set)

    def set_of(self, log: Log, process_set: Any) -> ProcessSet:
        number = process_set.process_set_id
        # The number of a set that has been removed is used again.
        key = (number, *process_set.ranks) if number else number
        if key not in self.sets:
            name = f"process set {number}" if number else "the global process set"
            index = log.open_group((key, self.joins), log.worlds - 1, process_set.size(), name)
            self.sets[key] = ProcessSet(index)
        return self.sets[key]

    def close_sets(self, log: Log) -> None:
        for each in self.sets.values():
            log.close_group(each.index)
        self.sets, self.handles = {}, {}

    def record(self, log: Log, process_set: Any, call: Call) -> tuple[int, int, Call]:
        numbered = self.set_of(log, process_set)
        numbered.issued += 1
        log.record(numbered.index, numbered.issued, pack(call))
        return numbered.index, numbered.issued, call

    def submit(self, operation: str, place: int, args: Arguments, kwargs: Keywords) -> After | None:
        log = self.live_log()
        if log is None:
            return None

        def after(handle: int, error: BaseException | None) -> None:
            process_set = args[place] if place < len(args) else kwargs["process_set"]
            if error is None:
                call = Call(operation, ALL, *count_and_type(tensors_in(args[0])))
                self.handles[handle] = self.record(log, process_set, call)

        return after

    def wait(self, log: Log, group: int, sequence: int, call: Call) -> After:
        began = log.begin_wait(group, sequence, call, UNSURE)
        return lambda _, error: log.end_wait(began, error, in_pace=call is not JOIN)

    def synchronize(self, args: Arguments, kwargs: Keywords) -> After | None:
        log = self.live_log()
        submitted = self.handles.pop(args[0] if args else kwargs.get("handle", -1), None)
        return self.wait(log, *submitted) if log and submitted else None

    def barrier(self, args: Arguments, kwargs: Keywords) -> After | None:
        log = self.live_log()
        process_set = args[0] if args else kwargs.get("process_set", self.ops.global_process_set)
        if log is None or not process_set.included():
            return None
        return self.wait(log, *self.record(log, process_set, Call("barrier", ALL)))

    def join(self, args: Arguments, kwargs: Keywords) -> After | None:
        """The ranks have made different numbers of calls, so all count afresh afterwards."""
        log = self.live_log()
        if log is None:
            return None
        end_wait = self.wait(log, NO_GROUP, 0, JOIN)

        def after(result: Any, error: BaseException | None) -> None:
            end_wait(result, error)
            self.close_sets(log)
            self.joins += 1
            self.set_of(log, self.ops.global_process_set)

        return after

    def shutdown(self, args: Arguments, kwargs: Keywords) -> None:
        if (log := self.live_log()) and self.failures:
            self.failures.note()
            self.close_sets(log)
        self.is_started = False

    def leave(self) -> None:
        if self.failures:
            self.failures.note()


def install(ops: Any) -> Callable[[], None]:
    """Gives what is to be called at exit."""
    watcher = Watcher(ops)
    functions: dict[str, Before] = {
        "init": lambda *_: watcher.start,
        "synchronize": watcher.synchronize,
        "barrier": watcher.barrier,
        "join": watcher.join,
        "shutdown": watcher.shutdown,
    }
    for name, operation in SUBMITTERS.items():
        if hasattr(ops, name):
            place = list(inspect.signature(getattr(ops, name)).parameters).index("process_set")
            functions[name] = partial(watcher.submit, operation, place)
    for name, before in functions.items():
        wrap_function(ops, name, before, watcher.give_up)
    return watcher.leave
