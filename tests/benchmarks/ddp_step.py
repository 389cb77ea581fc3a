"""A rank of a small DistributedDataParallel job. It prints the mean time of a step, in ms.

usage: ddp_step.py [BACKEND]

A median would hide what the watch does only now and then.
"""

import gc
import os
import sys
import time

import torch

WARM_UP, STEPS = 20, 300
WIDTH, LAYERS, BATCH = 512, 4, 64

torch.set_num_threads(1)
backend = sys.argv[1] if sys.argv[1:] else "gloo"
if backend == "xrun":
    __import__("xrun.torch")
torch.distributed.init_process_group(backend)
layers = [part for _ in range(LAYERS) for part in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU())]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
inputs = torch.randn(BATCH, WIDTH)


def milliseconds_for_each(steps: int) -> float:
    began = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        model(inputs).sum().backward()
        optimizer.step()
    return (time.perf_counter() - began) / steps * 1e3


milliseconds_for_each(WARM_UP)
mean = milliseconds_for_each(STEPS)
# A recorder that has given up costs nothing.
logs = [each for each in gc.get_objects() if type(each).__module__ == "_xrun_watch.log"]
if not all(getattr(log, "is_recording", True) for log in logs):
    sys.exit("the watch gave up")
if torch.distributed.get_rank() == 0:
    print(f"step {mean}\nready size={torch.distributed.get_world_size()}", flush=True)
torch.distributed.barrier()
os._exit(0)  # PyTorch hangs if Python finalizes before Gloo's thread has freed its last tensor
