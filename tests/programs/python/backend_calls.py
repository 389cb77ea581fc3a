"""Every call of torch.distributed on the backend "xrun", against results worked out locally.

usage: backend_calls.py [cuda]
"""

import functools
import gc
import itertools
import sys
import threading
import time
import warnings
import weakref
from datetime import timedelta

import torch
import torch.distributed as dist
from checks import raises, refused, run_checks
from torch.distributed import ReduceOp

import xrun
import xrun.torch

warnings.simplefilter("ignore", FutureWarning)
xrun.init()  # the program's own communicator lives beside PyTorch's
ON_GPU = sys.argv[1:] == ["cuda"]
DEVICE = torch.device("cuda", xrun.gpu() or 0) if ON_GPU else torch.device("cpu")
if ON_GPU:
    torch.cuda.set_device(DEVICE)
dist.init_process_group("xrun")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
RANKS, LAST = range(SIZE), SIZE - 1
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool]
ARITHMETIC = {"SUM": torch.add, "PRODUCT": torch.mul, "MIN": torch.minimum, "MAX": torch.maximum}
BITWISE = {"BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor}


def values(seed, *shape, dtype=torch.float32):
    """Small enough for every type to hold their sums and products exactly."""
    numbers = torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(seed))
    return (numbers * (1 + 2j) if dtype.is_complex else numbers).to(DEVICE, dtype)


def same(found, expected):
    if isinstance(found, list):
        assert len(found) == len(expected)
        return [same(*pair) for pair in zip(found, expected)]
    assert found.dtype == expected.dtype and torch.equal(found, expected), (found, expected)


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def blocking(function, *arguments, **options):
    assert function(*arguments, **options) is None


def with_work(function, *arguments, **options):
    work = function(*arguments, **options, async_op=True)
    assert work.wait() and work.is_success()


def with_future(function, *arguments, **options):
    function(*arguments, **options, async_op=True).get_future().wait()


def in_every_form(check):
    """`make(seed, *shape)` gives a tensor, and `call` makes a call and waits for it."""

    def run():
        dtypes = [torch.float32, torch.int16, torch.complex64]
        ways = [blocking, with_work, with_future]
        for dtype, lay_out, call in itertools.product(dtypes, [torch.clone, strided], ways):
            check(lambda *words, t=dtype, f=lay_out: f(values(*words, dtype=t)), call)

    return run


def total(make, *shape, offset=0):
    return functools.reduce(torch.add, [make(rank + offset, *shape) for rank in RANKS])


@in_every_form
def check_reductions(make, call):
    call(dist.all_reduce, tensor := make(RANK, 3, 5))
    same(tensor, total(make, 3, 5))
    call(dist.reduce, tensor := make(RANK, 7), LAST)
    same(tensor, total(make, 7) if RANK == LAST else make(RANK, 7))
    call(dist.reduce_scatter_tensor, part := make(9, 2, 3), make(RANK, 2 * SIZE, 3))
    same(part, total(make, 2 * SIZE, 3).chunk(SIZE)[RANK])
    for counts in [3] * SIZE, RANKS:
        parts = [make(RANK + 10 * each, counts[each]) for each in RANKS]
        call(dist.reduce_scatter, part := make(9, counts[RANK]), parts)
        same(part, total(make, counts[RANK], offset=10 * RANK))


@in_every_form
def check_moves(make, call):
    everybodys = [make(rank, 2, 3) for rank in RANKS]
    call(dist.broadcast, tensor := make(RANK, 2, 3), LAST)
    same(tensor, everybodys[LAST])
    call(dist.all_gather_into_tensor, whole := make(9, SIZE, 2, 3), make(RANK, 2, 3))
    same(whole, torch.stack(everybodys))
    for counts in [3] * SIZE, RANKS:
        call(dist.all_gather, parts := [make(9, n, 2) for n in counts], make(RANK, counts[RANK], 2))
        same(parts, [make(rank, counts[rank], 2) for rank in RANKS])
    parts = [make(9, 2, 3) for _ in RANKS] if RANK == LAST else []
    call(dist.gather, make(RANK, 2, 3), parts or None, LAST)
    same(parts, everybodys if RANK == LAST else [])
    call(dist.scatter, part := make(9, 2, 3), everybodys if RANK == LAST else None, LAST)
    same(part, everybodys[RANK])


@in_every_form
def check_all_to_all(make, call):
    call(dist.all_to_all_single, whole := make(9, SIZE, 4), make(RANK, SIZE, 4))
    same(whole, torch.stack([make(rank, SIZE, 4)[RANK] for rank in RANKS]))
    # Rank 0 neither sends nor receives anything.
    sent = [make(10 * RANK + rank, RANK * rank, 2) for rank in RANKS]
    expected = [make(10 * rank + RANK, RANK * rank, 2) for rank in RANKS]
    rows = [RANK * rank for rank in RANKS]
    call(dist.all_to_all_single, whole := make(9, sum(rows), 2), torch.cat(sent), rows, rows)
    same(whole, torch.cat(expected))
    call(dist.all_to_all, parts := [make(9, count, 2) for count in rows], sent)
    same(parts, expected)


