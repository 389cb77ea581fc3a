"""Data-parallel training with PyTorch and xrun's collectives.

xrun -np 4 python train_torch.py [--steps N] [--save FILE]
"""

from __future__ import annotations

import argparse

import torch

import xrun

BATCH = 32  # for each rank


def make_model(rank: int) -> torch.nn.Module:
    torch.manual_seed(rank)
    return torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))


def make_optimizer(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def loss_of(model: torch.nn.Module, step: int, rank: int, size: int) -> torch.Tensor:
    """On this rank's share of the step's data."""
    generator = torch.Generator().manual_seed(step * size + rank)
    inputs = torch.randn(BATCH, 8, generator=generator).to(next(model.parameters()).device)
    targets = inputs[:, :1].sin() + 0.5 * inputs[:, 1:2]
    return torch.nn.functional.mse_loss(model(inputs), targets)


def average_gradients(model: torch.nn.Module) -> None:
    """A parameter that is frozen, or that this rank's batch did not use, has no gradient."""
    parameters = list(model.parameters())
    used = xrun.allreduce(bytes(p.grad is not None for p in parameters), op=xrun.Max)
    with xrun.group():
        for parameter, used_by_any_rank in zip(parameters, used):
            if used_by_any_rank:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                xrun.allreduce_(parameter.grad)


def train(steps: int) -> torch.nn.Module:
    xrun.init()
    rank, size, gpu = xrun.rank(), xrun.size(), xrun.gpu()
    model = make_model(rank)
    if all(xrun.allgather_object(gpu is not None and torch.cuda.is_available())):
        torch.cuda.set_device(gpu)
        model.cuda()
    xrun.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = make_optimizer(model)

    for step in range(steps):
        optimizer.zero_grad()
        loss = loss_of(model, step, rank, size)
        loss.backward()
        average_gradients(model)
        optimizer.step()
        if step % 20 == 0 or step == steps - 1:
            mean_loss = xrun.allreduce(loss.item())
            if rank == 0:
                print(f"step {step}: loss {mean_loss:.5f}")

    xrun.wait(next(model.parameters()))  # on a GPU, a failure may show only now
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network on all ranks.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save", metavar="FILE", help="where rank 0 writes the weights")
    options = parser.parse_args()
    model = train(options.steps)
    if options.save and xrun.rank() == 0:
        torch.save(model.state_dict(), options.save)


if __name__ == "__main__":
    main()
