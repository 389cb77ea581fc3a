"""Runs each case with Horovod and with xrun.torch, and compares what they give."""

import functools
import inspect
import time

import horovod.torch as horovod
import torch
from checks import run_checks
from torch import nn

import xrun
import xrun.torch

xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
ODD_RANKS_OUT = {}
for module in horovod, xrun.torch:
    ODD_RANKS_OUT[module] = module.ProcessSet([0, SIZE - 1] if SIZE > 2 else [1])
    module.init(process_sets=[ODD_RANKS_OUT[module]])


def alike(case):
    @functools.wraps(case)
    def check():
        results = []
        for hvd in xrun.torch, horovod:
            torch.manual_seed(RANK)
            results.append(list(case(hvd)))
        assert len(results[0]) == len(results[1])
        for index, (ours, theirs) in enumerate(zip(*results)):
            what = f"result {index} of {case.__name__}"
            assert isinstance(ours, type(theirs)), f"{what}: {ours} for {theirs}"
            torch.testing.assert_close(ours, theirs, msg=lambda text, at=what: f"{at}: {text}")

    return check


def numbers(*shape, dtype=torch.float32):
    return torch.randint(-8, 9, shape).to(dtype)


def parameters_of(function, hvd):
    """Each default is given by its name in the module, since the objects differ."""
    names = ["Average", "global_process_set"]
    known = {id(getattr(hvd, name)): name for name in names} | {id(hvd.Compression.none): "none"}
    return [
        (
            name,
            known.get(id(it.default), it.default)
            if name != "num_groups" and name != "root_rank"
            else it.default,
        )
        for name, it in inspect.signature(function).parameters.items()
    ]


def check_every_name_with_its_parameters_and_defaults():
    for name in dir(horovod):
        if name.startswith("_") or name in ("check_extension", "mpi_lib_v2"):  # its internals
            continue
        theirs, ours = getattr(horovod, name), getattr(xrun.torch, name)
        if name == "SyncBatchNorm":
            assert parameters_of(ours, xrun.torch)[:5] == parameters_of(theirs, horovod)
        elif inspect.isroutine(theirs) and name not in ("init", "shutdown"):  # these take *args
            assert parameters_of(ours, xrun.torch) == parameters_of(theirs, horovod), name


@alike
def check_places(hvd):
    for name in "rank", "size", "local_rank", "local_size", "cross_rank", "cross_size":
        yield getattr(hvd, name)()


@alike
def check_allreduce(hvd):
    for dtype in torch.float32, torch.float64, torch.int32, torch.int64:
        for op in hvd.Sum, hvd.Average, hvd.Min, hvd.Max, hvd.Product:
            yield hvd.allreduce(numbers(5, 3, dtype=dtype), op=op)
        yield hvd.allreduce_(numbers(7, dtype=dtype), prescale_factor=0.5, postscale_factor=3)
    yield hvd.allreduce(numbers(), average=False)
    yield hvd.allreduce(numbers(9), op=hvd.Sum, compression=hvd.Compression.fp16)
    yield hvd.grouped_allreduce([numbers(3), numbers(20000)], postscale_factor=0.1)
    yield hvd.grouped_allreduce_([numbers(3), numbers(2, 2)], op=hvd.Max)
    yield hvd.synchronize(hvd.grouped_allreduce_async([numbers(3), numbers(4)]))
    sparse = (numbers(6, 2) * (numbers(6, 1) > 0)).to_sparse(1)
    yield hvd.sparse_allreduce_async(sparse, "sparse", hvd.Average)().to_dense()


