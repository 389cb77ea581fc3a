"""Collectives on PyTorch's tensors, and the example beside DistributedDataParallel."""

import torch
import train_torch
from checks import OnlyDlpack, refused, run_checks

import xrun

torch.set_num_threads(1)
xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
LAST = SIZE - 1
TOTAL = SIZE * (SIZE + 1) // 2


def of_rank(rank, dtype=torch.float32):
    return (torch.arange(6).reshape(2, 3) * (rank + 1)).to(dtype)


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def check_the_example_matches_distributed_data_parallel():
    steps = 60
    ours = train_torch.train(steps)
    torch.distributed.init_process_group("gloo")
    theirs = torch.nn.parallel.DistributedDataParallel(train_torch.make_model(RANK))
    optimizer = train_torch.make_optimizer(theirs)
    for step in range(steps):
        optimizer.zero_grad()
        train_torch.loss_of(theirs, step, RANK, SIZE).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.module.state_dict(), rtol=0, atol=1e-5)
    for weights in ours.parameters():
        assert_same(weights, xrun.broadcast(weights, 0))
    xrun.barrier()
    torch.distributed.destroy_process_group()


def check_types_directly_and_through_dlpack():
    for name in ["float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8", "int8"]:
        dtype = getattr(torch, name)
        mine, expected = of_rank(RANK, dtype), of_rank(TOTAL - 1, dtype)
        assert_same(xrun.allreduce(mine, op=xrun.Sum), expected)
        xrun.allreduce_(OnlyDlpack(mine[1:]), op=xrun.Sum)
        assert_same(mine, torch.stack([of_rank(RANK, dtype)[0], expected[1]]))
    for dtype in (torch.bool, torch.int16, torch.complex64):
        assert_same(xrun.broadcast(of_rank(RANK, dtype), LAST), of_rank(LAST, dtype))
        with refused("cannot reduce"):
            xrun.allreduce(of_rank(RANK, dtype))


def check_layouts():
    mine = of_rank(RANK)
    assert_same(xrun.allreduce(mine.T, op=xrun.Sum), of_rank(TOTAL - 1).T)
    xrun.broadcast_(mine[:, 1], LAST)
    assert mine.tolist() == [[0, SIZE, 2 * (RANK + 1)], [3 * (RANK + 1), 4 * SIZE, 5 * (RANK + 1)]]
    lazy = torch.tensor([1 + 2j]).conj()
    assert xrun.broadcast(lazy, 0).item() == 1 - 2j and xrun.allreduce(lazy.imag).item() == -2
    assert_same(xrun.allreduce(torch.tensor(RANK + 1.0), op=xrun.Sum), torch.tensor(float(TOTAL)))
    assert xrun.allgather(torch.full((RANK, 1), RANK)).flatten().tolist() == [
        rank for rank in range(SIZE) for _ in range(rank)
    ]
    with refused("sparse"):
        xrun.allreduce(mine.to_sparse())
    with refused("meta"):
        xrun.allreduce(mine.to("meta"))


def check_messages_and_requests():
    mine, out = of_rank(RANK, torch.bfloat16), torch.zeros(3, 2, dtype=torch.bfloat16).T
    with xrun.group_async() as request:
        xrun.send(mine, (RANK + 1) % SIZE)
        xrun.recv(out, (RANK - 1) % SIZE)
        total = xrun.reduce(mine, LAST, op=xrun.Sum)
    request.wait()
    assert_same(out, of_rank((RANK - 1) % SIZE, torch.bfloat16))
    assert_same(total, of_rank(TOTAL - 1, torch.bfloat16) if RANK == LAST else None)
    rows, splits = xrun.alltoall(torch.full((TOTAL,), RANK), torch.arange(1, SIZE + 1))
    assert splits == [RANK + 1] * SIZE
    assert_same(rows, torch.arange(SIZE).repeat_interleave(RANK + 1))


def check_parameters_and_buffers():
    def make(rank):
        torch.manual_seed(rank)
        model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3))
        model(torch.randn(2, 2, 3, 3))
        return model.to(memory_format=torch.channels_last)

    for method in ("state_dict", "named_parameters", "parameters"):
        model = make(RANK)
        addresses = [parameter.data_ptr() for parameter in model.parameters()]
        xrun.broadcast_parameters(getattr(model, method)(), root_rank=LAST)
        assert_same(list(model.parameters()), list(make(LAST).parameters()))
        assert_same(
            list(model.buffers()), list(make(LAST if method == "state_dict" else RANK).buffers())
        )
        assert addresses == [parameter.data_ptr() for parameter in model.parameters()]


def check_gradients():
    def gradient(collective, rows=SIZE):
        leaf = torch.ones(rows, requires_grad=True)
        result = collective(leaf)
        (result * (RANK + 1) * torch.arange(1, len(result) + 1)).sum().backward()
        return leaf.grad

    mean = TOTAL / SIZE
    places = torch.arange(1.0, SIZE + 1)
    assert_same(gradient(xrun.allreduce), places * mean)
    assert_same(gradient(lambda t: xrun.allreduce(t, op=xrun.Sum)), places * TOTAL)
    assert_same(gradient(lambda t: xrun.broadcast(t, LAST)), places * mean * (RANK == LAST))
    first = RANK * (RANK + 1) // 2
    assert_same(gradient(xrun.allgather, RANK + 1), (places[: RANK + 1] + first) * mean)
    assert_same(gradient(xrun.reducescatter), places)
    assert_same(gradient(lambda t: xrun.reducescatter(t, op=xrun.Sum)), places * SIZE)
    assert_same(gradient(xrun.alltoall), places * (RANK + 1))
    to_first = [SIZE] + [0] * LAST
    assert_same(gradient(lambda t: xrun.alltoall(t, to_first)[0]), places + RANK * SIZE)
    assert_same(gradient(lambda t: xrun.allreduce_async(t).wait()), places * mean)
    with refused("Max has no gradient"):
        gradient(lambda t: xrun.allreduce(t, op=xrun.Max))


def check_a_data_loaders_workers_know_the_rank():
    loader = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda _: xrun.rank())
    assert list(loader) == [RANK]


run_checks(globals())
