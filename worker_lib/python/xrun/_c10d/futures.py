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
    awaits_receive: Callable[[], bool]


class Completer:
    """One group's threads. A program that asks for no future has none."""

    def __init__(self) -> None:
        self._in_order: queue.SimpleQueue[Callable[[], None] | None] | None = None
        self._threads: list[CompleterThread] = []
        self._lock = threading.RLock()  # the collector may end the group at any line

    def _start(self, target: Callable[[], None], awaits_receive: Callable[[], bool] = bool) -> None:
        thread = CompleterThread(target=target, name="xrun-futures", daemon=True)
        thread.awaits_receive = awaits_receive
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

    def add_message(self, complete: Callable[[], None], awaits_receive: Callable[[], bool]) -> None:
        """Messages end in any order."""
        with self._lock:
            self._start(complete, awaits_receive)

    def drain(self, *, also_receives: bool = True) -> None:
        """Waits for the futures and their callbacks, and for those that the callbacks add."""
        while True:
            with self._lock:
                if self._in_order is not None:
                    self._in_order.put(None)
                    self._in_order = None
                running = [
                    thread
                    for thread in self._threads
                    if thread.is_alive()
                    and thread is not threading.current_thread()
                    and (also_receives or not thread.awaits_receive())
                ]
            if not running:
                return
            for thread in running:
                thread.join()


def _run_in_order(waiting: queue.SimpleQueue[Callable[[], None] | None]) -> None:
    while task := waiting.get():
        task()
        del task  # with its tensors
