"""Records the calls that Python makes on a ProcessGroup, and the waits for them."""

from __future__ import annotations

import _thread
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

import torch

from .failure import is_from_communication
from .log import ANYBODY, BLOCKED, NOBODY, RECEIVE, SEND, UNKNOWN_PEERS, UNSURE, Call
from .torch_calls import BARRIER, FORMS, Form, count_and_type, describe, job_rank, tensors_in
from .torch_groups import Group, Groups
from .wrapping import After, Arguments, Before, Keywords, wrap_method

MESSAGES = {
    "send": ("send", SEND, "dstRank"),
    "recv": ("recv", RECEIVE, "srcRank"),
    "recv_anysource": ("recv", RECEIVE, None),
}
MONITORED_BARRIER = Call("monitored_barrier", UNKNOWN_PEERS)
serves_rpc = getattr(getattr(torch._C, "_distributed_rpc", None), "_is_current_rpc_agent_set", bool)


class Issued(NamedTuple):
    group: Group
    sequence: int
    call: Call
    has_timeout: bool


def has_timeout(args: Arguments, kwargs: Keywords) -> bool:
    """Among the arguments or in their options. PyTorch writes none as zero or less."""
    for each in (*args, *kwargs.values()):
        timeout = getattr(each, "timeout", each)
        if isinstance(timeout, timedelta) and timeout > timedelta(0):
            return True
    return False


