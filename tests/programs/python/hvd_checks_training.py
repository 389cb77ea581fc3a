"""Training with xrun.torch, against one process that trains on every rank's batches.

usage: hvd_checks_training.py cpu | cuda
"""

import copy
import os
import time
import warnings

import hvd_checks_calls
import torch
from checks import raises, refused, run_checks
from hvd_checks_calls import DEVICE, LAST, RANK, SIZE, of_rank, same
from torch import nn

import xrun
import xrun.torch as hvd

os.environ["HOROVOD_FUSION_THRESHOLD"] = "100"  # a bucket for each layer
warnings.simplefilter("error", UserWarning)


def two_models(*middle):
    torch.manual_seed(RANK)
    layers = nn.Linear(4, 6), *middle, nn.Tanh(), nn.Linear(6, 6), nn.Linear(6, 6)
    model = nn.Sequential(*layers).to(DEVICE)
    hvd.broadcast_parameters(model.state_dict(), 0)
    return model, copy.deepcopy(model)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def distributed(model, **options):
    return hvd.DistributedOptimizer(sgd(model), model.named_parameters(), **options)


def loss_of(model, rank, step=0):
    return model(of_rank(rank, 3 + step, 4) / 9).square().mean()


def step_alone(optimizer, losses):
    optimizer.zero_grad()
    (sum(losses) / SIZE).backward()
    optimizer.step()


def await_reduction(parameter, reference):
    deadline = time.monotonic() + 30
    while not torch.allclose(parameter.grad, reference.grad, atol=1e-6):
        assert time.monotonic() < deadline
        time.sleep(0.001)


def check_gradients_are_reduced_during_the_backward_pass():
    model, alone = two_models()
    optimizer = distributed(model)
    step_alone(sgd(alone), [loss_of(alone, rank) for rank in range(SIZE)])
    model[0].weight.register_hook(lambda _: await_reduction(model[-1].weight, alone[-1].weight))
    loss_of(model, RANK).backward()
    optimizer.step()
    same(model.state_dict(), alone.state_dict())


def check_a_layer_that_only_one_rank_uses_and_one_that_thaws():
    model, alone = two_models()
    for each in model, alone:
        each[0].requires_grad_(False)
    optimizer, reference = distributed(model, groups=[[model[2].bias, model[0].bias]]), sgd(alone)
    for step in range(4):
        for each in model, alone:
            each[0].requires_grad_(step > 1)
        optimizer.zero_grad()
        loss = loss_of(model if step % SIZE == RANK else model[:-1], RANK, step)
        loss.backward()
        hvd.allreduce(loss.detach())
        optimizer.step()
        parts = [alone if step % SIZE == rank else alone[:-1] for rank in range(SIZE)]
        step_alone(reference, [loss_of(part, rank, step) for rank, part in enumerate(parts)])
    same(model.state_dict(), alone.state_dict())


def check_a_parameter_that_is_frozen_after_wrapping():
    model, alone = two_models()
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1, weight_decay=1))
    reference = torch.optim.SGD(alone.parameters(), 0.1, weight_decay=1)
    for step, is_frozen in enumerate([True, True, False, True]):
        for each in model, alone:
            each[0].requires_grad_(not is_frozen)
            each[-1].bias.requires_grad_(not is_frozen)
        step_alone(reference, [loss_of(alone, rank, step) for rank in range(SIZE)])
        optimizer.zero_grad()
        loss_of(model, RANK, step).backward()
        if step == 1:
            await_reduction(model[-1].weight, alone[-1].weight)
        model[0].requires_grad_(False)  # a gradient that it has by now still counts
        optimizer.step()
        assert (model[-1].bias.grad is None) == is_frozen
    same(model.state_dict(), alone.state_dict())


def check_tied_weights_are_sent_once():
    tied = of_rank(RANK, 3)
    names = ["first", f"only on rank {RANK}"]  # that one would match no other rank's call
    hvd.broadcast_parameters({name: tied.detach() for name in names[:: -1 if RANK else 1]}, LAST)
    same(tied, of_rank(LAST, 3))


def check_compression_a_closure_and_step_hooks():
    model, alone = two_models()
    optimizer, steps = distributed(model, compression=hvd.Compression.fp16), []
    optimizer.register_step_post_hook(lambda *_: steps.append(1))
    optimizer.step(lambda: loss_of(model, RANK).backward())
    step_alone(sgd(alone), [loss_of(alone, rank) for rank in range(SIZE)])
    torch.testing.assert_close(model.state_dict(), alone.state_dict(), rtol=0, atol=1e-3)
    same(model[0].weight.grad, model[0].weight.grad.half().float())
    assert steps == [1]


def check_an_overflow_on_one_rank_makes_every_scaler_skip():
    model, alone = two_models()
    optimizer, reference = distributed(model), sgd(alone)
    scaler = torch.amp.GradScaler(DEVICE.type, init_scale=8)
    for factor in float("inf"), 1:
        optimizer.zero_grad()
        scaler.scale(loss_of(model, RANK) * (factor if RANK == LAST else 1)).backward()
        optimizer.synchronize()
        scaler.unscale_(optimizer)
        with optimizer.skip_synchronize():
            scaler.step(optimizer)
        scaler.update()
    step_alone(reference, [loss_of(alone, rank) for rank in range(SIZE)])
    same(model.state_dict(), alone.state_dict())
    assert scaler.get_scale() == 4


