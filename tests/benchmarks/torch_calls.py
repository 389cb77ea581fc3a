"""Times torch.distributed's collectives on CPU tensors. Prints "operation bytes microseconds".

usage: torch_calls.py BACKEND
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable

import torch
import torch.distributed as dist

if sys.argv[1] == "xrun":
    __import__("xrun.torch")

warnings.simplefilter("ignore", FutureWarning)  # older versions have only these names
dist.init_process_group(sys.argv[1])
rank, size = dist.get_rank(), dist.get_world_size()


def report(nbytes: int, name: str, function: Callable[..., object], *tensors: object) -> None:
    repeats = 50 if nbytes <= 1 << 16 else 10 if nbytes <= 1 << 20 else 2
    batches = []
    for _ in range(6):
        dist.barrier()
        start = time.perf_counter()
        for _ in range(repeats):
            function(*tensors)
        batches.append((time.perf_counter() - start) / repeats)
    if rank == 0:
        print(name, nbytes, f"{statistics.median(batches[1:]) * 1e6:.1f}", flush=True)


for nbytes in (1 << 10, 1 << 16, 1 << 20, 1 << 24):
    share = nbytes // 4 // size
    whole, other = torch.zeros(share * size), torch.ones(share * size)
    part = torch.full((share,), float(rank))
    report(nbytes, "all_reduce", dist.all_reduce, whole)
    dist.all_reduce(other)
    assert other.eq(size).all()
    report(nbytes, "all_gather", dist.all_gather_into_tensor, whole, part)
    assert whole.view(size, share)[:, 0].tolist() == list(range(size))
    report(nbytes, "reduce_scatter", dist.reduce_scatter_tensor, part, other)
    assert part.eq(size * size).all()
    report(nbytes, "all_to_all", dist.all_to_all_single, other, whole)
    assert other.eq(rank).all()
if rank == 0:
    print(f"ready size={size}", flush=True)
dist.destroy_process_group()