@alike
def check_uneven_calls(hvd):
    yield hvd.allgather(numbers(RANK, 2))
    yield hvd.grouped_allgather([numbers(RANK + 1), numbers(2, 3)])
    yield hvd.broadcast(numbers(4, dtype=torch.int64), SIZE - 1)
    yield hvd.alltoall(numbers(2 * SIZE, 3))
    splits = [(RANK + other) % 3 for other in range(SIZE)]
    yield hvd.alltoall(numbers(sum(splits), 2), splits)
    yield hvd.synchronize(hvd.alltoall_async(numbers(SIZE)))
    for rows in SIZE - 1, 2 * SIZE, 3 * SIZE + 1:
        yield hvd.reducescatter(numbers(rows, 2))
    yield hvd.grouped_reducescatter([numbers(7), numbers(4, 3)], op=hvd.Sum, prescale_factor=2)
    yield hvd.allgather_object([RANK] * RANK)
    yield hvd.broadcast_object(lambda rank=RANK: rank, 1)()


@alike
def check_gradients(hvd):
    splits = [RANK + 1] * SIZE
    for rows, call in [
        (3, lambda x: hvd.allreduce(x, op=hvd.Sum, prescale_factor=0.5)),
        (3, lambda x: torch.cat(hvd.grouped_allreduce([x, x * x]))),
        (RANK + 1, hvd.allgather),
        (RANK + 1, lambda x: torch.cat(hvd.grouped_allgather([x, x[:1] * 2]))),
        (3, lambda x: hvd.broadcast(x, 1)),
        (sum(splits), lambda x: hvd.alltoall(x, splits)[0]),
        (7, lambda x: hvd.reducescatter(x, op=hvd.Sum, postscale_factor=3)),
        (7, lambda x: torch.cat(hvd.grouped_reducescatter([x, -x]))),
    ]:
        given = numbers(rows, 2).requires_grad_()
        result = call(given)
        (result * numbers(*result.shape)).sum().backward()
        yield given.grad


@alike
def check_named_calls_in_different_orders(hvd):
    order = torch.randperm(12).tolist()
    handles = {n: hvd.allreduce_async(numbers(4) + 100 * n, name=f"tensor {n}") for n in order}
    for n in range(12):
        yield hvd.synchronize(handles[n])


@alike
def check_a_process_set(hvd):
    some = ODD_RANKS_OUT[hvd]
    yield some.process_set_id, some.size(), some.ranks, some.included()
    if some.included():
        yield some.rank()
        yield hvd.allreduce(numbers(3), process_set=some)
        yield hvd.broadcast(numbers(3), SIZE - 1, process_set=some)
        yield hvd.allgather(numbers(RANK + 1), process_set=some)
    yield from train(hvd, process_set=some)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
        self.unused = nn.Linear(4, 4)

    def forward(self, batch, skipped=None):
        batch = self.frozen(batch)
        for index, layer in enumerate(self.layers):
            batch = batch if index == skipped else layer(batch).tanh()
        return batch.square().mean()


def train(hvd, steps=3, skips=False, kind=torch.optim.SGD, **options):
    model = Branches()
    optimizer = kind(model.parameters(), lr=0.1 + RANK, weight_decay=0.01)
    optimizer.param_groups[0].update(lr=0.1, momentum=0.5)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters(), **options)
    hvd.broadcast_optimizer_state(optimizer, root_rank=0)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    for step in range(steps):
        optimizer.zero_grad()
        for _ in range(optimizer.backward_passes_per_step):
            model(torch.randn(5, 4), (RANK + step) % 3 if skips else None).backward()
        optimizer.step()
        scheduler.step()
    yield model.state_dict()


@alike
def check_the_optimizer(hvd):
    yield from train(hvd, kind=torch.optim.Adam)
    yield from train(hvd, skips=True, gradient_predivide_factor=4)
    yield from train(hvd, op=hvd.Sum, backward_passes_per_step=2)
    yield from train(hvd, groups=3)


@alike
def check_join(hvd):
    yield from train(hvd, steps=1 + (RANK + 1) % SIZE)
    yield hvd.join()
    time.sleep(0.5 * (RANK == 0))
    yield hvd.join()


run_checks(globals())
