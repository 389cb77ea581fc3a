"""Trains in each of PyTorch's parallel styles on "xrun" and on Gloo, and compares the weights.

usage: backend_training.py [cuda]

Gloo always trains on the CPU, since it lacks most calls for CUDA tensors.
"""

import contextlib
import sys

import torch
import torch.distributed as dist
from checks import run_checks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import xrun
import xrun.torch

xrun.init()
DEVICE = "cuda" if sys.argv[1:] == ["cuda"] else "cpu"
if DEVICE == "cuda":
    torch.cuda.set_device(xrun.gpu() or 0)
dist.init_process_group("xrun")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
GLOO = dist.new_group(backend="gloo")
WIDTH, STEPS = 8 * SIZE, 4
# Two numbers have one sum, but more depend on the order.
TOLERANCE = 0 if SIZE == 2 and DEVICE == "cpu" else 1e-5


def new_model(device, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH)).to(device)


def weights_of(model):
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    return torch.cat([parameter.detach().flatten().cpu() for parameter in whole])


def train(model, device, seed, steps=STEPS, step=None, context=None):
    """Gives the weights afterwards."""
    before = weights_of(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    generator = torch.Generator().manual_seed(seed)
    with context or contextlib.nullcontext():
        for _ in range(steps):
            inputs, targets = torch.randn(2, 4 * SIZE, WIDTH, generator=generator).to(device)
            optimizer.zero_grad()
            if step:
                step(inputs, targets)
            else:
                nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
    after = weights_of(model)
    assert (after - before).abs().max() > 1e-3
    return after


def against_gloo(style):
    def check():
        ours, gloos = style(dist.group.WORLD, DEVICE), style(GLOO, "cpu")
        torch.testing.assert_close(ours, gloos, rtol=0, atol=TOLERANCE)

    return check


def replicated(group, device, **options):
    model = new_model(device, seed=RANK)  # DDP hands out rank 0's
    return nn.parallel.DistributedDataParallel(model, process_group=group, **options)


@against_gloo
def check_ddp(group, device):
    return train(replicated(group, device, bucket_cap_mb=1e-4), device, RANK)


@against_gloo
def check_ddp_with_a_hook_and_a_search_for_unused_parameters(group, device):
    model = replicated(group, device, find_unused_parameters=True)
    model.register_comm_hook(group, default_hooks.allreduce_hook)
    return train(model, device, RANK)


@against_gloo
def check_compiled_ddp(group, device):
    """In its second step, DDP's C++ broadcasts from within the compiled function."""
    return train(torch.compile(replicated(group, device), backend="eager"), device, RANK)


def check_a_compiled_function_may_wait_for_a_work():
    @torch.compile(backend="eager")
    def doubled(work, tensor):
        work.wait()
        dist.barrier()
        return 2 * tensor

    flag = torch.tensor([RANK == 0], device=DEVICE)
    assert doubled(dist.all_reduce(flag, async_op=True), flag) == 2


def check_the_python_hook_that_compresses():
    def weights(group, device):
        model = replicated(group, device)
        model.register_comm_hook(group, default_hooks.fp16_compress_hook)
        return train(model, device, RANK)

    ours, gloos = weights(dist.group.WORLD, DEVICE), weights(GLOO, "cpu")
    torch.testing.assert_close(ours, gloos, rtol=0, atol=100 * TOLERANCE)


@against_gloo
def check_ddp_with_uneven_inputs(group, device):
    model = replicated(group, device)
    joining = model.join(divide_by_initial_world_size=False)
    return train(model, device, RANK, STEPS + RANK, context=joining)


@against_gloo
def check_fsdp2(group, device):
    model, mesh = new_model(device), DeviceMesh.from_group(group, device)
    for module in model[0], model[2], model:
        fully_shard(module, mesh=mesh)
    return train(model, device, RANK)


@against_gloo
def check_tensor_parallelism(group, device):
    styles = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    model = parallelize_module(new_model(device), DeviceMesh.from_group(group, device), styles)
    return train(model, device, 0)


@against_gloo
def check_pipelining(group, device):
    model = new_model(device, seed=RANK)
    stage = PipelineStage(model, RANK, SIZE, torch.device(device), group=group)
    schedule = Schedule1F1B(stage, 2 * SIZE, loss_fn=nn.functional.mse_loss)

    def step(inputs, targets):
        schedule.step(*[inputs] * stage.is_first, target=targets if stage.is_last else None)

    return train(model, device, 0, step=step)


run_checks(globals())
dist.destroy_process_group()
