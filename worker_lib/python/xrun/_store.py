"""The rendezvous of xrun/rendezvous.h: who is where, and a key-value store."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple, Union

from ._handle import Handle, check
from ._library import (
    LARGEST_INT,
    Blob,
    PeerFacts,
    RendezvousOptions,
    checked_int,
    checked_seconds,
    checked_text,
    lib,
)
from .errors import ArgumentError

Value = Union[str, bytes, bytearray, memoryview]


def _sized(value: Value) -> tuple[bytes, int]:
    if not isinstance(value, (str, bytes, bytearray, memoryview)):
        raise ArgumentError(f"a value must be bytes or a str, not {type(value).__name__}")
    data = value.encode() if isinstance(value, str) else bytes(value)
    return data, len(data)


def _key_file(path: str | os.PathLike[str]) -> bytes:
    return checked_text(os.fspath(path), "key_file")


class Peer(NamedTuple):
    """Where a rank is. Other nodes have reached it at `address`, which `interface` has."""

    node_rank: int
    local_rank: int
    host: str
    address: str
    interface: str


class Store:
    """Keys that all ranks share. It needs no init(), and serves one call at a time.

    Making one waits for all ranks. The arguments name an xrun-rendezvous server and this process's
    rank there; by default the world is found as init() finds it. Values are bytes, and a str is
    stored as UTF-8.
    """

    def __init__(
        self,
        server: str | None = None,
        key_file: str | os.PathLike[str] | None = None,
        rank: int | None = None,
    ) -> None:
        options = RendezvousOptions(
            ctypes.sizeof(RendezvousOptions),
            None if server is None else checked_text(server, "server"),
            None if key_file is None else _key_file(key_file),
            -1 if rank is None else checked_int(rank, "rank", 0, LARGEST_INT),
        )
        self._handle = Handle("store", lib.xrun_rendezvous_close, lib.xrun_rendezvous_abort)
        self._handle.open(lib.xrun_rendezvous_open, options)
        pointer = self._handle.pointer
        self.rank: int = lib.xrun_rendezvous_rank(pointer)
        self.size: int = lib.xrun_rendezvous_size(pointer)
        self.local_rank: int = lib.xrun_rendezvous_local_rank(pointer)
        self.local_size: int = lib.xrun_rendezvous_local_size(pointer)
        self.node_rank: int = lib.xrun_rendezvous_node_rank(pointer)
        self.num_nodes: int = lib.xrun_rendezvous_num_nodes(pointer)

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        check(function(self._handle.pointer, *arguments))

    def peer(self, rank: int) -> Peer:
        """Describes any rank, without waiting."""
        facts = PeerFacts(ctypes.sizeof(PeerFacts))
        with self._handle.turn():
            self._call(lib.xrun_rendezvous_peer, checked_int(rank, "rank", 0, self.size - 1), facts)
            texts = map(os.fsdecode, (facts.host, facts.address, facts.interface_name))
            return Peer(facts.node_rank, facts.local_rank, *texts)

    def put(self, key: str, value: Value) -> None:
        """All ranks see the value once this returns."""
        with self._handle.turn():
            self._call(lib.xrun_rendezvous_put, checked_text(key, "a key"), *_sized(value))

    def get(self, key: str, timeout: float | None = None) -> bytes:
        """Waits for the key, or raises DeadlineError and stays usable.

        A timeout of 0 looks once, and None means xrun's --init-timeout.
        """
        seconds = -1 if timeout is None else checked_seconds(timeout, "timeout")
        value = Blob()
        with self._handle.turn():
            self._call(lib.xrun_rendezvous_get, checked_text(key, "a key"), seconds, value)
            return value.copy()

    def add(self, key: str, amount: int = 1) -> int:
        """Adds to a counter, which is kept in decimal and starts at 0, and gives the sum."""
        amount = checked_int(amount, "amount", -(2**63), 2**63 - 1)
        total = ctypes.c_int64()
        with self._handle.turn():
            self._call(lib.xrun_rendezvous_add, checked_text(key, "a key"), amount, total)
        return total.value

    def compare_and_set(
        self, key: str, expected: Value | None, desired: Value
    ) -> tuple[bool, bytes | None]:
        """Sets the key if it holds `expected`, where None means absent.

        Gives whether it did, and the value afterwards.
        """
        values = *((None, 0) if expected is None else _sized(expected)), *_sized(desired)
        was_set, now = ctypes.c_int(), Blob()
        with self._handle.turn():
            name = checked_text(key, "a key")
            self._call(lib.xrun_rendezvous_compare_and_set, name, *values, was_set, now)
            return bool(was_set.value), now.copy() if now.data else None

    def fence(self) -> None:
        """Returns when all ranks have called it."""
        with self._handle.turn():
            self._call(lib.xrun_rendezvous_fence)

    def allgather(self, value: Value) -> list[bytes]:
        """Every rank's small value, in the order of ranks."""
        blobs = (Blob * self.size)()
        with self._handle.turn():
            self._call(lib.xrun_rendezvous_allgather, *_sized(value), blobs)
            return [blob.copy() for blob in blobs]

    def close(self) -> None:
        """Waits for nobody. The others can still read this rank's keys."""
        self._handle.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RendezvousServer:
    """What the program xrun-rendezvous does, on a thread of this process.

    `address` is "host:port", or ":port" for all addresses, and port 0 is any free one. A key file
    that does not exist is made.
    """

    def __init__(self, address: str, key_file: str | os.PathLike[str], ranks: int) -> None:
        self._handle = Handle("server", lib.xrun_rendezvous_server_stop)
        self._handle.open(
            lib.xrun_rendezvous_server_start,
            checked_text(address, "address"),
            _key_file(key_file),
            checked_int(ranks, "ranks", 1, LARGEST_INT),
        )
        self.port: int = lib.xrun_rendezvous_server_port(self._handle.pointer)

    def close(self) -> None:
        """Ranks that have joined carry on without it."""
        self._handle.close()

    def __enter__(self) -> RendezvousServer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
