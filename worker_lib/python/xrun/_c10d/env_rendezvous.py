"""Lets init_process_group do without RANK and MASTER_ADDR under `srun --mpi=pmix` or mpirun."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist

from .._store import Store
from .meeting import place_under_pmix


def _store_through_pmix(timeout: timedelta) -> tuple[Any, int, int]:
    with Store() as ranks:
        host, size = ranks.peer(0).address, ranks.size
        if ranks.rank == 0:
            store = dist.TCPStore(host, 0, size, True, timeout, wait_for_workers=False)
        port = int(ranks.allgather(str(store.port) if ranks.rank == 0 else "")[0])
        if ranks.rank != 0:
            store = dist.TCPStore(host, port, size, False, timeout)
        ranks.fence()  # rank 0 may drop its store at once
        return store, ranks.rank, size


def _is_pmix_world(url: str) -> bool:
    """Whether what the program has said of its rank and size, if anything, is what PMIx says."""
    place = place_under_pmix()
    query = dict(parse_qsl(urlparse(url).query))
    return place is not None and all(
        query.get(name, os.environ.get(name.upper(), value)) == value
        for name, value in zip(("rank", "world_size"), place)
    )


def extend_env_rendezvous() -> None:
    """Nothing changes for a program that PyTorch's own handler would not have refused."""
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    pytorchs = handlers["env"]

    def handler(url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
        try:
            yield from pytorchs(url, **options)
            return
        except ValueError as error:
            if "not set" not in str(error) or not _is_pmix_world(url):
                raise
        yield _store_through_pmix(options.get("timeout", dist.constants.default_pg_timeout))

    if place_under_pmix() is not None:
        handlers["env"] = handler
