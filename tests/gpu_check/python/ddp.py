"""A rank of a DistributedDataParallel job: ddp.py GPUS. With 0 GPUS it uses Gloo on the CPU.

It then trains the example with libxrun, whose communicator lives beside PyTorch's.
"""

import os
import sys

import train_torch
from libraries import PyTorch, gpu_of_rank
from torch import distributed
from training import STEPS, data_parallel, expect_the_weights_of_one_process
from verdicts import expect, run_checks

import xrun

GPU = gpu_of_rank(int(sys.argv[1]))
LIBRARY = PyTorch(GPU)
distributed.init_process_group("gloo" if GPU is None else "nccl")
RANK, SIZE = distributed.get_rank(), distributed.get_world_size()


def all_reduce():
    total = LIBRARY.make([RANK + 1], "float32")
    distributed.all_reduce(total)
    expect(total.tolist(), [SIZE * (SIZE + 1) // 2])


def example():
    LIBRARY.runtime.synchronize()  # one communicator's work ends before the other's begins
    expect_the_weights_of_one_process(train_torch.train(STEPS), SIZE, LIBRARY.device)


checks = [
    ("torch.distributed.all_reduce", all_reduce),
    ("DistributedDataParallel", lambda: data_parallel(RANK, SIZE, LIBRARY.device)),
    ("train_torch.py beside PyTorch's communicator", example),
    ("torch.distributed.all_reduce after libxrun's calls", all_reduce),
]
status = run_checks(checks, RANK, f"{LIBRARY.name} and {distributed.get_backend()}")
xrun.shutdown()
distributed.destroy_process_group()
if GPU is None:
    # PyTorch hangs if Python finalizes before Gloo's thread has freed its last tensor.
    sys.stdout.flush()
    os._exit(status)
sys.exit(status)
