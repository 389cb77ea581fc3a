"""Prints the seconds from $BEGAN until every rank has its first sum, and the job's memory then."""

import contextlib
import os
import re
import time
from pathlib import Path

import torch
import torch.distributed as dist


def kibibytes_of_job() -> int:
    """The PSS of all our user's processes on this lab node, except for the bench's own."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_ours = process.stat().st_uid == os.getuid()
            if is_ours and b"stopwatch.py" not in (process / "cmdline").read_bytes():
                sizes = re.findall(r"(?m)^Pss: *(\d+)", (process / "smaps_rollup").read_text())
                total += sum(map(int, sizes))
    return total


dist.init_process_group("gloo")
ones = torch.ones(1)
dist.all_reduce(ones)
seconds = torch.tensor(time.time() - float(os.environ["BEGAN"]))
dist.all_reduce(seconds, dist.ReduceOp.MAX)
if dist.get_rank() == 0:
    print(f"sum {ones.item():.0f} after {seconds.item():.3f} with {kibibytes_of_job()}", flush=True)
dist.barrier()
dist.destroy_process_group()