def check_every_operation_on_every_type():
    cases = [
        *itertools.product(FLOATS + INTEGERS, ARITHMETIC),
        *itertools.product(INTEGERS, BITWISE),
    ]
    for dtype, name in cases:
        op, combine = getattr(ReduceOp, name), (ARITHMETIC | BITWISE)[name]
        inputs = [values(rank, SIZE * 9, dtype=dtype) for rank in RANKS]
        expected = functools.reduce(combine, inputs)
        dist.reduce_scatter_tensor(part := values(9, 9, dtype=dtype), inputs[RANK], op)
        same(part, expected.chunk(SIZE)[RANK])
        dist.reduce(tensor := inputs[RANK].clone(), 0, op)
        same(tensor, inputs[RANK] if RANK else expected)
        dist.all_reduce(inputs[RANK], op)
        same(inputs[RANK], expected)
    dist.all_reduce(tensor := values(RANK, 9) * SIZE, ReduceOp.AVG)
    same(tensor, total(values, 9))
    dist.all_reduce(tensor := values(RANK, 9), dist._make_nccl_premul_sum(0.5))
    same(tensor, total(values, 9) / 2)
    dist.all_reduce(tensor := torch.ones(3, device=DEVICE).to(torch.float8_e4m3fn))
    assert tensor.tolist() == [SIZE] * 3


def check_unusual_tensors():
    dist.all_reduce(parameter := torch.nn.Parameter(strided(values(RANK, 4))))
    same(parameter.detach(), total(values, 4))
    with torch.inference_mode():
        work = dist.all_reduce(tensor := strided(values(RANK, 4)), async_op=True)
    same(work.get_future().wait(), [total(values, 4)])
    dist.all_reduce(scalar := torch.tensor(RANK, device=DEVICE))
    assert scalar == sum(RANKS)
    dist.all_reduce(values(RANK, 0))
    whole = values(9, SIZE, 5)
    dist.all_gather_into_tensor(whole, whole[RANK].fill_(RANK))
    assert whole[:, 4].tolist() == list(RANKS)
    dist.all_reduce(tensor := values(RANK, 6, 2).to_sparse(1))
    same(tensor.to_dense(), total(values, 6, 2))


def check_coalesced_calls():
    counts = [1, 70_000, 3]
    dist.all_reduce_coalesced(tensors := [values(RANK, n) for n in counts], async_op=True).wait()
    same(tensors, [total(values, count) for count in counts])
    lists = [[values(9, count) for count in counts] for _ in RANKS]
    dist.all_gather_coalesced(lists, [values(RANK, count) for count in counts])
    same(lists, [[values(rank, count) for count in counts] for rank in RANKS])
    wholes = [values(9, SIZE, count) for count in counts]
    with dist._coalescing_manager(device=DEVICE, async_ops=True) as manager:
        for whole, count in zip(wholes, counts):
            dist.all_gather_into_tensor(whole, values(RANK, count))
    manager.wait()
    same(wholes, [torch.stack([values(rank, count) for rank in RANKS]) for count in counts])


def check_objects():
    dist.all_gather_object(everybodys := [None] * SIZE, "x" * RANK)
    assert everybodys == ["x" * rank for rank in RANKS]
    dist.broadcast_object_list(objects := [RANK, {"rank": RANK}], LAST)
    assert objects == [LAST, {"rank": LAST}]
    dist.gather_object(RANK, gathered := None if RANK else [None] * SIZE)
    assert RANK or gathered == list(RANKS)
    dist.scatter_object_list(own := [None], everybodys)
    assert own == ["x" * RANK]


def check_messages():
    for count in 3, 1 << 20:  # both ranks of a pair send first
        incoming = strided(values(9, count))
        sending = dist.P2POp(dist.isend, strided(values(RANK, count)), NEXT)
        for work in dist.batch_isend_irecv([sending, dist.P2POp(dist.irecv, incoming, PREVIOUS)]):
            work.wait()
        same(incoming, values(PREVIOUS, count))
    if RANK == 0:
        dist.send(values(5, 4), LAST)
    elif RANK == LAST:
        assert dist.recv(incoming := values(9, 4), 0) == 0
        same(incoming, values(5, 4))


