"""A rank of a DistributedDataParallel job: ddp.py GPUS. With 0 GPUS it uses Gloo on the CPU.

It then trains the example with libxrun, whose communicator lives beside PyTorch's.
"""

import os
import sys

import torch
import train_torch
from libraries import PyTorch, gpu_of_rank
from torch import distributed
from verdicts import expect, run_checks

import xrun

STEPS = 20
GPU = gpu_of_rank(int(sys.argv[1]))
LIBRARY = PyTorch(GPU)
distributed.init_process_group("gloo" if GPU is None else "nccl")
RANK, SIZE = distributed.get_rank(), distributed.get_world_size()


def trained(model, ranks):
    """On the mean loss of those ranks' data."""
    optimizer = train_torch.make_optimizer(model)
    for step in range(STEPS):
        optimizer.zero_grad()
        losses = [train_torch.loss_of(model, step, rank, SIZE) for rank in ranks]
        (sum(losses) / len(losses)).backward()
        optimizer.step()
    return model


def expect_the_weights_of_one_process(model):
    alone = trained(train_torch.make_model(0).to(LIBRARY.device), range(SIZE))
    got, wanted = (torch.nn.utils.parameters_to_vector(m.parameters()) for m in (model, alone))
    difference = (got.cpu() - wanted.cpu()).abs().max().item()
    if not difference < 1e-4:
        raise AssertionError(f"a weight is {difference} away from that of one process")


def all_reduce():
    total = LIBRARY.make([RANK + 1], "float32")
    distributed.all_reduce(total)
    expect(total.tolist(), [SIZE * (SIZE + 1) // 2])


def data_parallel():
    model = train_torch.make_model(RANK).to(LIBRARY.device)
    expect_the_weights_of_one_process(
        trained(torch.nn.parallel.DistributedDataParallel(model), [RANK])
    )


def example():
    LIBRARY.runtime.synchronize()  # one communicator's work ends before the other's begins
    expect_the_weights_of_one_process(train_torch.train(STEPS))


checks = [
    ("torch.distributed.all_reduce", all_reduce),
    ("DistributedDataParallel", data_parallel),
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
