"""Numbers a process group's collectives in the same way on all of its members.

The numbers come from the backend's own counter, which also sees the calls that C++ makes. Some
backends count sends and receives too, which differ from rank to rank, so those are taken off.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from datetime import timedelta
from threading import RLock
from typing import Any
from weakref import ref

from .log import RECENT_CALLS, Call, Log, pack

UNDESCRIBED = Call()
SHORT_TIMEOUT = timedelta(seconds=60)  # a longer one is a last resort, and no part of a plan
SHARED = "several threads use one process group at once"


class Group:
    """One backend of a process group."""

    def __init__(
        self, log: Log, index: int, process_group: Any, device: Any, ranks: Sequence[int]
    ) -> None:
        self.log, self.index, self.ranks = log, index, ranks
        self.process_group, self.device = ref(process_group), device
        self.name: str = process_group.group_name
        self.backend_name: str = self.backend().name()
        self.is_gloo = self.backend_name == "gloo"
        self.is_only_backend = False

        self.issued = 0
        self.uncounted = 0  # the part of the counter that is not collectives
        self.surplus = 0  # numbers beyond one a call: Gloo runs some calls as several
        self.regular_after = 0  # `issued` when either of those last changed
        self.sound_since = time.time_ns()  # the flight recorder never retires a failed call
        self.messages = 0
        self.described: dict[int, Call] = {}  # the last calls made from Python

        self.lock = RLock()  # reading the counter lets other threads run
        self.in_collective = False
        self.open_exchanges = 0
        self.exchanges = 0  # of those that overlap
        self.counter_before_exchanges = 0
        self.is_coalescing = False
        self.has_coalesced_collective = False

    def backend(self) -> Any:
        process_group: Any = self.process_group()
        return process_group._get_backend(self.device)

    def counter(self) -> int:
        source: Any = self.process_group() if self.is_only_backend else self.backend()
        counter: int = source._get_sequence_number_for_group()
        return counter

    def may_time_out(self) -> bool:
        """Asked each time, since the program can change a group's timeout."""
        if self.process_group() is None:
            return True
        backend = self.backend()
        options = getattr(getattr(backend, "wrapped_pg", backend), "options", None)
        return bool(getattr(options, "_timeout", timedelta(0)) < SHORT_TIMEOUT)

    def catch_up(self, issued: int) -> None:
        for sequence in range(max(self.issued, issued - RECENT_CALLS) + 1, issued + 1):
            self.log.record(self.index, sequence, pack(UNDESCRIBED))
        self.issued = max(self.issued, issued)

    def sample(self) -> bool:
        """Notes the calls that C++ has made, and says whether there were any."""
        with self.lock:
            if self.in_collective or self.open_exchanges or self.process_group() is None:
                return False
            before = self.issued
            self.catch_up(self.counter() - self.uncounted)
            return self.issued > before

    def has_undescribed_calls(self) -> bool:
        recent = range(max(self.issued - RECENT_CALLS, 0) + 1, self.issued + 1)
        return any(sequence not in self.described for sequence in recent)

    def begin_collective(self, call: Call) -> int:
        with self.lock:
            if self.in_collective or self.open_exchanges:
                self.log.give_up(SHARED)
            self.in_collective = True
            sequence = self.counter() - self.uncounted + 1
            if sequence - 1 > self.issued:
                self.catch_up(sequence - 1)
            self.issued = sequence
            self.log.record(self.index, sequence, pack(call))
            self.described[sequence] = call
            if len(self.described) > RECENT_CALLS:
                del self.described[next(iter(self.described))]
            return sequence

    def end_collective(self, sequence: int) -> bool:
        """Says whether the backend took the call. It never sees one with fake tensors."""
        issued = self.counter() - self.uncounted
        if issued < sequence:
            self.log.retract(self.index, sequence)
            del self.described[sequence]
            self.issued = issued
        elif issued > sequence:
            self.catch_up(issued)
            self.surplus += issued - sequence
            self.regular_after = issued
        self.in_collective = False
        return issued >= sequence

    def begin_exchange(self) -> None:
        """For anything that moves the counter and is no collective. Threads may overlap here."""
        with self.lock:
            if self.in_collective:
                self.log.give_up(SHARED)
            if self.open_exchanges == 0:
                self.exchanges, self.counter_before_exchanges = 0, self.counter()
                self.catch_up(self.counter_before_exchanges - self.uncounted)
            self.open_exchanges += 1
            self.exchanges += 1

    def end_exchange(self, is_one_message: bool) -> None:
        with self.lock:
            self.open_exchanges -= 1
            if self.open_exchanges > 0:
                return
            moved = self.counter() - self.counter_before_exchanges
            if is_one_message and moved > self.exchanges:
                self.log.give_up(SHARED)
            if moved > 0 and not self.has_coalesced_collective:
                self.uncounted += moved
                self.regular_after = self.issued
            self.has_coalesced_collective = False

    def end_batch(self) -> None:
        self.is_coalescing = False
        self.end_exchange(is_one_message=False)

    def note_failure(self) -> None:
        self.sound_since = time.time_ns()