def check_tags_and_any_source():
    sends = [dist.isend(torch.tensor([RANK, tag]), NEXT, tag=tag) for tag in (1, 2)]
    for tag in 2, 1:
        dist.recv(incoming := torch.tensor([0, 0]), PREVIOUS, tag=tag)
        assert incoming.tolist() == [PREVIOUS, tag]
    assert all(work.wait() for work in sends)
    if RANK:
        return dist.send(torch.tensor(RANK), 0, tag=7)
    found = [(dist.recv(incoming[0], tag=7), int(incoming[0])) for _ in range(LAST)]
    assert sorted(found) == [(rank, rank) for rank in RANKS[1:]]


def check_a_call_goes_on_while_nobody_waits():
    """The others do not call before rank 0 has returned, and it never waits."""
    tensor, ended = torch.ones(1 << 20), threading.Event()
    if RANK:
        dist.recv(torch.ones(1), 0)
        return dist.all_reduce(tensor)
    work = dist.all_reduce(tensor, async_op=True)
    doubled = work.get_future().then(lambda future: 2 * future.value()[0])
    doubled.add_done_callback(lambda _: ended.set())
    assert not work.is_completed() and not doubled.done()
    for rank in RANKS[1:]:
        dist.send(torch.ones(1), rank)
    assert ended.wait(60) and work.is_completed() and doubled.value().eq(2 * SIZE).all()


def check_calls_keep_their_place_on_a_busy_stream():
    with torch.cuda.stream(torch.cuda.Stream() if ON_GPU else None):
        for call, lay_out in itertools.product(
            [blocking, with_work, with_future], [torch.clone, strided]
        ):
            tensor, incoming = (lay_out(torch.zeros(1 << 20, device=DEVICE)) for _ in range(2))
            if ON_GPU:
                torch.cuda._sleep(20_000_000 * (1 + RANK))
            call(dist.all_reduce, tensor.add_(1))
            for work in dist.isend(tensor.mul_(2), NEXT), dist.irecv(incoming, PREVIOUS):
                work.wait()
            assert incoming.eq(2 * SIZE).all()


def check_a_callback_may_wait_for_another_call():
    def sum_again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    first = dist.all_reduce(values(RANK, 1 << 18), async_op=True)
    same(first.get_future().then(sum_again).wait(), SIZE * total(values, 1 << 18))


def check_a_message_passes_another_threads_collective():
    if RANK == 0:
        waiting = threading.Thread(target=dist.barrier)
        waiting.start()
        waiting.join(0.1)
        dist.send(torch.ones(1), LAST)
        return waiting.join()
    if RANK == LAST:
        dist.recv(torch.ones(1), 0)
    dist.barrier()


def check_a_dropped_work_keeps_its_tensor_no_longer_than_it_must():
    watched = weakref.ref(tensor := torch.ones(1 << 18))
    dist.all_reduce(tensor, async_op=True)
    del tensor
    dist.barrier()
    dist.barrier(async_op=True).wait()
    gc.collect()
    assert watched() is None


def check_a_later_call_finishes_the_copies_of_earlier_ones():
    def strided_sum():
        dist.all_reduce(strided(torch.ones(2)))

    endings = [dist.barrier, lambda: dist.all_reduce(torch.ones(1)), strided_sum]
    for end in *endings, lambda: dist.barrier(async_op=True).wait():
        parts, flag = [torch.tensor(-1) for _ in RANKS], torch.tensor(RANK == LAST)
        image = torch.full((1, 2, 2, 2), RANK).contiguous(memory_format=torch.channels_last)
        dist.all_gather(parts, torch.tensor(RANK), async_op=True)
        kept = dist.broadcast(image, LAST, async_op=True), dist.all_reduce(flag, async_op=True)
        end()
        assert parts == list(RANKS) and image.eq(LAST).all() and flag
        assert all(work.is_completed() for work in kept)


def check_blocking_methods_give_their_results_and_are_counted():
    group, options = dist.group.WORLD, dist.AllreduceOptions()
    if hasattr(options, "asyncOp"):
        options.asyncOp = False
    before = group._get_sequence_number_for_group()
    works = [group.allreduce([f(values(RANK, 3))], options) for f in (torch.clone, strided)]
    for work in works:
        same(work.get_future().wait(), [total(values, 3)])
    dist.barrier(async_op=True).wait()
    assert group._get_sequence_number_for_group() == before + 3
    assert hash(dist.ReduceOp(ReduceOp.MAX)) == ReduceOp.MAX.value, "the direct path needs it"


def check_destroying_a_group_waits_for_its_callbacks():
    def sum_again(future):
        time.sleep(0.1)
        return group.allreduce(future.value()).get_future().wait()

    group = dist.new_group()
    if RANK:  # so rank 0's callback runs in the background
        dist.recv(torch.ones(1), 0)
    future = group.allreduce([torch.ones(1)]).get_future().then(sum_again)
    for rank in [] if RANK else RANKS[1:]:
        dist.send(torch.ones(1), rank)
    unanswered = group.recv([torch.ones(1)], PREVIOUS, 0).get_future()
    dist.destroy_process_group(group)
    group.shutdown()  # which older versions leave to the last reference
    assert future.done() and future.value() == [SIZE * SIZE]
    assert unanswered.done()


