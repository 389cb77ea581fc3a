"""Follows torch.distributed's world and its groups from their start to their end."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlparse

import torch

from .failure import Failures
from .log import BLOCKED, JOIN, NO_GROUP, UNKNOWN_PEERS, UNSURE, Call, Log, open_log
from .torch_groups import Groups
from .wrapping import After, Arguments, Keywords, wrap_function

if TYPE_CHECKING:
    from .torch_sampler import Sampler

INIT = Call("init_process_group", JOIN)
GROUP_MAKERS = {"_new_group_with_tag": "new_group", "split_group": "split_group"}
# MPI has a watcher of its own.
UNWATCHED_BACKENDS = "fake", "mpi", "threaded"


def is_the_job(arguments: dict[str, Any]) -> bool:
    """Whether these arguments of init_process_group start a world of the job's own ranks."""
    environment = os.environ
    if any(name in str(arguments.get("backend")).lower() for name in UNWATCHED_BACKENDS):
        return False
    # A launcher inside a rank may start a world that happens to have the same size.
    own_id = environment.get("XRUN_RUN_ID", environment.get("XRUN_JOB_ID"))
    if environment.get("TORCHELASTIC_RUN_ID") not in (None, own_id):
        return False
    if "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process():
        return False
    query = dict(parse_qsl(urlparse(str(arguments.get("init_method"))).query))
    for name, ours in ("rank", "XRUN_RANK"), ("world_size", "XRUN_SIZE"):
        value = arguments.get(name, -1)
        if value in (-1, None):
            value = query.get(name, environment.get(name.upper()))
        if str(value) != environment.get(ours):
            return False
    return True


def obstacle() -> str | None:
    """Why only the start can be watched."""
    if not hasattr(torch._C._distributed_c10d, "_dump_fr_trace_json"):
        return "only init_process_group is seen before version 2.8"
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return "only init_process_group is seen in a Python without the GIL"
    return None


def note_for(reason: str | None) -> str:
    name = "PyTorch " + ".".join(torch.__version__.split(".")[:2])
    return f"not watching {name}: {reason}" if reason else f"watching {name}'s calls"


class World:
    """It exists from the first init_process_group that is the job's."""

    def __init__(self, log: Log, c10d: Any) -> None:
        self.log, self.c10d = log, c10d
        self.failures = Failures(log)
        self.groups = Groups(log, c10d)
        self.default_index: int | None = None  # while there is a world
        self.sampler: Sampler | None = None
        self.sees_calls = obstacle() is None
        if self.sees_calls:
            from . import torch_recorder

            torch_recorder.turn_on_for_gloo()

    def watch(self, process_group: Any, default_index: int | None = None) -> None:
        """A program with no backend that we know, such as libxrun's, gets no wrapper or thread."""
        self.groups.add(process_group, default_index)
        if not self.groups.open:
            return
        if self.sampler is None:
            from . import torch_methods, torch_sampler

            methods = torch_methods.Methods(self.groups)
            methods.install()
            self.sampler = torch_sampler.Sampler(methods)
        self.sampler.start()

    def start(self) -> After:
        self.close(is_failing=False)  # in case it was torn down behind our back
        self.failures.forget()
        log, size = self.log, int(os.environ["XRUN_SIZE"])
        index = log.open_group("default", log.worlds, size, "the default process group")
        began = log.begin_wait(index, 0, INIT, BLOCKED)

        def after(_: Any, error: BaseException | None) -> None:
            if error is not None:
                log.end_wait(began, error, in_pace=False)
                log.free_group(index)
                return
            log.count_world()
            log.end_wait(began, None, in_pace=False)
            self.default_index = index
            if self.sees_calls and log.is_recording:
                self.watch(self.c10d._get_default_group(), index)
                backend = self.c10d.get_backend()
                # The log is not marked incomplete, since it still proves who has joined.
                unseen = f"only init_process_group is seen with backend {backend}"
                is_seen = self.groups.open or "xrun" in backend  # libxrun has a log of its own
                if log.is_recording:
                    log.set_note(note_for(None if is_seen else unseen))

        return after

    def make_group(self, operation: str) -> After:
        began = self.log.begin_wait(NO_GROUP, 0, Call(operation, UNKNOWN_PEERS), UNSURE)

        def after(process_group: Any, error: BaseException | None) -> None:
            self.log.end_wait(began, error, in_pace=False)
            if self.sees_calls and process_group in self.c10d._world.pg_group_ranks:
                self.watch(process_group)

        return after

    @contextmanager
    def last_sample(self, is_failing: bool) -> Iterator[None]:
        """Keeps the sampler out, so that it never holds the last reference to a group."""
        sampler = self.sampler
        is_held = sampler is not None and sampler.sampling.acquire(timeout=2)
        try:
            if sampler is not None:
                sampler.sample_for_last_time(is_failing)
            yield
        finally:
            if sampler is not None and is_held:
                sampler.sampling.release()

    def destroy(self, process_group: Any) -> None:
        if process_group is None or process_group is self.c10d.GroupMember.WORLD:
            self.close(self.failures.note())
        elif self.groups.find(process_group):
            with self.last_sample(is_failing=False):
                self.groups.close(process_group)

    def close(self, is_failing: bool) -> None:
        if self.sampler is not None:
            self.sampler.stop()
        with self.last_sample(is_failing):
            self.groups.close_all()
        if self.default_index is not None:
            self.log.close_group(self.default_index)  # if its backend is not watched
        self.default_index = None

    def leave(self) -> None:
        """The groups stay open, since a __del__ may yet use them. The agent sees the process go."""
        if self.sampler is not None:
            self.sampler.stop()
        with self.last_sample(self.failures.note()):
            pass


class Watcher:
    def __init__(self, c10d: Any) -> None:
        self.c10d = c10d
        self.world: World | None = None
        self.log: Log | None = None

    def give_up(self, reason: object) -> None:
        if self.log is not None:
            self.log.give_up(reason)

    def live_world(self) -> World | None:
        world = self.world
        if world is None or world.default_index is None or world.log.is_inherited():
            return None
        return world

    def init(self, args: Arguments, kwargs: Keywords) -> After | None:
        names = inspect.signature(self.c10d.init_process_group).parameters
        arguments = {name: args[place] for place, name in enumerate(names) if place < len(args)}
        if self.c10d.is_initialized() or not is_the_job(arguments | kwargs):
            return None
        if self.log is None:
            self.log = open_log("PyTorch", note_for(obstacle()))
            self.world = World(self.log, self.c10d) if self.log else None
        if self.world is None or self.world.log.is_inherited():
            return None
        return self.world.start()

    def make_group(self, operation: str, args: Arguments, kwargs: Keywords) -> After | None:
        world = self.live_world()
        return world.make_group(operation) if world and world.log.is_recording else None

    def destroy(self, args: Arguments, kwargs: Keywords) -> None:
        if world := self.live_world():
            world.destroy(args[0] if args else kwargs.get("group"))

    def leave(self) -> None:
        if self.world is not None and not self.world.log.is_inherited():
            self.world.leave()


def install(c10d: Any) -> Callable[[], None]:
    """Gives what is to be called at exit. PyTorch itself is still being imported."""
    watcher = Watcher(c10d)
    wrap_function(c10d, "init_process_group", watcher.init, watcher.give_up)
    for name, operation in GROUP_MAKERS.items():
        wrap_function(c10d, name, partial(watcher.make_group, operation), watcher.give_up)
    for name in "destroy_process_group", "_abort_process_group":
        wrap_function(c10d, name, watcher.destroy, watcher.give_up)
    return watcher.leave
