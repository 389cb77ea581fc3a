"""The training loops of the manual and of the example, beside DistributedDataParallel, on a model
whose parameters do not all get a gradient. The argument is the manual's file."""

import re
import sys
from pathlib import Path

import torch
import train_torch
from checks import refused, run_checks

import xrun

xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
STEPS = 12


class Model(torch.nn.Module):
    """The heads have one shape, so a rank that sums the wrong one gets no error."""

    def __init__(self, rank):
        super().__init__()
        torch.manual_seed(rank)
        self.frozen = torch.nn.Linear(8, 8).requires_grad_(False)
        self.never_used = torch.nn.Linear(8, 1)
        self.shared = torch.nn.Linear(8, 8)
        self.heads = torch.nn.ModuleList(torch.nn.Linear(8, 1) for _ in range(3))

    def forward(self, inputs):
        head = self.heads[int(inputs[0, 0].abs() * 100) % len(self.heads)]
        return head(self.shared(self.frozen(inputs)).tanh())


def make_optimizer(model):
    """It moves a parameter whose gradient is zero, but not one that has none."""
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.1)


def loss_of(model, step):
    return train_torch.loss_of(model, step, RANK, SIZE)


def weights_from_distributed_data_parallel():
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Model(RANK), find_unused_parameters=True)
    optimizer = make_optimizer(model)
    for step in range(STEPS):
        optimizer.zero_grad()
        loss_of(model, step).backward()
        optimizer.step()
    return model.module.state_dict()


EXPECTED = weights_from_distributed_data_parallel()


def check_that_the_ranks_use_different_heads():
    model = Model(RANK)
    used = []
    for step in range(STEPS):
        model.zero_grad()
        loss_of(model, step).backward()
        used.append(tuple(head.weight.grad is not None for head in model.heads))
    assert len(set(xrun.allgather_object(tuple(used)))) == SIZE


def check_the_manual():
    section = Path(sys.argv[1]).read_text().split("## Training with PyTorch\n")[1]
    code = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    model = Model(RANK)
    names = {"model": model, "optimizer": make_optimizer(model), "loss_of": loss_of}
    exec(code, names | {"batches": range(STEPS)})
    torch.testing.assert_close(model.state_dict(), EXPECTED, rtol=0, atol=1e-5)


def check_the_example():
    train_torch.make_model, train_torch.make_optimizer = Model, make_optimizer
    torch.testing.assert_close(train_torch.train(STEPS).state_dict(), EXPECTED, rtol=0, atol=1e-5)


def check_that_a_missing_gradient_is_explained():
    with refused("frozen or unused parameter"):
        xrun.allreduce_(Model(RANK).frozen.weight.grad)


run_checks(globals())
torch.distributed.destroy_process_group()