def check_groups():
    members = [[0, LAST], list(RANKS[1:]), [0, LAST], [0]]
    for ranks, group in [(ranks, dist.new_group(ranks)) for ranks in members]:
        if RANK in ranks:
            dist.all_reduce(tensor := torch.tensor(RANK, device=DEVICE), group=group)
            assert tensor == sum(ranks) and dist.get_backend(group) == "xrun"
            dist.broadcast(tensor.fill_(RANK), ranks[-1], group)
            assert tensor == ranks[-1]
            dist.destroy_process_group(group)
    if part := dist.group.WORLD.split_group([LAST, 0]):
        part.allgather([parts := [torch.tensor(9), torch.tensor(9)]], [torch.tensor(RANK)]).wait()
        assert parts == [LAST, 0]
    dist.monitored_barrier(dist.new_group(backend="gloo"))
    dist.group.WORLD.monitored_barrier(timedelta(seconds=60))


def check_functional_collectives_on_a_device_mesh():
    import torch.distributed._functional_collectives as functional
    from torch.distributed._tensor.device_mesh import init_device_mesh

    mesh = init_device_mesh(DEVICE.type, (2, SIZE // 2))
    column = [RANK % (SIZE // 2), RANK % (SIZE // 2) + SIZE // 2]
    inputs, place = [values(rank, 4, 3) for rank in column], column.index(RANK)
    summed = functional.all_reduce(inputs[place], "sum", (mesh, 0))
    same(summed + 0, sum(inputs))
    same(functional.all_gather_tensor(inputs[place], 0, (mesh, 0)) + 0, torch.cat(inputs))
    part = functional.reduce_scatter_tensor(inputs[place], "sum", 0, (mesh, 0))
    same(part + 0, sum(inputs).chunk(2)[place])
    if torch.__version__ >= "2.3":
        swapped = functional.all_to_all_single(inputs[place], None, None, (mesh, 0))
        dist.all_reduce(swapped, group=mesh.get_group(0))
        same(swapped + 0, torch.cat([sum(each.chunk(2)) for each in inputs]))
        same(functional.broadcast(inputs[place], 1, (mesh, 0)) + 0, inputs[1])
    if torch.__version__ >= "2.6":  # as Inductor's code does it
        ops, name = torch.ops._c10d_functional, mesh.get_group(0).group_name
        ops.all_gather_into_tensor_out(inputs[place], 2, name, out=(whole := values(9, 8, 3)))
        same(ops.wait_tensor(whole), torch.cat(inputs))


def check_bad_arguments_are_named_and_do_no_harm():
    with refused("the output has 5 elements", f"needs {3 * SIZE}"):
        dist.all_gather_into_tensor(values(0, 5), values(0, 3))
    with refused("mixes torch.int64"):
        dist.reduce_scatter_tensor(values(0, 1, dtype=torch.int64), values(0, SIZE))
    with refused("ReduceOp.BAND does not work on torch.float32"):
        dist.all_reduce(values(0, 3), ReduceOp.BAND)
    with refused("do not add up to the 1 rows"):
        dist.all_to_all_single(values(0, 1), values(0, 1), [1] * SIZE, [1] * SIZE)
    with refused("neither the CPU nor"):
        dist.all_reduce(torch.ones(3, device="meta"))
    with refused("the tag is -1"):
        dist.isend(values(0, 3), NEXT, tag=-1)
    whole = values(0, 2 * SIZE)
    with refused("overlap"):
        pairs = [values(0, SIZE), whole], [values(0, 1), whole[1:3]]
        dist.group.WORLD.allgather_into_tensor_coalesced(*pairs)
    with refused("cannot share a process group"):
        dist.new_group(backend="cpu:xrun,cuda:gloo")
    dist.all_reduce(tensor := values(RANK, 3))
    same(tensor, total(values, 3))


def check_a_mismatch_reaches_a_future_and_a_new_world_works():
    xrun.barrier()
    work = dist.all_reduce(torch.ones(3 + RANK), async_op=True)
    with raises(RuntimeError, "ranks disagree"):
        work.get_future().wait()
    assert isinstance(work.exception(), xrun.MismatchError)
    with raises(dist.DistBackendError, "ranks disagree"):
        dist.barrier()
    store = dist.distributed_c10d._get_default_store()
    dist.destroy_process_group()
    # With other ranks than the launcher's, so these meet through the store.
    dist.init_process_group("xrun", store=store, rank=LAST - RANK, world_size=SIZE)
    dist.all_gather_object(everybodys := [None] * SIZE, RANK)
    assert everybodys == list(reversed(RANKS))


run_checks(globals())
