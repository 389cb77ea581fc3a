"""Gives a group's ranks a communicator: the launcher's world, or one met through PyTorch's store.

All must choose alike, so rank 0 invites the others, hears from each, and decides. The store may
hold the keys of earlier meetings, even broken ones, so each invitation has a name of its own.
"""

from __future__ import annotations

import contextlib
import ctypes
import ipaddress
import json
import os
import secrets
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch.distributed as dist

from .._library import Options, RendezvousOptions, lib
from .._store import RendezvousServer
from ..errors import ArgumentError, DeadlineError, Error
from .channel import Channel

_KEY_FILE_VARIABLE = "XRUN_OPT_RENDEZVOUS_KEY_FILE"


class Reply(NamedTuple):
    is_launchers_rank: bool
    machine: str


class Decision(NamedTuple):
    port: int = 0  # of rank 0's server; 0 for the launcher's world
    host: str = ""  # empty for the host of PyTorch's store
    key: str = ""  # empty for the user's key file


def place_under_pmix() -> tuple[str, str] | None:
    """Rank and size, found without waiting for anybody."""
    environment = os.environ
    is_slurms = environment.get("PMIX_NAMESPACE", "").startswith("slurm.")
    size = environment.get("SLURM_STEP_NUM_TASKS" if is_slurms else "OMPI_COMM_WORLD_SIZE")
    return (environment["PMIX_RANK"], size) if size and "PMIX_RANK" in environment else None


def _place_in_launchers_world() -> tuple[str, str] | None:
    """In the world that xrun_init would find."""
    environment = os.environ
    if environment.get("XRUN_OPT_RENDEZVOUS"):
        return None  # only that server knows
    if "XRUN_RANK" in environment and environment.get("PMIX_NAMESPACE", "xrun-")[:5] == "xrun-":
        return environment["XRUN_RANK"], environment.get("XRUN_SIZE", "")
    return place_under_pmix()


def _own_reply(rank: int, size: int) -> Reply:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    machine = f"{boot} {os.stat('/proc/self/ns/net').st_ino}"
    return Reply(_place_in_launchers_world() == (str(rank), str(size)), machine)


def _tcp_store_under(store: Any) -> Any:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return store if isinstance(store, dist.TCPStore) else None


def _address_for_others(store: Any) -> str:
    """The one from which this rank reaches the store. Connecting a UDP socket sends nothing."""
    tcp_store = _tcp_store_under(store)
    if tcp_store is None:
        return socket.gethostname()
    for family, kind, _, _, target in socket.getaddrinfo(
        tcp_store.host, tcp_store.port, type=socket.SOCK_DGRAM
    ):
        with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
            probe.connect(target)
            address: str = probe.getsockname()[0]
            return "" if ipaddress.ip_address(address).is_loopback else address
    return socket.gethostname()


@contextlib.contextmanager
def _file_with(key: str) -> Iterator[str]:
    """The user's own comes first, since anybody may have written to the store."""
    if own := os.environ.get(_KEY_FILE_VARIABLE):
        yield own
        return
    if not key:
        raise ArgumentError(f"{_KEY_FILE_VARIABLE} is set on rank 0, but not on this rank")
    with tempfile.TemporaryFile("w") as nameless:
        print(key, file=nameless, flush=True)
        yield f"/proc/self/fd/{nameless.fileno()}"


def _start_server(host: str, key_file: str, size: int) -> RendezvousServer:
    """xrun_init reports a range that is malformed."""
    first, _, last = os.environ.get("XRUN_OPT_PORT_RANGE", "").strip().partition("-")
    ports = range(int(first), int(last) + 1) if first.isdecimal() and last.isdecimal() else None
    *spare, final = ports or [0]
    for port in spare:
        with contextlib.suppress(Error):
            return RendezvousServer(f"{host}:{port}", key_file, size)
    return RendezvousServer(f"{host}:{final}", key_file, size)


def _join(store: Any, rank: int, decision: Decision) -> Channel:
    options = Options(ctypes.sizeof(Options))
    if not decision.port:
        return Channel({}, lib.xrun_init, options)
    host = decision.host or _tcp_store_under(store).host
    address = f"[{host}]:{decision.port}" if ":" in host else f"{host}:{decision.port}"
    with _file_with(decision.key) as key_file:
        words = os.fsencode(address), os.fsencode(key_file)
        options.rendezvous = ctypes.pointer(
            RendezvousOptions(ctypes.sizeof(RendezvousOptions), *words, rank)
        )
        return Channel({}, lib.xrun_init, options)


def _reply_of(rank: int, store: Any, invitation: str) -> Reply:
    try:
        return Reply(*json.loads(store.get(f"{invitation}/reply/{rank}")))
    except RuntimeError as error:
        error.args = (f"rank {rank} has not joined the process group: {error}",)
        raise


def _invite(store: Any, size: int) -> Channel:
    invitation = secrets.token_hex(8)
    store.set("invitation", invitation)
    replies = [
        _own_reply(0, size),
        *(_reply_of(rank, store, invitation) for rank in range(1, size)),
    ]
    decision = Decision()
    with contextlib.ExitStack() as until_all_have_met:
        if not all(reply.is_launchers_rank for reply in replies):
            key = "" if os.environ.get(_KEY_FILE_VARIABLE) else secrets.token_hex(32)
            local = "127.0.0.1" if len({reply.machine for reply in replies}) == 1 else ""
            with _file_with(key) as key_file:
                server = until_all_have_met.enter_context(_start_server(local, key_file, size))
            decision = Decision(server.port, local or _address_for_others(store), key)
        store.set(f"{invitation}/decision", json.dumps(decision))
        store.add(f"{invitation}/decided", 1)
        return _join(store, 0, decision)


def _await_decision(store: Any, rank: int, size: int) -> Decision:
    deadline = time.monotonic() + store.timeout.total_seconds()
    seen, is_new, pause = "", False, 0.001
    while time.monotonic() < deadline:
        invitation = store.get("invitation").decode()
        if invitation != seen:
            seen, is_new = invitation, store.add(f"{invitation}/seen/{rank}", 1) == 1
            if is_new:
                store.set(f"{invitation}/reply/{rank}", json.dumps(_own_reply(rank, size)))
        if is_new and store.add(f"{invitation}/decided", 0):
            return Decision(*json.loads(store.get(f"{invitation}/decision")))
        time.sleep(pause)
        pause = min(1.3 * pause, 0.2)
    raise DeadlineError(
        f"not all {size} ranks joined the process group within {store.timeout}; "
        "rank 0, if it came, names one that is missing"
    )


def meet(store: Any, rank: int, size: int) -> Channel:
    store = dist.PrefixStore(f"xrun/{size}", store)
    if rank == 0:
        return _invite(store, size)
    return _join(store, rank, _await_decision(store, rank, size))
