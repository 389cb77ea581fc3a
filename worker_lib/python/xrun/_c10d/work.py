"""PyTorch's Work, for calls that end with their request."""

from __future__ import annotations

import collections
import sys
import time
import weakref
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from torch._C._distributed_c10d import Work
from torch.distributed import distributed_c10d

from .._requests import OpenRequest
from ..errors import Error, StateError
from .errors import DeadlineError, as_backend_errors
from .futures import future_of
from .plan import Tensor


class FinishedWork(Work):  # type: ignore[misc]
    """Of a call that has succeeded. It is also the base of the others."""

    # C++ may hold a Work whose Python half has gone, and would then wait for ever. So that half is
    # kept a while, without its tensors.
    _orphans: collections.deque[FinishedWork] = collections.deque(maxlen=4096)
    source: Any = None  # the c_int that tells whose message came

    def __init__(self, tensors: list[Tensor]) -> None:
        super().__init__()
        self._tensors = tensors
        self._weak_tensors: list[Callable[[], Tensor]] = []

    def __del__(self) -> None:
        self.abandon()
        # DDP's join leaves it to the Work to hold one number.
        if len(self._tensors) != 1 or self._tensors[0].numel() != 1:
            self._tensors, self._weak_tensors = [], list(map(weakref.ref, self._tensors))
        self._orphans.append(self)

    def abandon(self) -> None:
        """Leaves it to the communicator to end the call, unless C++ waits first."""

    def _results(self) -> list[Tensor]:
        return self._tensors or [each() for each in self._weak_tensors]

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def when_ready(self, action: Callable[[], None]) -> None:
        """Runs it where it may call wait() without holding up the program."""
        action()

    def get_future(self) -> Any:
        tensors = self._results()
        gpus = list({tensor.device for tensor in tensors if tensor.is_cuda})
        future, complete = future_of(lambda: self.wait() and tensors, gpus)
        self.when_ready(complete)
        return future

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def result(self) -> list[Tensor]:
        self.wait()
        return self._results()

    def exception(self) -> Error | None:
        try:
            if self.is_completed():
                self.wait()
        except Error as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def _source_rank(self) -> int:
        if self.source is None:
            raise StateError("only a receive has a source rank")
        self.wait()
        return int(self.source.value)

    source_rank = _source_rank


_WITHOUT_RESULTS = FinishedWork([])
_PYTORCHS_FUNCTIONS = vars(distributed_c10d)


def finished(result: Tensor | list[Tensor], depth: int = 2) -> FinishedWork:
    """For a blocking call, whose caller is that many frames up.

    Making a Work takes about as long as a small call, and PyTorch's functions only wait for it.
    """
    try:
        if sys._getframe(depth).f_globals is _PYTORCHS_FUNCTIONS:
            return _WITHOUT_RESULTS
    except ValueError:
        pass  # a thread of C++
    return FinishedWork(result if isinstance(result, list) else [result])


class RequestWork(FinishedWork):
    """`in_background` hands a function to the thread that is to run it."""

    def __init__(
        self,
        tensors: list[Tensor],
        request: OpenRequest,
        in_background: Callable[[Callable[[], None]], None],
    ) -> None:
        super().__init__(tensors)
        self._request = request
        self._in_background = in_background
        self._has_ended = False  # the request says no while any thread is in its wait

    def abandon(self) -> None:
        if self._request.pointer:
            self._request.among.dropped.append(self._request)

    def _end(self) -> None:
        self._request.among.owner.refuse_in_child()
        self._request.end()
        self._has_ended = True

    def _await_within(self, seconds: float) -> None:
        """As with NCCL, the group is lost afterwards, since a call cannot be taken back."""
        deadline, pause = time.monotonic() + seconds, 1e-5
        while not self.is_completed():
            if time.monotonic() > deadline:
                reason = f"a call was not done within the {seconds:g} s given to its wait()"
                self._request.among.owner.abort(reason)
                raise DeadlineError(reason)
            time.sleep(pause)
            pause = min(2 * pause, 2e-3)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout is not None and timeout > timedelta(0):
            self._await_within(timeout.total_seconds())
        self._end()
        with as_backend_errors:
            self._request.wait()
        return True

    def is_completed(self) -> bool:
        if not self._has_ended and self._request.is_done():
            self._end()  # the tensors are to be right once this says yes
        return self._has_ended

    def when_ready(self, action: Callable[[], None]) -> None:
        if self.is_completed():
            action()
        else:
            self._in_background(action)


class JointWork(FinishedWork):
    """Of the calls of one coalescing manager."""

    def __init__(self, parts: list[FinishedWork]) -> None:
        super().__init__([tensor for part in parts for tensor in part._results()])
        self._parts = parts

    def abandon(self) -> None:
        self._parts = []

    def wait(self, timeout: timedelta | None = None) -> bool:
        return all(part.wait(timeout) for part in self._parts)

    def is_completed(self) -> bool:
        return all(part.is_completed() for part in self._parts)

    def when_ready(self, action: Callable[[], None]) -> None:
        for part in self._parts:
            action = partial(part.when_ready, action)
        action()
