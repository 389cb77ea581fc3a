"""The process's world, its parts, and this rank's place in them."""

from __future__ import annotations

import array
import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from ._handle import Handle, abort_all, check
from ._library import DTYPES, LARGEST_INT, NO_COLOR, Options, checked_int, checked_seconds, lib
from ._requests import OpenRequests
from .errors import ArgumentError, StateError

if TYPE_CHECKING:
    from ._transfer import Batch


class Communicator(Handle):
    """Ranks that make collectives together. Calls take it as `comm=`, and count ranks within it."""

    batch: Batch | None = None  # while a group is open

    def __init__(
        self, family: dict[Communicator, None], function: Callable[..., int], *arguments: object
    ) -> None:
        super().__init__("communicator", self._finalize, lib.xrun_abort)
        self.requests = OpenRequests(self)
        self._family = family  # those from the same init() that are open, oldest first
        self.open(function, *arguments)
        if self.pointer:
            family[self] = None
        self.rank: int = lib.xrun_rank(self.pointer)
        self.size: int = lib.xrun_size(self.pointer)
        self.local_rank: int = lib.xrun_local_rank(self.pointer)
        self.local_size: int = lib.xrun_local_size(self.pointer)
        self.node_rank: int = lib.xrun_node_rank(self.pointer)
        self.num_nodes: int = lib.xrun_num_nodes(self.pointer)

    def __repr__(self) -> str:
        return f"<xrun.Communicator: rank {self.rank} of {self.size}>"

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # After an exception the peers may never join an open request, and closing would wait.
        if error is None or not self.requests.all:
            self.close()

    def _finalize(self, pointer: ctypes.c_void_p) -> int:
        del self._family[self]
        try:
            check(lib.xrun_finalize(pointer))
        finally:
            self.requests.free_all()
        return 0

    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """All ranks call it. Those of one color get a communicator, in order of key and then rank.

        A rank whose color is None gets None.
        """
        number = NO_COLOR if color is None else checked_int(color, "color", 0, LARGEST_INT)
        order = checked_int(key, "key", -LARGEST_INT - 1, LARGEST_INT)
        with self.turn():
            part = Communicator(self._family, lib.xrun_split, self.pointer, number, order)
        self.requests.settle_dropped()
        return part if part.pointer else None

    def subset(self, ranks: Iterable[int]) -> Communicator:
        """A communicator of these ranks, in this order. Only they call it, and none waits."""
        if not isinstance(ranks, Iterable):
            raise ArgumentError(f"ranks must be a list of integers, not {ranks!r}")
        numbers = [self.checked_rank(rank, "a rank of the subset") for rank in ranks]
        listed = (ctypes.c_int * len(numbers))(*numbers)
        with self.turn():
            return Communicator(self._family, lib.xrun_subset, self.pointer, listed, len(numbers))

    @contextlib.contextmanager
    def opening_group(self) -> Iterator[None]:
        """The block's calls form a group of libxrun's. The caller ends it, unless they raise."""
        try:
            check(lib.xrun_group_start(self.pointer))
            yield
        except BaseException:
            lib.xrun_group_cancel(self.pointer)
            raise

    def checked_rank(self, rank: int, what: str) -> int:
        return checked_int(rank, what, 0, self.size - 1)

    def gather_integers(self, *values: int) -> list[array.array[int]]:
        """For each value, that of every rank."""
        count = len(values)
        table = array.array("q", values) * self.size
        address = table.buffer_info()[0]
        check(lib.xrun_allgather(self.pointer, address, address, count, DTYPES["int64"], None))
        return [table[column::count] for column in range(count)]


class World(Communicator):
    def __init__(self, stall_timeout: float) -> None:
        super().__init__({}, lib.xrun_init, Options(ctypes.sizeof(Options), stall_timeout))
        self.gpu: int = lib.xrun_gpu(self.pointer)
        try:
            places = self.gather_integers(self.node_rank, self.local_rank)
        except BaseException:
            self.close()
            raise
        nodes = sorted(node for node, local in zip(*places) if local == self.local_rank)
        self.cross_rank = nodes.index(self.node_rank)
        self.cross_size = len(nodes)

    def close_with_parts(self) -> None:
        with contextlib.ExitStack() as newest_first:
            for member in list(self._family):
                newest_first.callback(member.close)


class Place:
    """Where this rank is. xrun and xrun.torch each offer the methods for their own world."""

    def __init__(self, world: Callable[[], World]) -> None:
        self._world = world

    def rank(self) -> int:
        """This process's number, from 0 to size() - 1."""
        return self._world().rank

    def size(self) -> int:
        """The number of ranks."""
        return self._world().size

    def local_rank(self) -> int:
        """This rank's number within its node."""
        return self._world().local_rank

    def local_size(self) -> int:
        """The number of ranks on this node."""
        return self._world().local_size

    def cross_rank(self) -> int:
        """This rank's number among those that have its local rank."""
        return self._world().cross_rank

    def cross_size(self) -> int:
        """The number of ranks that have this one's local rank."""
        return self._world().cross_size


_world: World | None = None
_starting = threading.RLock()


def current() -> World:
    if _world is None:
        raise StateError("xrun is not initialized; call xrun.init() first")
    return _world


def chosen(comm: Communicator | None) -> Communicator:
    """The communicator that a call's `comm=` stands for."""
    if comm is None:
        return current()
    if not isinstance(comm, Communicator):
        raise ArgumentError(f"comm must come from xrun.split or xrun.subset, not be {comm!r}")
    return comm


def init(*, stall_timeout: float | None = None) -> None:
    """Waits for all ranks. Without a launcher the process is a world of one.

    A second call does nothing. `stall_timeout`, in seconds, replaces xrun's --stall-timeout.
    """
    global _world
    seconds = 0 if stall_timeout is None else checked_seconds(stall_timeout, "stall_timeout")
    with _starting:
        if _world is None:
            _world = World(seconds)


def shutdown() -> None:
    """Leaves the world and its parts, as the end of the program does. init may be called again."""
    global _world
    world = _world
    if world is None:
        return
    try:
        world.close_with_parts()
    finally:
        if not world.pointer:
            _world = None


def split(color: int | None, key: int = 0) -> Communicator | None:
    """Divides the world, as Communicator.split does."""
    return current().split(color, key)


def subset(ranks: Iterable[int]) -> Communicator:
    """Takes some ranks of the world, as Communicator.subset does."""
    return current().subset(ranks)


def abort(reason: str = "no reason given") -> None:
    """Fails every rank's collectives and stores with AbortedError. Any thread may call it."""
    abort_all(str(reason))


def is_initialized() -> bool:
    """Whether init has been called, and shutdown has not since."""
    return _world is not None


_place = Place(current)
rank, size = _place.rank, _place.size
local_rank, local_size = _place.local_rank, _place.local_size
cross_rank, cross_size = _place.cross_rank, _place.cross_size


def node_rank() -> int:
    """This node's number."""
    return current().node_rank


def num_nodes() -> int:
    """The number of nodes."""
    return current().num_nodes


def gpu() -> int | None:
    """The CUDA ordinal that this rank was given, if any."""
    ordinal = current().gpu
    return None if ordinal < 0 else ordinal
