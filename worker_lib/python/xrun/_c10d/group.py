"""The process group: its name, its parts and its end, and how a plan is run."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .._library import LARGEST_INT, checked_int
from ..errors import ArgumentError, Error, StateError
from . import moves
from .channel import Channel
from .errors import as_backend_errors
from .plan import Plan, Tensor, usable
from .streams import SideStream
from .work import FinishedWork, JointWork, RequestWork, finished

_c10d = torch._C._distributed_c10d
_compiled_code_waits = getattr(_c10d, "_allow_inflight_collective_as_graph_input", bool)


class Group(dist.ProcessGroup):  # type: ignore[misc]
    """PyTorch has no Python base for a backend before 2.16, so this is group and backend in one."""

    supports_coalescing = False
    supports_splitting = hasattr(dist.ProcessGroup, "split_group")
    options = None

    def __init__(self, channel: Channel, store: Any, timeout: timedelta | None, name: str) -> None:
        super().__init__(channel.rank, channel.size)
        self._store, self._name, self._description = store, name, "undefined"
        self.collectives = channel
        # So that one thread's messages never wait for another's collective.
        self._messages = channel.part(range(channel.size))
        self._messages.completer = channel.completer  # a callback may use either
        self._collectives_stream: SideStream | None = None
        self._messages_stream: SideStream | None = None
        self._coalesced: list[FinishedWork] | None = None
        self._timeout = timedelta(0)
        # PyTorch passes its default where the program gave none, and then xrun's own holds.
        if timeout is not None and timeout != dist.constants.default_pg_timeout:
            self.set_timeout(timeout)

    def set_timeout(self, timeout: timedelta) -> None:
        for channel in self.collectives, self._messages:
            channel.set_timeout(timeout)
        self._timeout = timeout

    def shutdown(self) -> None:
        self._close(after_other_threads=True)

    def _close(self, *, after_other_threads: bool) -> None:
        self._store = None
        with as_backend_errors:
            try:
                self._messages.close(after_other_threads=after_other_threads)
            finally:
                self.collectives.close(after_other_threads=after_other_threads)

    def abort(self) -> None:
        self.collectives.abort("its process group was aborted")
        with contextlib.suppress(Error):
            self.shutdown()

    def __del__(self) -> None:
        """Older versions of PyTorch destroy a group only by letting go of it."""
        if "_timeout" in vars(self) and self.collectives.pointer:
            with contextlib.suppress(StateError):
                self._close(after_other_threads=False)

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        opts: object = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: object = None,
    ) -> Group | None:
        if opts is not None:
            raise ArgumentError(f"xrun takes no pg_options, but got {type(opts).__name__}")
        if self.rank() not in ranks:
            return None
        name = group_name or f"{self._name}:split:{list(ranks)}"
        with as_backend_errors:
            channel = self.collectives.part(ranks)
            part = type(self)(channel, dist.PrefixStore(f"{name}/", self._store), timeout, name)
        part._description = group_desc or f"{self._description}:split"
        return part

    # What PyTorch would ask of a group's backend. The names in camel case are for its C++.

    def getBackendName(self) -> str:
        return "xrun"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    name = _get_backend_name = getBackendName
    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc
    _set_default_timeout = set_timeout

    @property
    def _device_types(self) -> list[Any]:
        """None while it is being made, or PyTorch would attach a recorder that needs a backend."""
        if self not in dist.distributed_c10d._world.pg_map:
            return []
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: object) -> Group:
        return self

    get_backend = _get_backend

    def get_group_store(self) -> Any:
        return self._store

    def eager_connect_single_device(self, device: Any) -> None:
        """This is how init_process_group's device_id arrives. Connections still wait for a call."""
        self.bound_device_id = device

    def perform_nocolor_split(self, device: object) -> None:
        """Only members take part in making a group."""

    def _set_sequence_number_for_group(self) -> None:
        """All ranks count from 0."""

    def _get_sequence_number_for_group(self) -> int:
        return self.collectives.collectives_made

    def _start_coalescing(self, device: object) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: object) -> FinishedWork:
        parts, self._coalesced = self._coalesced, None
        return JointWork(parts or [])

    def _issued(self, work: FinishedWork, results: Sequence[Tensor]) -> FinishedWork:
        if self._coalesced is not None:
            self._coalesced.append(work)
        if _compiled_code_waits():
            for tensor in results:
                _c10d._register_work(tensor, work)
        return work

    def _new_plan(self) -> Plan:
        return Plan(self.collectives.rank, self.collectives.size)

    def _collective(
        self, opts: object, build: Callable[..., None], lists: list[Sequence[Tensor]], *more: object
    ) -> FinishedWork:
        """The first of the lists has the results. Options with no `asyncOp` are asynchronous."""
        lists = [[usable(tensor) for tensor in tensors] for tensors in lists]
        used, results = [tensor for tensors in lists for tensor in tensors], list(lists[0])
        if len(used) != 1 and len({tensor.device for tensor in used}) != 1:
            raise ArgumentError("a call needs tensors, and all on one device")
        plan, channel, device = self._new_plan(), self.collectives, used[0].device
        blocks = not getattr(opts, "asyncOp", True)
        if blocks:
            channel.finish_copies()
        build(plan, *lists, *more)
        on_gpu = used[0].is_cuda
        if on_gpu and self._collectives_stream is None:
            self._collectives_stream = SideStream(channel, device)
        if blocks:
            channel.run(plan, torch.cuda.current_stream(device).cuda_stream if on_gpu else None)
            plan.finish()
            return finished(results, depth=3)
        if on_gpu and (side := self._collectives_stream):
            return self._issued(side.start_collective(plan, used, results), results)
        request = channel.start_collective(plan, plan.finish)
        return self._issued(
            RequestWork(results, request, channel.completer.add_collective), results
        )

    def _await_gpu(self) -> None:
        """For the current stream and the asynchronous calls, if the group has used a GPU."""
        if (side := self._collectives_stream) is not None:
            self.collectives.finish_copies()
            for stream in side.stream, torch.cuda.current_stream(side.device):
                self.collectives.await_stream(stream.cuda_stream)

    def _message(self, name: str, tensor: Tensor, peer: int | None, tag: int) -> FinishedWork:
        tensor, plan, channel = usable(tensor), self._new_plan(), self._messages
        buffer = moves.message(plan, tensor, name == "send")
        tag = checked_int(tag, "the tag", 0, LARGEST_INT)
        source = ctypes.c_int(-1 if peer is None else channel.checked_rank(peer, "the peer"))
        work: FinishedWork
        if tensor.is_cuda:
            if peer is None:
                raise ArgumentError("a receive into a CUDA tensor must name its source")
            plan.add(name, *buffer, peer, tag)
            self._messages_stream = self._messages_stream or SideStream(channel, tensor.device)
            work = self._messages_stream.start_message(plan, tensor)
        else:
            plan.source = source
            address = (ctypes.byref(source), tag) if peer is None else (peer, tag, None)
            request = channel.start_call(name, (*buffer, *address), plan.finish)
            work = RequestWork([tensor], request, channel.completer_of(name, request))
        if name != "send":
            work.source = source
        return self._issued(work, [tensor])
