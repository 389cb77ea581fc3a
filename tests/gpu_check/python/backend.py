"""A rank of torch.distributed on the backend "xrun": backend.py GPUS. With 0 it uses the CPU.

Nothing waits between computing a tensor, the call and reading the result.
"""

import functools
import itertools
import sys

import torch
from libraries import PyTorch, gpu_of_rank
from torch import distributed as dist
from training import data_parallel
from verdicts import expect, run_checks

import xrun.torch  # noqa: F401

LIBRARY = PyTorch(gpu_of_rank(int(sys.argv[1])))
dist.init_process_group("xrun")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
BLOCK = 100
SEEDS = itertools.count()


def fresh(count):
    """This rank's tensor, and every rank's numbers."""
    seed = next(SEEDS)
    rows = [[(seed + 3 * rank + i) % 29 for i in range(count)] for rank in range(SIZE)]
    return LIBRARY.late(rows[RANK]), rows


def sums(rows):
    return [sum(row[i] for row in rows) for i in range(len(rows[0]))]


def all_reduce(call):
    mine, rows = fresh(2 * BLOCK)
    call(dist.all_reduce, mine[::2])
    expect(mine[::2].tolist(), sums(rows)[::2])


def reduce_and_broadcast(call):
    mine, rows = fresh(BLOCK)
    call(dist.reduce, mine, SIZE - 1)
    call(dist.broadcast, mine, SIZE - 1)
    expect(mine.tolist(), sums(rows))


def all_gather(call):
    mine, rows = fresh(BLOCK + SIZE)
    parts = [LIBRARY.zeros(BLOCK + rank) for rank in range(SIZE)]
    call(dist.all_gather, parts, mine[: BLOCK + RANK])
    for rank, part in enumerate(parts):
        expect(part.tolist(), rows[rank][: BLOCK + rank])


def reduce_scatter(call):
    (mine, rows), out = fresh(BLOCK * SIZE), LIBRARY.zeros(BLOCK)
    call(dist.reduce_scatter_tensor, out, mine)
    expect(out.tolist(), sums(rows)[RANK * BLOCK :][:BLOCK])


def all_to_all(call):
    """Rank r gets r elements from each, so rank 0 has an empty tensor."""
    (mine, rows), out = fresh(sum(range(SIZE))), LIBRARY.zeros(RANK * SIZE)
    call(dist.all_to_all_single, out, mine, [RANK] * SIZE, list(range(SIZE)))
    expect(out.tolist(), [value for row in rows for value in row[sum(range(RANK)) :][:RANK]])


def new_group(call):
    ends = dist.new_group([0, SIZE - 1])
    mine, rows = fresh(BLOCK)
    if RANK in (0, SIZE - 1):
        call(dist.all_reduce, mine, group=ends)
        expect(mine.tolist(), sums([rows[0], rows[-1]]))


def messages(copies):
    (mine, rows), out = fresh(BLOCK), LIBRARY.zeros(BLOCK * copies)
    both = [
        dist.P2POp(dist.isend, mine.repeat(copies), NEXT),
        dist.P2POp(dist.irecv, out, PREVIOUS),
    ]
    for work in dist.batch_isend_irecv(both):
        work.wait()
    expect(out.tolist(), rows[PREVIOUS] * copies)


def fully_sharded():
    from torch.distributed.fsdp import fully_shard

    layer = torch.nn.Linear(4, 2 * SIZE, bias=False).to(LIBRARY.device)
    fully_shard(layer, mesh=dist.init_device_mesh(LIBRARY.device.type, (SIZE,)))
    layer(LIBRARY.make([[2 * RANK + 1] * 4], "float32")).sum().backward()
    expect(layer.weight.grad.full_tensor().flatten().round().tolist(), [SIZE] * 8 * SIZE)


FORMS = {
    "blocking": lambda function, *all, **named: function(*all, **named),
    "async_op": lambda function, *all, **named: function(*all, **named, async_op=True).wait(),
}
COLLECTIVES = [all_reduce, reduce_and_broadcast, all_gather, reduce_scatter, all_to_all]


def checks():
    for stream, using in LIBRARY.streams().items():
        with using:
            for (form, call), function in itertools.product(FORMS.items(), COLLECTIVES):
                yield f"{function.__name__}, {form}, on {stream}", functools.partial(function, call)
            for copies in 1, 1000:
                yield f"messages on {stream}", functools.partial(messages, copies)
    yield "new_group", functools.partial(new_group, FORMS["async_op"])
    yield "DistributedDataParallel", functools.partial(data_parallel, RANK, SIZE, LIBRARY.device)
    if torch.__version__ >= "2.6":
        yield "FSDP2", fully_sharded
    yield "barrier", dist.barrier


status = run_checks(checks(), RANK, f'{LIBRARY.name} and the backend "xrun"')
dist.destroy_process_group()
sys.exit(status)
