"""xrun.torch's calls, against results that each rank works out alone.

usage: hvd_checks_calls.py cpu | cuda
"""

import concurrent.futures
import random
import sys
import threading
import time

import torch
from checks import raises, refused, run_checks

import xrun
import xrun.torch as hvd

xrun.init()
hvd.init()
RANK, SIZE, LAST = hvd.rank(), hvd.size(), hvd.size() - 1
DEVICE = torch.device(sys.argv[1])
if DEVICE.type == "cuda":
    torch.cuda.set_device(hvd.local_rank() % torch.cuda.device_count())


def of_rank(rank, *shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(rank + 1000 * sum(shape))
    return torch.randint(0, 9, shape, generator=generator).to(DEVICE, dtype)


def own(*shape, **options):
    return of_rank(RANK, *shape, **options)


def total(*shape, ranks=range(SIZE), **options):
    return sum(of_rank(rank, *shape, **options) for rank in ranks)


def same(result, expected):
    torch.testing.assert_close(result, expected)


def check_types_and_layouts():
    for dtype in torch.float16, torch.bfloat16, torch.float64, torch.int16, torch.int64:
        same(hvd.allreduce(own(5, dtype=dtype), op=hvd.Sum), total(5, dtype=dtype))
    same(hvd.allreduce(own(9, dtype=torch.int32)), total(9, dtype=torch.int32) // SIZE)
    for dtype in torch.bool, torch.complex64:
        same(hvd.broadcast(own(3, dtype=dtype), LAST), of_rank(LAST, 3, dtype=dtype))
    matrix = own(3, 4)
    hvd.allreduce_(matrix.t(), postscale_factor=SIZE)
    same(matrix, total(3, 4))
    same(hvd.allreduce(own(0, 3)), total(0, 3))
    with torch.inference_mode():
        same(hvd.synchronize(hvd.allreduce_async_(own(2), prescale_factor=SIZE)), total(2))


def check_uneven_calls_in_which_a_rank_has_nothing():
    same(hvd.allgather(own(RANK, 2)), torch.cat([of_rank(r, r, 2) for r in range(SIZE)]))
    same(hvd.allgather(own()), torch.stack([of_rank(r) for r in range(SIZE)]))
    splits = [RANK * other for other in range(SIZE)]
    result, received = hvd.alltoall(torch.full((sum(splits), 2), RANK, device=DEVICE), splits)
    assert received.tolist() == splits
    assert result.tolist() == [[r, r] for r in range(SIZE) for _ in range(splits[r])]
    for rows in 1, SIZE, 2 * SIZE + 1:
        result = hvd.reducescatter(own(rows, 3), op=hvd.Sum)
        same(result, total(rows, 3).tensor_split(SIZE)[RANK])


def check_names_match_in_any_order_and_at_any_pace():
    shuffler = random.Random(RANK)
    for _ in range(10):
        handles = {}
        for n in shuffler.sample(range(1, 9), 8):
            start = hvd.allreduce_async if n % 3 else hvd.allgather_async
            handles[n] = start(own(4) + n, name=str(n))
            time.sleep(shuffler.choice([0, 0, 0.001]))
        same(hvd.allreduce(own(3), op=hvd.Sum), total(3))
        for n, handle in handles.items():
            gathered = torch.cat([of_rank(rank, 4) for rank in range(SIZE)])
            same(hvd.synchronize(handle), (total(4) / SIZE if n % 3 else gathered) + n)


def check_a_call_goes_on_while_its_caller_waits_elsewhere():
    if RANK == 0:
        handle = hvd.allreduce_async(own(3), name="early")
        assert not hvd.poll(handle)
        with refused("allreduce 'early' is still in progress"):
            hvd.allreduce_async(own(3), name="early")
    xrun.barrier()
    result = None if RANK == 0 else hvd.allreduce(own(3), name="early")
    xrun.barrier()
    if RANK == 0:
        while not hvd.poll(handle):
            time.sleep(0.001)
        result = hvd.synchronize(handle)
        assert hvd.synchronize(handle) is None
    same(result, total(3) / SIZE)


def check_threads_make_named_calls():
    tensors = {n: own(n) for n in range(1, 5)}
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        order = random.Random(RANK).sample(list(tensors), 4)
        futures = {n: pool.submit(hvd.allreduce, tensors[n], name=str(n)) for n in order}
    for n, future in futures.items():
        same(future.result(), total(n) / SIZE)


def check_a_daemon_thread_may_yet_make_the_missing_call():
    first, second = "ab" if RANK else "ba"
    late = threading.Timer(0.2, hvd.allreduce, [own(2)], {"name": second})
    late.daemon = True
    late.start()
    same(hvd.allreduce(own(2), name=first), total(2) / SIZE)
    late.join()


def check_a_mismatch_fails_only_its_own_call():
    with raises(hvd.HorovodInternalError, "allreduce 'x': rank 0", "[2, 3]", "[3, 2]"):
        hvd.allreduce(own(3, 2) if RANK else own(2, 3), name="x")
    with raises(xrun.MismatchError, "unnamed call", "(Average) but rank 1", "(from rank 0)"):
        hvd.broadcast(own(2), 0) if RANK else hvd.allreduce(own(2))
    with raises(xrun.MismatchError, "number 1 as float32 [*, 2]", "[*, 3]"):
        hvd.grouped_allgather([own(1), own(1, 3 if RANK else 2)])
    with raises(xrun.MismatchError, "allreduce 'loss' was called by rank 0 but not by rank"):
        hvd.allreduce(own(2), name="accuracy" if RANK else "loss")
    same(hvd.allreduce(own(2), op=hvd.Sum), total(2))


def check_join():
    for step in range(RANK + 1):
        result = hvd.grouped_allreduce([own(3), own(2, dtype=torch.int64)], op=hvd.Sum)
        same(result[0], total(3, ranks=range(step, SIZE)))
    if RANK == LAST:
        hvd.barrier()
        with raises(xrun.MismatchError, "allgather needs every rank, but rank", "join"):
            hvd.allgather(own(1))
    assert hvd.join() == LAST
    same(hvd.allreduce(own(2), op=hvd.Sum), total(2))


def check_process_sets_come_and_go():
    ends, last = hvd.ProcessSet([LAST, 0] if SIZE > 2 else [0]), hvd.add_process_set([LAST])
    with refused("not registered"):
        hvd.barrier(ends)
    assert hvd.add_process_set(ends).process_set_id == 2
    with refused("already"):
        hvd.add_process_set([LAST])
    with raises(xrun.MismatchError, "ranks [0]", "ranks [1]") if SIZE > 2 else refused("already"):
        hvd.add_process_set([min(RANK, 1)])
    if ends.included():
        handle = hvd.allreduce_async(own(4), op=hvd.Sum, process_set=ends)
        same(hvd.allreduce(own(2), op=hvd.Sum), total(2))
        same(hvd.synchronize(handle), total(4, ranks=ends.ranks))
        assert hvd.broadcast_object(RANK, ends.ranks[-1], process_set=ends) == ends.ranks[-1]
    else:
        with refused(f"rank {RANK} is not in"):
            hvd.barrier(ends)
        hvd.allreduce(own(2), op=hvd.Sum)
    removed = [hvd.remove_process_set(it) for it in (last, ends, last, hvd.global_process_set)]
    assert removed == [True, True, False, False]


def check_bad_arguments():
    for mention, call in {
        "a list is not a tensor": lambda: hvd.allreduce([1.0]),
        "cannot reduce bool": lambda: hvd.allreduce(own(1, dtype=torch.bool)),
        "a tensor on meta": lambda: hvd.allreduce(torch.empty(1, device="meta")),
        "not both": lambda: hvd.allreduce(own(1), average=True, op=hvd.Sum),
        "is empty": lambda: hvd.grouped_allreduce([]),
        f"root_rank is {SIZE}": lambda: hvd.broadcast(own(1), SIZE),
        "give splits": lambda: hvd.alltoall(own(SIZE + 1)),
        "add up to 1 at most": lambda: hvd.alltoall(own(1), [1] * SIZE),
        "at least one dimension": lambda: hvd.reducescatter(own()),
        "not a handle": lambda: hvd.poll(-1),
        "parameter 'step'": lambda: hvd.broadcast_parameters({"w": own(1), "step": 3}, 0),
    }.items():
        with refused(mention):
            call()


def check_what_is_left_out_is_named():
    for name, use in {
        "Adasum": lambda: hvd.allreduce(own(1), op=hvd.Adasum),
        "elastic.run": lambda: hvd.elastic.run,
        "start_timeline": lambda: hvd.start_timeline("timeline.json"),
        "init's comm": lambda: hvd.init([0]),
    }.items():
        with raises(NotImplementedError, name):
            use()


def check_shutdown_completes_calls_and_init_starts_afresh():
    tensor = own(3)
    hvd.allreduce_async_(tensor, op=hvd.Sum)
    failed = hvd.allreduce_async(own(RANK + 1), name="nobody waits")
    while not hvd.poll(failed):
        time.sleep(0.001)
    hvd.allreduce_async_(last := own(2), op=hvd.Sum)
    with raises(xrun.MismatchError, "nobody waits"):
        hvd.shutdown()
    same(last, total(2))
    same(tensor, total(3))
    with raises(ValueError, "hvd.init()"):
        hvd.rank()
    hvd.init()
    assert hvd.allgather_object(RANK) == list(range(SIZE))


if __name__ == "__main__":
    run_checks(globals())
