"""Arrays in the stand-in driver's memory, whose streams run late. It has no real array library."""

import ctypes
import struct
import sys
import threading
from ctypes import byref, c_size_t, c_void_p

import numpy as np
from checks import refused, run_checks

import xrun

cuda = ctypes.CDLL("libcuda.so.1")
NOT_READY = 600
LEGACY_STREAM = c_void_p(1)


def must(result):
    assert result == 0, f"CUDA error {result}"


def make(function, *arguments):
    handle = c_void_p()
    must(function(byref(handle), *arguments))
    return handle


class Memory:
    """Its contents arrive on its own non-blocking stream, a while after it is made."""

    def __init__(self, values, stream=None, microseconds=0):
        self.host = np.array(values, "float32")
        self.size = c_size_t(max(self.host.nbytes, 1))
        self.stream = stream or make(cuda.cuStreamCreate, 1)
        self.pointer = make(cuda.cuMemAlloc_v2, self.size)
        pinned = make(cuda.cuMemHostAlloc, self.size, 0)
        ctypes.memmove(pinned, self.host.ctypes.data, self.host.nbytes)
        must(cuda.cuLaunchHostFunc(self.stream, ctypes.CDLL(None).usleep, c_void_p(microseconds)))
        must(cuda.cuMemcpyHtoDAsync_v2(self.pointer, pinned, self.size, self.stream))

    def read(self, stream=None):
        """As its owner would: in order with its stream, and no other."""
        stream = stream or self.stream
        pinned = make(cuda.cuMemHostAlloc, self.size, 0)
        must(cuda.cuMemcpyDtoHAsync_v2(pinned, self.pointer, self.size, stream))
        must(cuda.cuStreamSynchronize(stream))
        data = ctypes.string_at(pinned, self.host.nbytes)
        return np.frombuffer(data, "float32").reshape(self.host.shape).tolist()


class Interface(Memory):
    changes = {}

    @property
    def __cuda_array_interface__(self):
        facts = {"shape": self.host.shape, "typestr": "<f4", "data": (self.pointer.value, False)}
        return facts | {"version": 3, "stream": self.stream.value} | self.changes

    def __array_function__(self, function, types, arguments, options):
        assert function is np.empty_like
        return Interface(np.zeros(options["shape"]), self.stream)


class Dlpack(Memory):
    flags = 0
    versioned = True

    def __dlpack_device__(self):
        return 2, xrun.gpu()

    def __dlpack__(self, *, stream, max_version):
        event = make(cuda.cuEventCreate, 0)
        must(cuda.cuEventRecord(event, self.stream))
        must(cuda.cuStreamWaitEvent(c_void_p(stream), event, 0))
        shape = self.host.ctypes.shape_as(ctypes.c_int64)
        place = self.pointer.value - 64, 2, xrun.gpu()
        layout = self.host.ndim, 2, 32, 1, ctypes.addressof(shape), 0, 64
        tensor = struct.pack("PiiiBBHPPQ", *place, *layout)
        name, packed = b"dltensor", tensor + struct.pack("PP", 0, 0)
        if self.versioned:
            name, packed = (
                b"dltensor_versioned",
                struct.pack("IIPPQ", 1, 0, 0, 0, self.flags) + tensor,
            )
        self.exported = shape, packed
        ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
        return ctypes.pythonapi.PyCapsule_New(packed, name, None)


class Streamless(Interface):
    """Version 2 of the interface, which has no word for a stream."""

    @property
    def __cuda_array_interface__(self):
        facts = super().__cuda_array_interface__ | {"version": 2}
        del facts["stream"]
        return facts


class StreamlessDlpack(Streamless, Dlpack):
    """Only DLPack waits for its contents."""


class LikeJax(StreamlessDlpack):
    """It is immutable, which only the interface says: the capsule has no version."""

    versioned = False

    @property
    def changes(self):
        return {"data": (self.pointer.value, True)}


xrun.init()
RANK, SIZE = xrun.rank(), xrun.size()
TOTAL = SIZE * (SIZE + 1) // 2
must(cuda.cuInit(0))
must(cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, xrun.gpu())))


def check_in_place():
    for kind in (Interface, Dlpack):
        assert xrun.allreduce_(kind([RANK + 1, 1]), op=xrun.Sum).read() == [TOTAL, SIZE]
        assert xrun.broadcast_(kind([RANK]), SIZE - 1).read() == [SIZE - 1]


def check_an_array_that_names_no_stream():
    mine = Interface([RANK + 1])
    mine.read()
    mine.changes = {"stream": None}
    assert xrun.allreduce_(mine, op=xrun.Sum).read() == [TOTAL]


