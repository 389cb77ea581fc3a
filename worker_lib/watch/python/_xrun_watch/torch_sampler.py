"""A thread that sees what no wrapper can: calls made from C++, and waits in C++ or on a GPU."""

from __future__ import annotations

import _thread
import signal
import time
from collections.abc import Callable
from random import Random
from typing import TypeVar

from .log import NO_GROUP, NOT_WAITING, UNSURE, pack
from .torch_groups import UNDESCRIBED, Group
from .torch_methods import Methods
from .torch_recorder import Pending, Recorder
from .wrapping import is_ours

PERIOD = 0.1  # seconds
LONG_WAIT = 1.0
MOST_SHARE = 0.003  # of the time, since reading the recorder holds the GIL
STOP_TIMEOUT = 2.0

T = TypeVar("T")


class Sampler:
    def __init__(self, methods: Methods) -> None:
        self.methods, self.groups, self.log = methods, methods.groups, methods.log
        self.recorders: dict[str, Recorder | None] = {}  # None once it has failed
        self.random = Random()  # the program's own generator must not move
        self.sampling = _thread.allocate_lock()
        self.stop_signal = _thread.allocate_lock()  # released to stop the thread
        self.running = _thread.allocate_lock()
        self.descriptions_given = 0

        self.pending: Pending | None = None
        self.stretch = 0.0  # the time that it has been pending, as far as it counts in the pace
        self.looked_at = self.moved_at = 0.0
        self.cost_of_look = 0.0
        self.is_current = True  # `pending` is from after the recorders last moved
        self.is_described = True

    def start(self) -> None:
        """Not through `threading`, so that the program does not meet it among its own threads."""
        if not self.running.acquire(blocking=False):
            return
        self.stop_signal.acquire(blocking=False)
        self.looked_at = self.moved_at = time.monotonic()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self.run, ())
        except RuntimeError:  # no more threads, or Python is shutting down
            self.running.release()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        """A thread that is inside PyTorch when Python shuts down would abort the process."""
        if self.stop_signal.locked():
            self.stop_signal.release()
        if self.running.acquire(timeout=STOP_TIMEOUT):
            self.running.release()

    def run(self) -> None:
        self.methods.own_threads = 1
        self.log.delay_abort(True)
        try:
            # The jitter keeps it out of step with the program.
            while not self.stop_signal.acquire(timeout=PERIOD * self.random.uniform(0.5, 1.5)):
                if not self.log.is_recording:
                    break
                with self.sampling:
                    self.sample()
        except Exception as error:
            self.log.give_up(repr(error))
        finally:
            self.set_pending(None)
            self.log.delay_abort(False)
            self.methods.own_threads = 0
            self.running.release()

    def sample_for_last_time(self, is_failing: bool) -> None:
        """From the thread that is about to destroy groups, or to exit."""
        if self.log.is_recording:
            self.count_calls()
            if is_failing:
                self.describe()
        self.set_pending(None)
        self.is_current = False

    def sample(self) -> None:
        wanted = self.log.descriptions_wanted()
        self.count_calls()
        now = time.monotonic()
        # A dear look is repeated less often, which costs the pace some precision.
        is_due = now - self.looked_at >= self.cost_of_look / MOST_SHARE
        if is_due or now - self.looked_at >= LONG_WAIT:
            self.look(now, is_due)
        is_waiting = self.pending is not None or self.log.is_waiting
        is_stuck = is_waiting and now - self.moved_at >= LONG_WAIT
        if wanted != self.descriptions_given or (is_stuck and not self.is_described):
            self.describe()
        self.descriptions_given = wanted
        self.log.end_sample(wanted)

    def count_calls(self) -> None:
        if sum(group.sample() for group in self.groups.open):
            self.log.count_wait(0, UNDESCRIBED.pattern)  # a rank that never waits has a pace too

    def groups_by_recorder(self) -> dict[Recorder, list[Group]]:
        result: dict[Recorder, list[Group]] = {}
        for group in self.groups.open:
            if group.backend_name not in self.recorders:
                self.recorders[group.backend_name] = Recorder(group.backend_name, self.groups.c10d)
            recorder = self.recorders[group.backend_name]
            if recorder is not None and group.process_group() is not None:
                result.setdefault(recorder, []).append(group)
        return result

    def look(self, now: float, is_due: bool) -> None:
        began = time.thread_time()
        recorders = self.groups_by_recorder()
        has_moved = any([self.ask(recorder, Recorder.has_moved) for recorder in recorders])
        if has_moved:
            self.moved_at, self.is_current, self.is_described = now, False, False
        is_waiting = self.log.is_waiting
        if has_moved and (is_waiting or not is_due):
            self.set_pending(None)
        elif not self.is_current:
            found = (self.ask(each, Recorder.oldest_pending, recorders[each]) for each in recorders)
            self.set_pending(next(filter(None, found), None))
            self.is_current = True
        if self.pending is not None and not is_waiting and self.is_in_pace(self.pending):
            self.stretch += now - self.looked_at
            self.log.advance_clock(int((now - self.looked_at) * 1e9))
        self.looked_at = now
        self.cost_of_look += (time.thread_time() - began - self.cost_of_look) / 8

    def is_in_pace(self, pending: Pending) -> bool:
        """Python's wait for its own Gloo call is timed exactly. Until then it may be computing."""
        is_timed = pending.group.is_gloo and pending.sequence in pending.group.described
        return not is_timed or self.methods.has_futures

    def set_pending(self, pending: Pending | None) -> None:
        if pending == self.pending:
            return
        if self.pending is not None and self.stretch > 0:
            self.log.count_wait(int(self.stretch * 1e9), self.pending.call.pattern)
        self.pending, self.stretch = pending, 0.0
        if pending is None:
            self.log.set_pending(NO_GROUP, 0, pack(UNDESCRIBED), NOT_WAITING)
        else:
            self.log.set_pending(pending.group.index, pending.sequence, pack(pending.call), UNSURE)

    def describe(self) -> None:
        for recorder, groups in self.groups_by_recorder().items():
            if any(group.has_undescribed_calls() for group in groups):
                self.ask(recorder, Recorder.describe_recent, groups)
        self.is_described = True

    def ask(self, recorder: Recorder, question: Callable[..., T], *args: object) -> T | None:
        """The numbers do not depend on the recorder, so we can do without one that has changed."""
        try:
            return question(recorder, *args)
        except Exception as error:
            if not is_ours(error):
                raise
            self.recorders[recorder.backend] = None
            return None
