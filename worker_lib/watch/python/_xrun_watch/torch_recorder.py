"""Reads PyTorch's flight recorder, which knows of calls made from C++, and when calls end.

There are three kinds. Gloo and the older NCCL backend each have their own. Newer versions record
through a hook on the process group, which numbers the calls by itself.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import torch

from .log import ALL, RECENT_CALLS, SOME, UNKNOWN, UNKNOWN_PEERS, Call, pack
from .torch_calls import ELEMENT_OF_RECORD
from .torch_groups import UNDESCRIBED, Group

Entry = dict[str, Any]
LIBRARY = torch._C._distributed_c10d
SIZE_VARIABLES = "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"
# The hook records a call just before the backend counts it.
SETTLING_TIME = 0.05
# The recorder's names start with these, once their underscores are gone.
OPERATIONS = (
    "allreduce",
    "allgather",
    "alltoall",
    "reduce_scatter",
    "reduce",
    "broadcast",
    "gather",
    "scatter",
    "barrier",
    "send",
    "recv",
)


class Pending(NamedTuple):
    group: Group
    sequence: int
    call: Call


def turn_on_for_gloo() -> None:
    """Up to PyTorch 2.10 it is off by default. It reads its size once, when it is first used."""
    if torch.__version__ >= "2.11" or any(name in os.environ for name in SIZE_VARIABLES):
        return
    os.environ[SIZE_VARIABLES[0]] = "32"
    try:
        LIBRARY._dump_fr_trace_json(False, False)
    finally:
        del os.environ[SIZE_VARIABLES[0]]


def describe(entry: Entry) -> Call:
    """Gloo runs a reduce_scatter as an allreduce, and NCCL an uneven allgather as broadcasts. So
    the operation need not agree, and sizes only for the plain calls that DDP makes."""
    name = entry["profiling_name"].partition(":")[2].replace("_", "")
    operation = next((each for each in OPERATIONS if name.startswith(each.replace("_", ""))), name)
    if entry["is_p2p"]:
        return Call(operation, UNKNOWN_PEERS)
    types = set(entry["input_dtypes"])
    element = ELEMENT_OF_RECORD.get(types.pop()) if len(types) == 1 else None
    if element is None:
        return Call(operation)
    count = element.parts * sum(prod(shape) for shape in entry["input_sizes"])
    needs_all = count > 0 and name in ("allreduce", "allgatherbase", "reducescatterbase")
    is_plain = name == "allreduce" or entry["profiling_name"] == "gloo:broadcast"
    size = count * element.size if is_plain and len(entry["input_sizes"]) == 1 else UNKNOWN
    pattern = ALL if needs_all else SOME
    return Call(operation, pattern, count, element.name, size, type_must_agree=name == "allreduce")


class Recorder:
    """The recorder of one backend."""

    def __init__(self, backend: str, c10d: Any) -> None:
        self.backend = backend
        own = getattr(c10d, "_FR_SELF_RECORDING_BACKENDS", None)
        self.is_hook = own is not None and backend not in own
        self.is_old_nccl = backend != "gloo" and not self.is_hook
        self.status: dict[str, dict[str, str]] = {}
        self.status_of_entries = self.status

    def dump(self, with_entries: bool, only_active: bool = False) -> dict[str, Any]:
        if self.is_old_nccl:
            text = LIBRARY._dump_nccl_trace_json(with_entries, only_active)
        elif self.is_hook:
            text = LIBRARY._dump_fr_trace_json(with_entries, only_active, self.backend)
        else:
            text = LIBRARY._dump_fr_trace_json(with_entries, only_active)
        dump: dict[str, Any] = json.loads(text.decode(errors="replace"))
        return dump

    def has_moved(self) -> bool:
        """Reads the groups' status, which is cheap."""
        before, self.status = self.status, self.dump(False).get("pg_status", {})
        return bool(self.status != before)

    def may_have_pending(self) -> bool:
        return any(
            each["last_enqueued_collective"] != each["last_completed_collective"]
            for each in self.status.values()
        )

    def entries(self, groups: Iterable[Group], only_active: bool) -> list[tuple[Group, Entry]]:
        """Oldest first."""
        by_name = {group.name: group for group in groups}
        dump = self.dump(True, only_active)
        self.status_of_entries = dump["pg_status"]
        return [
            (group, entry)
            for entry in dump.get("entries", [])
            if (group := by_name.get(entry["process_group"][0]))
            and entry["time_created_ns"] >= group.sound_since
        ]

    def sequence_of(self, group: Group, entry: Entry) -> int:
        """Right for the calls after `regular_after`, unless C++ has done something irregular."""
        if self.is_hook:
            return int(entry["collective_seq_id"]) + group.surplus
        return int(entry["op_id" if group.is_gloo else "collective_seq_id"]) - group.uncounted

    def oldest_pending(self, groups: list[Group]) -> Pending | None:
        if not self.may_have_pending():
            return None
        if self.is_old_nccl:
            return next(filter(None, map(self.pending_on_stream, groups)), None)
        # Gloo's calls end in any order, so the status alone would show some that have ended.
        for group, entry in self.entries(groups, only_active=True):
            if entry["retired"] or (entry["is_p2p"] and group.is_gloo):
                continue
            if entry["is_p2p"]:
                return Pending(group, 0, describe(entry))
            group.sample()
            # Each estimate is too low if something that we have not seen came in between.
            last = int(self.status_of_entries[str(entry["pg_id"])]["last_enqueued_collective"])
            counted_back = group.issued - (last - entry["op_id"])
            sequence = min(max(self.sequence_of(group, entry), counted_back, 1), group.issued)
            shown = describe(entry)._replace(bytes=UNKNOWN, type_must_agree=False)
            return Pending(group, sequence, group.described.get(sequence, shown))
        return None

    def pending_on_stream(self, group: Group) -> Pending | None:
        """Dumping entries would query CUDA events, which breaks the capture of a CUDA graph."""
        status = self.status.get(str(getattr(group.backend(), "uid", "")))
        if status is None:
            return None
        completed = max(int(status["last_completed_collective"]), 0)
        if int(status["last_enqueued_collective"]) in (completed, -1):
            return None
        if group.messages:  # their numbers are mixed with those of the collectives
            return Pending(group, 0, Call("", UNKNOWN_PEERS))
        sequence = min(completed + 1, group.issued)
        return Pending(group, sequence, group.described.get(sequence, UNDESCRIBED))

    def describe_recent(self, groups: list[Group]) -> None:
        counters = {group: group.counter() for group in groups}
        by_group: dict[Group, list[Entry]] = {}
        for group, entry in self.entries(groups, only_active=False):
            by_group.setdefault(group, []).append(entry)
        if self.is_hook and not all(entries[-1]["retired"] for entries in by_group.values()):
            time.sleep(SETTLING_TIME)
        for group, entries in by_group.items():
            if self.is_hook and group.is_gloo and entries[-1]["p2p_seq_id"] > group.messages:
                group.log.give_up("compiled code or C++ sends messages")
            collectives = [entry for entry in entries if not entry["is_p2p"]][-RECENT_CALLS:]
            with group.lock:
                if collectives and not group.open_exchanges and group.counter() == counters[group]:
                    self.write(group, collectives, counters[group] - group.uncounted)

    def write(self, group: Group, collectives: list[Entry], issued: int) -> None:
        """Only if the two numberings are seen to meet at the last call."""
        if self.sequence_of(group, collectives[-1]) != issued:
            return
        group.sample()
        for entry in reversed(collectives):
            if self.is_hook and len(entry["input_sizes"]) > 1:
                break  # it may have taken several numbers, so those before it are unsure
            sequence = self.sequence_of(group, entry)
            if group.regular_after < sequence <= group.issued and sequence not in group.described:
                group.log.record(group.index, sequence, pack(describe(entry)))
