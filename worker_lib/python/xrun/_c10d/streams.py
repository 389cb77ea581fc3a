"""Calls on CUDA tensors. As with NCCL, waiting for one holds up the current stream."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch

from .channel import Channel
from .plan import Plan, Tensor
from .work import FinishedWork, RequestWork

_STAGED = 2


class StreamWork(FinishedWork):
    """Once `queued` is done, `event` has been recorded behind the call."""

    def __init__(
        self, tensors: list[Tensor], device: Any, queued: FinishedWork, event: Any
    ) -> None:
        super().__init__(tensors)
        self._device, self._queued, self._event = device, queued, event

    def abandon(self) -> None:
        self._queued.abandon()

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._queued.wait(timeout)
        torch.cuda.current_stream(self._device).wait_event(self._event)
        return True

    def is_completed(self) -> bool:
        return self._queued.is_completed() and self._event.query()

    def when_ready(self, action: Callable[[], None]) -> None:
        self._queued.when_ready(action)


class SideStream:
    """Where a channel's asynchronous calls and their copies run, beside the program's own work."""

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
        """Gives the event of the call's end, and what queues it. That does so only once."""
        for tensor in (*used, *plan.tensors):
            tensor.record_stream(self.stream)
        event = torch.cuda.Event()
        unfinished = [plan]

        def finish() -> None:
            if unfinished:
                # On another thread, the stream's guard alone would start CUDA on GPU 0.
                with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
                    unfinished.pop().finish()
                event.record(self.stream)

        return event, finish

    def start_collective(self, plan: Plan, used: list[Tensor], results: list[Tensor]) -> StreamWork:
        event, finish = self._take_over(plan, used)
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        request = self.channel.start_collective(plan, finish, self.stream.cuda_stream)
        if not self._is_staged():  # the call is on the stream, and later ones must not get between
            finish()
        queued = RequestWork([], request, self.channel.completer.add_collective)
        return StreamWork(results, self.device, queued, event)

    def start_message(self, plan: Plan, tensor: Tensor) -> StreamWork:
        """libxrun lets it follow the current stream's work, and its request ends with its data."""
        event, finish = self._take_over(plan, [tensor])
        stream = torch.cuda.current_stream(self.device).cuda_stream
        request = self.channel.start(plan, finish, stream)
        queued = RequestWork([], request, self.channel.completer_of(plan.calls[0][0], request))
        return StreamWork([tensor], self.device, queued, event)
