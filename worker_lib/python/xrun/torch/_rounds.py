"""A round: the ranks tell each other their new calls, and run those that all have made."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch

from .._handle import check
from .._library import DTYPES, ReduceOp, lib
from .._uneven import gather_bytes
from .._world import Communicator
from ..errors import DeadlineError, MismatchError
from ._calls import Call, Join
from ._matching import JOIN, Decision, Matcher, Report

_WARNING_SECONDS = 60
_DEFAULT_STALL_SECONDS = 30 * 60


class Rounds:
    """Serves one thread at a time.

    A rank enters a round only while it has an unfinished call. No call can run without a rank that
    has none, so the others wait for it in libxrun, which names it if it is late or dead.
    """

    def __init__(self, comm: Communicator, ranks: Sequence[int], stall_seconds: float) -> None:
        self._comm = comm
        self._matcher = Matcher(ranks)
        self._stall_seconds = stall_seconds or _DEFAULT_STALL_SECONDS
        self._announced: dict[str, Call] = {}
        self._stream: Any = None
        # When ranks have made different calls, they all keep entering rounds. They pause between
        # those that bring no news. The sum of the pauses is a clock that they all share.
        self.pause = 0.0
        self._idle_seconds = 0.0

    def run(self, new_calls: list[Call], blocked_on: Callable[[], list[str]]) -> list[Call]:
        """Gives the calls that have ended."""
        news = [(call.name, call.signature) for call in new_calls]
        with self._comm.turn():
            if not self._matcher.unmatched and self._all_have(news):
                self._transfer(new_calls)
                return new_calls
            self._announced.update((call.name, call) for call in new_calls)
            own = pickle.dumps(Report(news, blocked_on()))
            reports = [pickle.loads(report) for report in gather_bytes(self._comm, own)]
            decisions = self._matcher.decide(reports)
            if decisions or any(report.new_calls for report in reports):
                self.pause = self._idle_seconds = 0
                return self._carry_out(decisions, MismatchError)
            return self._carry_out(self._note_idle_round(), DeadlineError)

    def _all_have(self, news: object) -> bool:
        """The usual case costs one small allreduce, however many ranks there are."""
        digest = int.from_bytes(hashlib.blake2b(repr(news).encode(), digest_size=7).digest(), "big")
        both = (ctypes.c_int64 * 2)(digest, -digest)
        how = DTYPES["int64"], ReduceOp.Max.value
        check(lib.xrun_allreduce(self._comm.pointer, both, both, 2, *how, None))
        return bool(both[0] == -both[1])

    def _note_idle_round(self) -> list[Decision]:
        before = self._idle_seconds
        self._idle_seconds += self.pause
        self.pause = min(0.05, 0.0005 + self._idle_seconds / 8)
        names = [name for name in self._matcher.unmatched if name != JOIN]
        if self._idle_seconds >= self._stall_seconds:
            self._idle_seconds = 0
            error = (
                f"no call has matched for {self._stall_seconds:g} s: {self._matcher.gaps(names)}"
            )
            return self._matcher.give_up(names, error)
        if before < _WARNING_SECONDS <= self._idle_seconds and self._comm.rank == 0:
            gaps = self._matcher.gaps(names)
            print(f"xrun: no call has matched for {_WARNING_SECONDS} s: {gaps}", file=sys.stderr)
        return []

    def _carry_out(self, decisions: list[Decision], failure: type[Exception]) -> list[Call]:
        join = cast(Join, self._announced.get(JOIN))
        ended, to_run = [], []
        for name, signature, error, is_disputed in decisions:
            call = self._announced.pop(name, None)
            if call is not None:
                call.error = failure(error) if error else None
                call.is_disputed = is_disputed
                ended.append(call)
            if not error:
                to_run.append(call or note_inputs(join.stand_in(signature)))
        self._transfer(to_run)
        return ended

    def _transfer(self, calls: list[Call]) -> None:
        self._transfer_as_group([call for call in calls if not call.signature.on_gpu], 0)
        on_gpu = [call for call in calls if call.signature.on_gpu]
        if not on_gpu:
            return
        # A stream of its own lets the transfer overlap with the backward pass.
        if self._stream is None:
            self._stream = torch.cuda.Stream(on_gpu[0].device, priority=-1)
        with torch.cuda.stream(self._stream):
            for call in on_gpu:
                self._stream.wait_event(call.inputs_ready)
            self._transfer_as_group(on_gpu, self._stream.cuda_stream)
        check(lib.xrun_wait(self._comm.pointer, self._stream.cuda_stream))

    def _transfer_as_group(self, calls: list[Call], stream: int) -> None:
        for call in calls:
            call.prepare(self._comm)
        is_group = sum(len(call.signature.tensors) for call in calls) > 1
        with self._comm.opening_group() if is_group else contextlib.nullcontext():
            for call in calls:
                call.transfer(self._comm, stream)
        if is_group:
            check(lib.xrun_group_end(self._comm.pointer))


def note_inputs(call: Call) -> Call:
    """Marks the point in this thread's stream after which the call's inputs are ready."""
    if call.signature.on_gpu:
        call.inputs_ready = torch.cuda.current_stream(call.device).record_event()
    return call


def take_outputs(call: Call) -> None:
    """Some were allocated on the rounds' stream, and must not be reused while this one reads."""
    if call.signature.on_gpu and call.signature.kind not in ("allreduce", "broadcast"):
        for output in call.outputs:
            output.record_stream(torch.cuda.current_stream(call.device))
