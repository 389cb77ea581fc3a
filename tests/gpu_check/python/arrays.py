"""A rank that checks the xrun package on one library's arrays: arrays.py NAME GPUS.

Nothing waits between computing an array, the collective and reading the result, so a lapse in
ordering gives wrong numbers. With 0 GPUS the arrays are on the CPU.
"""

import functools
import sys

from libraries import LIBRARIES, PyTorch, gpu_of_rank
from verdicts import expect, run_checks

import xrun

LIBRARY = LIBRARIES[sys.argv[1]](gpu_of_rank(int(sys.argv[2])))
xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
BLOCK = 1000
COUNT = BLOCK * SIZE


class Data:
    """Each check has other numbers, so that memory which an earlier one filled cannot pass."""

    def __init__(self, seed):
        self.of = [[(seed + 3 * rank + i) % 29 for i in range(COUNT)] for rank in range(SIZE)]
        self.sums = [sum(row[i] for row in self.of) for i in range(COUNT)]

    def mine(self):
        return LIBRARY.late(self.of[RANK])


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def writable(count):
    out = LIBRARY.output(count)
    return LIBRARY.zeros(count) if out is None else out


def allreduce(data):
    out = LIBRARY.output(COUNT)
    expect(xrun.allreduce(data.mine(), op=xrun.Sum, out=out).tolist(), data.sums)


def broadcast(data):
    out = LIBRARY.output(COUNT)
    expect(xrun.broadcast(data.mine(), SIZE - 1, out=out).tolist(), data.of[-1])


def reducescatter(data):
    out = LIBRARY.output(BLOCK)
    share = data.sums[RANK * BLOCK :][:BLOCK]
    expect(xrun.reducescatter(data.mine(), op=xrun.Sum, out=out).tolist(), share)


def allgather(data):
    out = LIBRARY.output(COUNT * SIZE)
    expect(xrun.allgather(data.mine(), out=out).tolist(), sum(data.of, []))


def allgather_of_unequal_lengths(data):
    rows = [row[: BLOCK + rank] for rank, row in enumerate(data.of)]
    out = LIBRARY.output(sum(map(len, rows)))
    expect(xrun.allgather(LIBRARY.late(rows[RANK]), out=out).tolist(), sum(rows, []))


def alltoall(data):
    shares = [row[RANK * BLOCK :][:BLOCK] for row in data.of]
    expect(xrun.alltoall(data.mine(), out=LIBRARY.output(COUNT)).tolist(), sum(shares, []))


def alltoall_that_leaves_ranks_out(data):
    """Only rank 0 has anything to send or to receive."""
    rows = data.of[0] if RANK == 0 else []
    splits = [len(rows)] + [0] * (SIZE - 1)
    received, _ = xrun.alltoall(LIBRARY.late(rows), splits, out=LIBRARY.output(len(rows)))
    expect(received.tolist(), rows)


def request(data):
    started = xrun.allreduce_async(data.mine(), op=xrun.Sum, out=LIBRARY.output(COUNT))
    expect(started.wait().tolist(), data.sums)


def messages_in_a_group(data):
    out = writable(COUNT)
    with xrun.group():
        xrun.send(data.mine(), (RANK + 1) % SIZE)
        xrun.recv(out, (RANK - 1) % SIZE)
    expect(out.tolist(), data.of[RANK - 1])


def in_place(data):
    expect(xrun.wait(xrun.allreduce_(data.mine(), op=xrun.Sum)).tolist(), data.sums)


def refusal_to_work_in_place(data):
    try:
        xrun.allreduce_(data.mine())
    except xrun.ArgumentError:
        return
    raise AssertionError("an immutable array was overwritten")


def dlpack(data):
    out = writable(COUNT)
    expect(xrun.allreduce(OnlyDlpack(data.mine()), op=xrun.Sum, out=out).tolist(), data.sums)


def other_type(dtype, data):
    expect(xrun.allreduce(LIBRARY.make(data.of[RANK], dtype), op=xrun.Sum).tolist(), data.sums)


def strided_tensor(data):
    mine = data.mine()
    xrun.allreduce_(mine[::2], op=xrun.Sum)
    expect(mine.tolist(), [data.of[RANK][i] if i % 2 else data.sums[i] for i in range(COUNT)])


def gradient(data):
    """On a GPU the backward pass calls xrun from a thread of PyTorch's."""
    leaf = LIBRARY.zeros(COUNT).requires_grad_()
    xrun.allreduce(leaf, op=xrun.Sum).backward(data.mine())
    expect(leaf.grad.tolist(), data.sums)


def checks():
    # The first call starts the route, which takes so long that its array is ready in any case.
    functions = [broadcast, allreduce, reducescatter, allgather, allgather_of_unequal_lengths]
    functions += [alltoall, alltoall_that_leaves_ranks_out, request, messages_in_a_group]
    functions.append(in_place if LIBRARY.mutable else refusal_to_work_in_place)
    if LIBRARY.has_dlpack:
        functions.append(dlpack)
    if isinstance(LIBRARY, PyTorch):
        functions += [strided_tensor, gradient]
    named = {function.__name__.replace("_", " "): function for function in functions}
    named.update({dtype: functools.partial(other_type, dtype) for dtype in LIBRARY.dtypes})
    seed = 0
    for stream, using in LIBRARY.streams().items():
        with using:
            for name, function in named.items():
                seed += 1
                yield f"{name} on {stream}", functools.partial(function, Data(seed))


status = run_checks(checks(), RANK, LIBRARY.name)
xrun.shutdown()
sys.exit(status)
