"""A rank whose calls xrun watches: watched.py skip|sound GPUS. With 0 GPUS it uses Gloo.

With `skip` the last rank leaves out the one call of 43520 elements, and goes to sleep.
"""

import os
import sys
import time

from libraries import PyTorch, gpu_of_rank
from torch import distributed
from verdicts import expect

GPU = gpu_of_rank(int(sys.argv[2]))
LIBRARY = PyTorch(GPU)
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def all_reduce(elements):
    total = LIBRARY.zeros(elements) + 1
    distributed.all_reduce(total)
    expect(total[:1].tolist(), [SIZE])  # NCCL's rank waits here, and not in the call


# Otherwise a sound job would pass for lack of a watcher.
watcher = sys.modules.get("_xrun_watch.torch_world")
if watcher is None:
    sys.exit("gpu-check: xrun's Python hook did not run")
if obstacle := watcher.obstacle():
    sys.exit(f"gpu-check: xrun cannot watch {LIBRARY.name}: {obstacle}")

if GPU is None:
    distributed.init_process_group("gloo")
else:
    # With device_id, NCCL starts here and not in the first call, which --stall-timeout limits.
    distributed.init_process_group("nccl", device_id=LIBRARY.device)
for _ in range(5):
    all_reduce(1000)
if sys.argv[1] == "skip" and RANK == SIZE - 1:
    time.sleep(3600)
all_reduce(43520)
# Each rank is late in turn, so that the watch sees waits but no straggler.
for step in range(2 * SIZE):
    if step % SIZE == RANK:
        time.sleep(0.1 if GPU is None else 1.5)
    all_reduce(1000)
distributed.destroy_process_group()
