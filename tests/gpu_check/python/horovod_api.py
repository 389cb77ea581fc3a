"""A rank that uses Horovod's interface: horovod_api.py GPUS. With 0 GPUS it uses the CPU."""

import functools
import sys

import train_torch
from libraries import PyTorch, gpu_of_rank
from training import expect_the_weights_of_one_process, trained
from verdicts import expect, run_checks

import xrun.torch as hvd

LIBRARY = PyTorch(gpu_of_rank(int(sys.argv[1])))
hvd.init()
RANK, SIZE = hvd.rank(), hvd.size()
RANKS = range(SIZE)


def optimizer(compression, tolerance):
    model = train_torch.make_model(RANK).to(LIBRARY.device)
    distributed = hvd.DistributedOptimizer(
        train_torch.make_optimizer(model), model.named_parameters(), compression=compression
    )
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    hvd.broadcast_optimizer_state(distributed, root_rank=0)
    trained(model, [RANK], SIZE, distributed)
    expect_the_weights_of_one_process(model, SIZE, LIBRARY.device, tolerance)


def calls_in_different_orders():
    names = [1, 2] if RANK == 0 else [2, 1]
    started = {n: hvd.allreduce_async(LIBRARY.late([n]), name=f"{n}", op=hvd.Sum) for n in names}
    for name, handle in started.items():
        expect(hvd.synchronize(handle).tolist(), [name * SIZE])


def grouped_allreduce():
    means = hvd.grouped_allreduce([LIBRARY.late([2 * RANK + 1]), LIBRARY.late([3, 4])])
    expect([value for mean in means for value in mean.tolist()], [SIZE, 3, 4])


def allgather():
    gathered = hvd.allgather(LIBRARY.late([RANK] * (RANK + 1)))
    expect(gathered.tolist(), [rank for rank in RANKS for _ in range(rank + 1)])


def alltoall():
    received, _ = hvd.alltoall(LIBRARY.late([RANK] * sum(RANKS)), splits=list(RANKS))
    expect(received.tolist(), [rank for rank in RANKS for _ in range(RANK)])


def join():
    if RANK == 0:
        expect(hvd.allreduce(LIBRARY.late([5]), name="alone", op=hvd.Sum).tolist(), [5])
    hvd.join()


def checks():
    for stream, using in LIBRARY.streams().items():
        with using:
            for function in calls_in_different_orders, grouped_allreduce, allgather, alltoall:
                yield f"{function.__name__} on {stream}", function
    yield "DistributedOptimizer", functools.partial(optimizer, hvd.Compression.none, 1e-4)
    yield "the same in f16", functools.partial(optimizer, hvd.Compression.fp16, 1e-2)
    yield "join", join


status = run_checks(checks(), RANK, f"{LIBRARY.name} and xrun.torch")
hvd.shutdown()
sys.exit(status)