class Methods:
    def __init__(self, groups: Groups) -> None:
        self.groups, self.log = groups, groups.log
        self.works: dict[Any, Issued] = {}  # by a weak reference to the Work, until its wait
        self.own_threads = 0
        # A future's callback can make a call from one of Gloo's threads.
        self.has_futures = False

    def install(self) -> None:
        library = torch._C._distributed_c10d
        methods: dict[str, Before] = {
            **{name: partial(self.collective, form) for name, form in FORMS.items()},
            **{name: partial(self.message, *kind) for name, kind in MESSAGES.items()},
            "barrier": self.barrier,
            "monitored_barrier": self.monitored_barrier,
            "_start_coalescing": self.start_coalescing,
            "_end_coalescing": self.end_coalescing,
            "reconfigure": lambda *_: self.log.give_up("a process group has changed its members"),
        }
        for name, before in methods.items():
            wrap_method(library.ProcessGroup, name, before, self.log.give_up)
        wrap_method(library.Work, "wait", self.wait, self.log.give_up)
        wrap_method(library.Work, "get_future", self.get_future, self.log.give_up)
        if gloo := getattr(library, "ProcessGroupGloo", None):
            for name in (*MESSAGES, "monitored_barrier"):
                wrap_method(gloo, name, self.bypass, self.log.give_up)

    def group_for(self, process_group: Any, place: Any) -> Group | None:
        """`place` is a device, or holds tensors. It matters if there are several backends."""
        groups = self.groups.find(process_group) if self.log.is_recording else {}
        for group in groups.values():
            if group.is_only_backend:
                return group
            if not isinstance(place, torch.device):
                place = next((tensor.device for tensor in tensors_in(place)), None)
            return groups.get(getattr(place, "type", ""))
        return None

    def collective(self, form: Form, args: Arguments, kwargs: Keywords) -> After | None:
        group = self.group_for(args[0], args[1:3])
        if group is None:
            return None
        call = describe(form, args[1:], kwargs, group.ranks)
        return self.issue(group, call, has_timeout(args[1 + form.options :], kwargs))

    def barrier(self, args: Arguments, kwargs: Keywords) -> After | None:
        options = args[1] if len(args) > 1 else kwargs.get("opts")
        group = self.group_for(args[0], getattr(options, "device", None))
        return self.issue(group, BARRIER, has_timeout(args[1:], kwargs)) if group else None

    def issue(self, group: Group, call: Call, timed: bool) -> After | None:
        if group.is_coalescing:
            group.has_coalesced_collective = True
            return None
        sequence = group.begin_collective(call)
        # NCCL connects in the first call.
        connects = sequence == 1 and not group.is_gloo
        began = self.log.begin_wait(group.index, sequence, call, UNSURE) if connects else None

        def after(work: Any, error: BaseException | None) -> None:
            if connects:
                self.log.end_wait(began, error, in_pace=False)
            if error is not None:
                group.note_failure()
            # Other waits for NCCL hold up only the stream.
            if group.end_collective(sequence) and (group.is_gloo or call is BARRIER):
                self.expect_wait(work, Issued(group, sequence, call, timed))

        return after

    def expect_wait(self, work: Any, issued: Issued) -> None:
        if work is not None:
            self.works[ref(work, self.works.pop)] = issued

    def message(
        self, operation: str, pattern: int, keyword: str | None, args: Arguments, kwargs: Keywords
    ) -> After | None:
        tensors = tensors_in(args[1] if len(args) > 1 else kwargs.get("tensors"))
        group = self.group_for(args[0], tensors)
        if group is None:
            return None
        peer = ANYBODY
        if keyword is not None:
            peer = job_rank(args[2] if len(args) > 2 else kwargs.get(keyword), group.ranks)
        # Only Gloo's messages count, since only Gloo's receives are seen to end.
        if pattern == SEND and group.is_gloo:
            for each in group.ranks if peer == NOBODY else [peer]:
                self.log.count_message(each, False)
        call = Call(operation, pattern, *count_and_type(tensors), root=peer)
        group.messages += 1
        group.begin_exchange()

        def after(work: Any, error: BaseException | None) -> None:
            group.end_exchange(is_one_message=True)
            if error is not None:
                group.note_failure()
                # Gloo raises here, and not in the wait, once it knows that the peer has gone.
                if is_from_communication(error):
                    began = self.log.begin_wait(group.index, 0, call, UNSURE)
                    self.log.end_wait(began, error, in_pace=False)
            elif group.is_gloo and peer != NOBODY:
                self.expect_wait(work, Issued(group, 0, call, False))

        return after

    def monitored_barrier(self, args: Arguments, kwargs: Keywords) -> After | None:
        """Gloo makes it of sends and receives."""
        group = self.group_for(args[0], torch.device("cpu"))
        if group is None:
            return None
        group.begin_exchange()
        began = self.log.begin_wait(group.index, 0, MONITORED_BARRIER, UNSURE)

        def after(_: Any, error: BaseException | None) -> None:
            self.log.end_wait(began, error, in_pace=True)
            group.end_exchange(is_one_message=False)

        return after

    def start_coalescing(self, args: Arguments, kwargs: Keywords) -> After | None:
        """A batch moves the counter as a whole, which counts only if it holds a collective."""
        group = self.group_for(args[0], args[1] if len(args) > 1 else kwargs.get("device_type"))
        if group is None or group.is_coalescing:
            return None
        group.begin_exchange()
        group.is_coalescing = True
        return lambda _, error: None if error is None else group.end_batch()

    def end_coalescing(self, args: Arguments, kwargs: Keywords) -> After | None:
        group = self.group_for(args[0], args[1] if len(args) > 1 else kwargs.get("device_type"))
        if group is None or not group.is_coalescing:
            return None
        return lambda *_: group.end_batch()

    def bypass(self, args: Arguments, kwargs: Keywords) -> None:
        if any(group.is_gloo and group.backend() is args[0] for group in self.groups.open):
            self.log.give_up("the program sends through a process group's backend")

    def get_future(self, args: Arguments, kwargs: Keywords) -> None:
        self.has_futures = True

    def is_alone(self) -> bool:
        """Whether no other thread can make a call."""
        return _thread._count() <= self.own_threads and not self.has_futures and not serves_rpc()

    def wait(self, args: Arguments, kwargs: Keywords) -> After | None:
        work = args[0]
        issued = self.works.pop(ref(work), None)
        if issued is None or not self.log.is_recording:
            return None
        group, sequence, call, timed = issued
        if len(args) > 1 or kwargs:
            timed = timed or has_timeout(args[1:], kwargs)
        is_sure = group.is_gloo and not timed and self.is_alone() and not group.may_time_out()
        began = self.log.begin_wait(group.index, sequence, call, BLOCKED if is_sure else UNSURE)

        def after(is_complete: Any, error: BaseException | None) -> None:
            # The wait ends first, or it would seem to need one more message.
            self.log.end_wait(began, error, in_pace=True)
            if error is not None:
                group.note_failure()
            elif is_complete and call.pattern == RECEIVE:
                is_named = call.root != ANYBODY
                source = call.root if is_named else job_rank(work._source_rank(), group.ranks)
                self.log.count_message(source, True)

        return after