def check_sparse_gradients():
    for as_dense in False, True:
        torch.manual_seed(0)
        table = nn.Embedding(9, 2, sparse=True).to(DEVICE)
        optimizer = hvd.DistributedOptimizer(sgd(table), sparse_as_dense=as_dense)
        rows = [of_rank(rank, 3, dtype=torch.int64) for rank in range(SIZE)]
        for users in [0], range(SIZE), [LAST]:
            optimizer.zero_grad()
            if RANK in users:
                table(rows[RANK]).sum().backward()
            optimizer.synchronize()
            uses = torch.cat([rows[rank] for rank in users]).bincount(minlength=9)
            same(table.weight.grad.to_dense()[:, 0], uses / SIZE)


def check_each_rank_begins_with_another_sparse_table():
    tables = nn.ModuleList(nn.Embedding(2, 1, sparse=True) for _ in range(SIZE)).to(DEVICE)
    scale = nn.Parameter(torch.ones(1, device=DEVICE))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([scale, *tables.parameters()], 1))
    ((RANK + 1) * tables[RANK](torch.tensor([1], device=DEVICE)) + RANK * scale).sum().backward()
    optimizer.synchronize()
    assert scale.grad.item() == LAST / 2
    for rank, table in enumerate(tables):
        assert table.weight.grad.is_sparse
        same(table.weight.grad.to_dense().cpu(), torch.tensor([[0], [(rank + 1) / SIZE]]))


def check_sync_batch_norm_with_uneven_batches():
    for options in {}, {"momentum": None, "affine": False}:
        ours = hvd.SyncBatchNorm(3, **options).to(DEVICE)
        alone = nn.BatchNorm1d(3, **options).to(DEVICE)
        sizes = [2 * rank for rank in range(SIZE)]
        for step in range(2):
            whole = (of_rank(step, sum(sizes), 3, 5) + 50).requires_grad_()
            weights = of_rank(7, sum(sizes), 3, 5)
            batch = whole.detach().split(sizes)[RANK].requires_grad_()
            result, expected = ours(batch), alone(whole)
            (result * weights.split(sizes)[RANK]).sum().backward()
            (expected * weights).sum().backward()
            same(result, expected.split(sizes)[RANK])
            same(batch.grad, whole.grad.split(sizes)[RANK])
        same(ours.state_dict(), alone.state_dict())
        for mine, its in zip(ours.parameters(), alone.parameters()):
            summed = hvd.allreduce(mine.grad, op=hvd.Sum)
            torch.testing.assert_close(summed, its.grad, rtol=1e-3, atol=1e-3)
        same(ours.eval()(whole), alone.eval()(whole))


def check_ranks_with_fewer_batches_join():
    model, alone = two_models()
    optimizer, reference = distributed(model), sgd(alone)
    normalize = hvd.SyncBatchNorm(4).to(DEVICE)
    for step in range(RANK + 1):
        optimizer.zero_grad()
        normalize(of_rank(RANK, 3, 4).requires_grad_()).sum().backward()
        loss_of(model, RANK, step).backward()
        optimizer.step()
    hvd.broadcast_parameters(model.state_dict(), hvd.join())
    for step in range(SIZE):
        step_alone(reference, [loss_of(alone, rank, step) for rank in range(step, SIZE)])
    same(model.state_dict(), alone.state_dict())


def check_only_the_root_has_loaded_a_checkpoint():
    model, _ = two_models()
    saved = torch.optim.Adam(model.parameters(), lr=0.5)
    step_alone(saved, [loss_of(model, 0)])
    optimizer = hvd.DistributedOptimizer(torch.optim.Adam(model.parameters()))
    if RANK == LAST:
        optimizer.load_state_dict(saved.state_dict())
    hvd.broadcast_optimizer_state(optimizer, LAST)
    same(optimizer.state_dict(), saved.state_dict())
    with raises(UserWarning, "drops the optimizer's state"):
        hvd.DistributedOptimizer(saved)


def check_misuse_of_the_optimizer():
    model, _ = two_models()
    with refused("parameter 0 of group 0 is not in named_parameters"):
        hvd.DistributedOptimizer(sgd(model), model[1:].named_parameters())
    optimizer = distributed(model)
    loss_of(model, RANK).backward()
    with raises(AssertionError, "zero_grad() came between"):
        optimizer.zero_grad()
    with raises(AssertionError, "backward_passes_per_step is 1"):
        loss_of(model, RANK).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        optimizer.synchronize()
        optimizer.step()
    assert "before clipping" in str(caught[0].message)
    assert "skip_synchronize" in str(caught[-1].message)


def check_models_that_differ():
    model = nn.Linear(2, 3 if RANK else 2).to(DEVICE)
    with raises(xrun.MismatchError, "broadcast 'weight'", "[2, 2]", "[3, 2]"):
        hvd.broadcast_parameters(model.state_dict(), 0)
    with raises(xrun.MismatchError, "ranks 0 and 1 have different parameters"):
        hvd.broadcast_optimizer_state(sgd(model), 0)
    with raises(xrun.MismatchError, "the gradients of 'bias' and 1 more", "[2]", "[3]"):
        distributed(model).step()


run_checks(vars(hvd_checks_calls) | globals())