def backends_of(process_group: Any) -> dict[str, list[Any]]:
    """The devices of each backend whose counter we know, with Gloo last."""
    devices: dict[str, list[Any]] = {}
    for device in process_group._device_types:
        name = process_group._get_backend(device).name()
        if name == "gloo" or name.startswith("nccl"):
            devices.setdefault(name, []).append(device)
    return dict(sorted(devices.items(), reverse=True))


def title_of(process_group: Any) -> str:
    description, name = process_group.group_desc, process_group.group_name
    if description not in ("", "undefined"):
        return f"process group '{description[:24]}'"
    return f"process group {name[:8]}"  # some names are long hashes


class Groups:
    """The watched groups of the present world."""

    def __init__(self, log: Log, c10d: Any) -> None:
        self.log, self.c10d = log, c10d
        self.by_id: dict[int, dict[str, Group]] = {}  # by process group, then by device type
        self.open: list[Group] = []  # replaced and never changed, for the sampler's sake
        self.times_opened: dict[object, int] = {}

    def find(self, process_group: Any) -> dict[str, Group]:
        groups = self.by_id.get(id(process_group), {})
        for group in groups.values():
            return groups if group.process_group() is process_group else {}
        return groups

    def add(self, process_group: Any, default_index: int | None = None) -> None:
        """The default group has been in the log since before it had a backend."""
        if type(process_group) is not self.c10d.ProcessGroup or self.find(process_group):
            return
        ranks = self.c10d.get_process_group_ranks(process_group)
        if len(ranks) < 2 or len(ranks) != process_group.size():
            return
        title = title_of(process_group) if default_index is None else "the default process group"
        by_device: dict[str, Group] = {}
        for backend, devices in backends_of(process_group).items():
            if default_index is not None and not by_device:
                index = default_index
            else:
                # A name can come back once its group has been destroyed.
                key = process_group.group_name, backend, hash(tuple(ranks))
                times = self.times_opened[key] = self.times_opened.get(key, 0) + 1
                name = f"{title} ({backend})" if by_device else title
                index = self.log.open_group((key, times), self.log.worlds - 1, len(ranks), name)
            if index < 0:
                self.log.give_up("it has too many process groups")
            group = Group(self.log, index, process_group, devices[0], ranks)
            group.is_only_backend = len(devices) == len(process_group._device_types)
            by_device.update((device.type, group) for device in devices)
            self.open = [*self.open, group]
        self.by_id[id(process_group)] = by_device

    def close(self, process_group: Any) -> None:
        closing = set(self.find(process_group).values())
        self.by_id.pop(id(process_group), None)
        self.open = [group for group in self.open if group not in closing]
        for group in closing:
            self.log.close_group(group.index)

    def close_all(self) -> None:
        # The log keeps those closed last, and the default group matters most.
        for group in reversed(self.open):
            self.log.close_group(group.index)
        self.by_id, self.open, self.times_opened = {}, [], {}
