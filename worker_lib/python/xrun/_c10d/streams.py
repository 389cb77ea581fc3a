"""Calls on CUDA tensors. As with NCCL, waiting for one holds up the current stream."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch

from .channel import Channel
from .plan import Plan, Tensor
from .work import FinishedWork, RequestWork, give_up

_STAGED = 2


class StreamWork(FinishedWork):
    """Once `queued` is done, the call is on its stream, and `event` is behind it."""

    def __init__(self, tensors: list[Tensor], device: Any, queued: FinishedWork, event: Any):
        super().__init__(tensors)
        self._device, self._queued, self._event = device, queued, event

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._queued.wait(timeout)
        torch.cuda.current_stream(self._device).wait_event(self._event)
        return True

    def is_completed(self) -> bool:
        return self._queued.is_completed() and self._event.query()

    def when_ready(self, action: Callable[[], None]) -> None:
        self._queued.when_ready(action)


class ThreadWork(FinishedWork):
    """Of a function that the channel's thread runs."""

    def __init__(self, channel: Channel, function: Callable[[], None]) -> None:
        super().__init__([])
        self._channel = channel
        self._outcome: concurrent.futures.Future[None] = concurrent.futures.Future()

        def task() -> None:
            try:
                function()
            except Exception as error:
                self._outcome.set_exception(error)
            else:
                self._outcome.set_result(None)

        channel.completer.add_in_order(task)

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = max(timeout.total_seconds(), 0) if timeout else 0
        if seconds and not concurrent.futures.wait([self._outcome], seconds).done:
            raise give_up(self._channel, seconds)
        self._outcome.result()
        return True

    def is_completed(self) -> bool:
        return self._outcome.done()

    def when_ready(self, action: Callable[[], None]) -> None:
        self._outcome.add_done_callback(lambda _: action())


class SideStream:
    """Where one channel's asynchronous calls run, beside the program's own work."""

    def __init__(self, channel: Channel, device: Any) -> None:
        self.channel, self.device = channel, device
        # From the pool that programs seldom draw on, since PyTorch hands out each stream often.
        self.stream = torch.cuda.Stream(device, priority=-1)
        self._route: int | None = None

    def _is_staged(self) -> bool:
        if self._route is None:
            self._route = self.channel.route()
        return self._route == _STAGED

    def _take_over(self, plan: Plan, used: list[Tensor]) -> tuple[Any, Callable[[], None]]:
        """Gives the event of the call's end, and what is to follow the call."""
        for tensor in (*used, *plan.tensors):
            tensor.record_stream(self.stream)
        event = torch.cuda.Event()

        def finish() -> None:
            with torch.cuda.stream(self.stream):
                plan.finish()
            event.record(self.stream)

        return event, finish

    def start_collective(self, plan: Plan, used: list[Tensor], results: list[Tensor]) -> StreamWork:
        event, finish = self._take_over(plan, used)
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        if self._is_staged():  # its calls hold up their thread
            request = self.channel.start(plan, finish, self.stream.cuda_stream)
            queued: FinishedWork = RequestWork([], request, self.channel.completer.add_collective)
        else:
            self.channel.run(plan, self.stream.cuda_stream)
            finish()
            queued = FinishedWork([])
        return StreamWork(results, self.device, queued, event)

    def start_message(self, plan: Plan, tensor: Tensor) -> StreamWork:
        """A thread queues it, since that may wait for the peer, and since its event must come
        before the next message, which the peer may send only in answer to this one."""
        event, finish = self._take_over(plan, [tensor])
        ready = torch.cuda.current_stream(self.device).record_event()

        def put_on_stream() -> None:
            self.stream.wait_event(ready)
            self.channel.run(plan, self.stream.cuda_stream)
            finish()

        return StreamWork([tensor], self.device, ThreadWork(self.channel, put_on_stream), event)
