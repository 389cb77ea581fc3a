"""What PyTorch calls, on the members only, for init_process_group and new_group."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
import torch.distributed as dist

from ..errors import ArgumentError
from .calls import ProcessGroupXrun
from .errors import as_backend_errors
from .meeting import meet


def _refuse_mixture(backend: object) -> None:
    """PyTorch would drop the other backends without a word, since this one is a whole group."""
    names = {pair.rpartition(":")[2] for pair in str(backend).lower().split(",")}
    if len(names) > 1:
        raise ArgumentError(
            f'xrun cannot share a process group, as in "{backend}"; use "xrun" for both CPU and '
            "CUDA tensors, or give the other backend its own group with new_group"
        )


def _all_gather_out(input: Any, size: int, group: Any, *, out: Any) -> Any:
    c10d = torch._C._distributed_c10d
    if isinstance(group, str):
        group = c10d._resolve_process_group(group)
    elif isinstance(group, torch.ScriptObject):
        group = dist.ProcessGroup.unbox(group)
    c10d._register_work(out, group._allgather_base(out, input))
    return out


@functools.cache
def _serve_compiled_all_gathers() -> object:
    """PyTorch's own kernel cannot reach a group in Python. This one serves every backend, as long
    as the result is kept."""
    name = "all_gather_into_tensor_out"
    is_needed = hasattr(torch.ops._c10d_functional, name)
    if not is_needed or not hasattr(torch._C._distributed_c10d, "_register_work"):
        return None
    library = torch.library.Library("_c10d_functional", "IMPL")
    for device in "CPU", "CUDA":
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"_c10d_functional::{name}", device):
            library.impl(name, _all_gather_out, device)
    return library


def create_group(options: Any, pg_options: object) -> ProcessGroupXrun:
    _refuse_mixture(sys._getframe(1).f_locals.get("backend"))
    if pg_options is not None:
        raise ArgumentError(f"xrun takes no pg_options, but got {type(pg_options).__name__}")
    _serve_compiled_all_gathers()
    world = dist.group.WORLD
    with as_backend_errors:
        if isinstance(world, ProcessGroupXrun):
            channel = world.collectives.part(options.global_ranks_in_group)
        else:
            channel = meet(options.store, options.group_rank, options.group_size)
        return ProcessGroupXrun(channel, options.store, options.timeout, options.group_id)