def check_an_interface_with_no_stream_key_is_ordered_by_dlpack():
    late = {"microseconds": 100_000}
    for target in (Interface, StreamlessDlpack):
        out = target([0])
        out.read()
        assert xrun.allreduce(LikeJax([RANK + 1], **late), op=xrun.Sum, out=out).read() == [TOTAL]
    assert xrun.allreduce_(StreamlessDlpack([RANK + 1], **late), op=xrun.Sum).read() == [TOTAL]
    out = StreamlessDlpack([-1] * SIZE, **late)  # which must not overwrite the result
    assert xrun.allgather(LikeJax([RANK]), out=out).read() == list(range(SIZE))
    assert xrun.wait(LikeJax([RANK], **late)).read(make(cuda.cuStreamCreate, 1)) == [RANK]


def check_an_interface_with_no_stream_key_and_no_dlpack():
    """It is taken to be on the default stream, and its owner may then read it from any."""
    mine = Streamless([RANK + 1], LEGACY_STREAM, microseconds=100_000)
    assert xrun.allreduce_(mine, op=xrun.Sum).read(make(cuda.cuStreamCreate, 1)) == [TOTAL]


def check_source_and_target_on_different_streams():
    for source, target in ((Interface, Interface), (Dlpack, Interface), (Interface, Dlpack)):
        out = target([0])
        out.read()
        late = source([RANK + 1], microseconds=100_000)
        assert xrun.allreduce(late, op=xrun.Sum, out=out).read() == [TOTAL]


def check_new_results():
    assert xrun.allreduce(Interface([[RANK + 1]])).read() == [[TOTAL / SIZE]]
    assert xrun.reducescatter(Interface(range(SIZE))).read() == [RANK]
    assert xrun.allgather(Interface([RANK])).read() == list(range(SIZE))
    expected = [[rank, rank] for rank in range(SIZE) for _ in range(rank)]
    assert xrun.allgather(Interface(np.full((RANK, 2), RANK))).read() == expected


def check_groups_and_requests_whose_arrays_are_on_different_streams():
    following, preceding = (RANK + 1) % SIZE, (RANK - 1) % SIZE
    for kind in (xrun.group, xrun.group_async):
        late = {"microseconds": 50_000}
        summed, out = Interface([RANK + 1], **late), Dlpack([-1], **late)
        with kind() as request:
            xrun.allreduce_(summed, op=xrun.Sum)
            xrun.send(Interface([RANK], **late), following)
            xrun.recv(out, preceding)
        if request is not None:
            request.wait()
        assert (summed.read(), out.read()) == ([TOTAL], [preceding])


def check_rows_exchanged_and_reduced_in_a_part():
    with xrun.split(0, key=-RANK) as part:
        ranks = list(range(SIZE))[::-1]
        assert xrun.alltoall_async(Interface([RANK] * SIZE), comm=part).wait().read() == ranks
        rows, _ = xrun.alltoall(Interface([RANK] * sum(ranks)), range(SIZE), comm=part)
        assert rows.read() == [rank for rank in ranks for _ in range(part.rank)]
        total = xrun.reduce(Interface([RANK + 1]), 0, op=xrun.Sum, comm=part)
        assert total is None if part.rank else total.read() == [TOTAL]


def check_parameters_on_the_host_and_on_the_gpu():
    named = {"a": Interface([RANK]), "b": np.array([RANK]), "c": Interface([RANK])}
    xrun.broadcast_parameters(named, SIZE - 1)
    assert named["a"].read() == named["b"].tolist() == named["c"].read() == [SIZE - 1]


def check_that_a_call_only_queues_its_work():
    if sys.argv[1] != "nccl":
        return
    mine, gate = Interface([RANK + 1]), threading.Event()
    hold = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: gate.wait())
    must(cuda.cuLaunchHostFunc(mine.stream, hold, None))
    xrun.allreduce_(mine, op=xrun.Sum)
    assert cuda.cuStreamQuery(mine.stream) == NOT_READY
    gate.set()
    assert xrun.wait(mine).read(make(cuda.cuStreamCreate, 1)) == [TOTAL]


def check_refusals():
    mine = Interface([[1, 2], [3, 4]])
    for changes, mention in [
        ({"strides": (4, 8)}, "not contiguous"),
        ({"data": (mine.pointer.value, True)}, "read-only"),
        ({"typestr": ">f4"}, "byte order"),
        ({"mask": mine}, "mask"),
    ]:
        mine.changes = changes
        with refused(mention):
            xrun.allreduce_(mine)
    mine.changes = {"strides": (8, 4)}
    with refused("on the host, but must be", "on a GPU"):
        xrun.allreduce(mine, out=mine.host)
    frozen = Dlpack([1])
    frozen.flags = 1
    with refused("read-only"):
        xrun.allreduce_(frozen)
    with refused("read-only"):
        xrun.allreduce_(LikeJax([1]))
    masked = StreamlessDlpack([1])
    masked.changes = {"mask": mine}
    with refused("mask"):
        xrun.allreduce_(masked)


if sys.argv[1] == "one-call":
    xrun.allreduce_(Interface([1]))
else:
    run_checks(globals())
