"""The example's model, trained on several ranks and held against one process."""

import torch
import train_torch

STEPS = 20


def trained(model, ranks, size, optimizer=None):
    """On the mean loss of those ranks' data."""
    optimizer = optimizer or train_torch.make_optimizer(model)
    for step in range(STEPS):
        optimizer.zero_grad()
        losses = [train_torch.loss_of(model, step, rank, size) for rank in ranks]
        (sum(losses) / len(losses)).backward()
        optimizer.step()
    return model


def expect_the_weights_of_one_process(model, size, device, tolerance=1e-4):
    alone = trained(train_torch.make_model(0).to(device), range(size), size)
    got, wanted = (torch.nn.utils.parameters_to_vector(m.parameters()) for m in (model, alone))
    difference = (got.cpu() - wanted.cpu()).abs().max().item()
    if not difference < tolerance:
        raise AssertionError(f"a weight is {difference} away from that of one process")


def data_parallel(rank, size, device):
    model = torch.nn.parallel.DistributedDataParallel(train_torch.make_model(rank).to(device))
    expect_the_weights_of_one_process(trained(model, [rank], size), size, device)
