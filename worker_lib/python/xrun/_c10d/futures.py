"""Futures for calls in the background, and the threads that complete them."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch


def future_of(outcome: Callable[[], object], gpus: list[Any]) -> tuple[Any, Callable[[], None]]:
    """Gives a future, and the function that waits for `outcome` and completes it.

    C++, and so DDP, sees the error of a future from `then`, but not that of set_exception.
    """
    trigger = torch.futures.Future(devices=gpus)
    return trigger.then(lambda _: outcome()), partial(trigger.set_result, None)


class CompleterThread(threading.Thread):
    pass


class Completer:
    """One communicator's threads. A program that asks for no future has none."""

    def __init__(self) -> None:
        self._in_order: queue.SimpleQueue[Callable[[], None] | None] | None = None
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def _start(self, target: Callable[[], None]) -> None:
        thread = CompleterThread(target=target, name="xrun-futures", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def add_collective(self, complete: Callable[[], None]) -> None:
        # A callback may wait for a future of its own, as PowerSGD's do.
        if isinstance(threading.current_thread(), CompleterThread):
            return complete()
        with self._lock:
            if self._in_order is None:
                self._in_order = queue.SimpleQueue()
                self._start(partial(_run_in_order, self._in_order))
            self._in_order.put(complete)

    def add_message(self, complete: Callable[[], None]) -> None:
        """Messages end in any order."""
        with self._lock:
            self._start(complete)

    def stop(self) -> None:
        """A thread that is inside PyTorch when Python shuts down would abort the process."""
        if self._in_order is not None:
            self._in_order.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()


def _run_in_order(waiting: queue.SimpleQueue[Callable[[], None] | None]) -> None:
    while task := waiting.get():
        task()
        del task  # with its tensors
