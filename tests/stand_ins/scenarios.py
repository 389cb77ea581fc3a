"""Uses and misuses of the stand-ins. The argument names one, to be run in this process."""

import ctypes
import struct
import subprocess
import sys
import threading
import time
from ctypes import byref, c_int, c_size_t, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
nccl = ctypes.CDLL("libnccl.so.2")
nccl.ncclGetLastError.restype = ctypes.c_char_p

INVALID_VALUE, NOT_INITIALIZED, INVALID_CONTEXT, INVALID_HANDLE, NOT_READY = 1, 3, 201, 400, 600
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED = 900, 901
SYSTEM_ERROR, INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR, IN_PROGRESS = 2, 4, 5, 6, 7


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]


def make(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle


def use(device):
    assert cuda.cuInit(0) == 0
    assert cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, device)) == 0


def on_gpu(*numbers):
    data = struct.pack(f"{len(numbers)}i", *numbers)
    buffer = make(cuda.cuMemAlloc_v2, c_size_t(len(data)))
    assert cuda.cuMemcpyHtoD_v2(buffer, data, c_size_t(len(data))) == 0
    return buffer


def read(buffer):
    number = c_int()
    assert cuda.cuMemcpyDtoH_v2(byref(number), buffer, c_size_t(4)) == 0
    return number.value


def hold(stream):
    """Stops the stream until the event that this gives is set."""
    gate = threading.Event()
    hold.callback = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: gate.wait())
    assert cuda.cuLaunchHostFunc(stream, hold.callback, None) == 0
    return gate


def state(comm, other_than=IN_PROGRESS):
    result = c_int()
    while nccl.ncclCommGetAsyncError(comm, byref(result)) == 0 and result.value == other_than:
        time.sleep(0.001)
    return result.value


def in_thread(function, *arguments):
    thread = threading.Thread(target=lambda: (use(0), function(*arguments)), daemon=True)
    thread.start()
    return thread


def new_id():
    unique_id = UniqueId()
    assert nccl.ncclGetUniqueId(byref(unique_id)) == 0
    return unique_id


def communicator(unique_id, rank, ranks, device):
    use(device)
    comm, config = c_void_p(), struct.pack("NIIi4x", 24, 0xCAFEBEEF, 21400, 0)
    assert nccl.ncclCommInitRankConfig(byref(comm), ranks, unique_id, rank, config) == IN_PROGRESS
    return comm


def communicators(*devices):
    unique_id = new_id()
    return [communicator(unique_id, rank, len(devices), gpu) for rank, gpu in enumerate(devices)]


def add_up(comm, source, target=None, count=1):
    return nccl.ncclAllReduce(source, target or source, c_size_t(count), 2, 0, comm, None)


def start_sums(*counts):
    comms, buffers = communicators(0, 1), []
    for rank, comm in enumerate(comms):
        use(rank)
        buffers.append(on_gpu(rank + 20, 0))
        assert state(comm) == 0
        assert add_up(comm, buffers[rank], count=counts[rank]) == IN_PROGRESS
    assert all(state(comm) in (0, REMOTE_ERROR) for comm in comms)
    return comms, buffers


def calls_need_init_and_a_context():
    assert cuda.cuDeviceGetCount(byref(c_int())) == NOT_INITIALIZED
    assert cuda.cuInit(0) == 0
    assert cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(4)) == INVALID_CONTEXT


def touch_device_memory():
    use(0)
    ctypes.string_at(make(cuda.cuMemAllocManaged, c_size_t(4), 1), 4)
    print("managed memory was read", flush=True)
    ctypes.string_at(on_gpu(1), 4)


def copies_are_bounded():
    use(0)
    assert cuda.cuMemcpyHtoD_v2(on_gpu(1), bytes(5), c_size_t(5)) == INVALID_VALUE


def only_blocking_streams_wait_for_the_legacy_stream():
    use(0)
    blocking, free = (make(cuda.cuStreamCreate, flags) for flags in (0, 1))
    pinned = make(cuda.cuMemHostAlloc, c_size_t(4), 0)
    source = on_gpu(7)
    gate = hold(None)
    assert cuda.cuMemcpyDtoHAsync_v2(pinned, source, c_size_t(4), blocking) == 0
    assert cuda.cuStreamSynchronize(free) == 0
    assert cuda.cuStreamQuery(blocking) == NOT_READY
    assert c_int.from_address(pinned.value).value != 7
    gate.set()
    assert cuda.cuStreamSynchronize(blocking) == 0
    assert c_int.from_address(pinned.value).value == 7


def contexts_do_not_mix():
    use(0)
    event = make(cuda.cuEventCreate, 0)
    use(1)
    assert cuda.cuEventRecord(event, None) == INVALID_HANDLE


def captured_work_waits_for_a_launch():
    use(0)
    stream, graph, source, target = make(cuda.cuStreamCreate, 0), c_void_p(), on_gpu(7), on_gpu(0)
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    assert cuda.cuMemcpyDtoDAsync_v2(target, source, c_size_t(4), stream) == 0
    assert cuda.cuStreamEndCapture(stream, byref(graph)) == 0
    assert read(target) == 0
    executable = make(cuda.cuGraphInstantiateWithFlags, graph, c_size_t(0))
    assert cuda.cuGraphLaunch(executable, stream) == 0
    assert read(target) == 7


def a_query_spoils_a_capture_unless_its_thread_is_relaxed():
    use(0)
    stream, event, results = make(cuda.cuStreamCreate, 0), make(cuda.cuEventCreate, 0), []

    def query(mode):
        use(0)
        cuda.cuThreadExchangeStreamCaptureMode(byref(c_int(mode)))
        results.append(cuda.cuEventQuery(event))

    for mode in (2, 0):
        assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
        thread = threading.Thread(target=query, args=[mode])
        thread.start()
        thread.join()
        results.append(cuda.cuStreamEndCapture(stream, byref(c_void_p())))
    assert results == [0, 0, CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED]


def asking_for_a_streams_context_spoils_its_capture():
    use(0)
    stream = make(cuda.cuStreamCreate, 0)
    assert cuda.cuStreamBeginCapture_v2(stream, 2) == 0
    assert cuda.cuStreamGetCtx(stream, byref(c_void_p())) == CAPTURE_UNSUPPORTED
    assert cuda.cuStreamEndCapture(stream, byref(c_void_p())) == CAPTURE_INVALIDATED


def a_query_blocks_while_another_thread_frees_memory():
    use(0)
    event, buffer = make(cuda.cuEventCreate, 0), on_gpu(1)
    gate = hold(None)
    freeing = in_thread(cuda.cuMemFree_v2, buffer)
    while cuda.cuMemsetD8Async(buffer, 0, c_size_t(1), None) == 0:
        time.sleep(0.001)
    querying = in_thread(cuda.cuEventQuery, event)
    querying.join(0.1)
    assert querying.is_alive()
    gate.set()
    querying.join()
    freeing.join()


def nccl_rounds_the_factor_of_an_average():
    comms, buffers = communicators(0, 1, 2), []
    bf16, average, seven = 9, 4, 0x40E0
    for rank, comm in enumerate(comms):
        use(rank)
        buffer = on_gpu(0 if rank else seven)
        buffers.append(buffer)
        assert state(comm) == 0
        nccl.ncclAllReduce(buffer, buffer, c_size_t(1), bf16, average, comm, None)
    assert [state(comm) for comm in comms] == [0, 0, 0]
    assert read(buffers[2]) == 0x4016, "7/3 is nearest to 0x4015"


def nccl_connects_each_algorithm_at_its_first_use():
    comms, _ = start_sums(1, 1)
    count = 1 << 16
    buffers = []
    for rank, comm in enumerate(comms):
        use(rank)
        buffers.append(make(cuda.cuMemAlloc_v2, c_size_t(4 * count)))
        add_up(comm, buffers[rank])
        assert state(comm) == 0, "a connected algorithm waits for nobody"
    add_up(comms[1], buffers[1], count=count)
    time.sleep(0.1)
    assert state(comms[1], other_than=None) == IN_PROGRESS
    use(0)
    add_up(comms[0], buffers[0], count=count)
    assert [state(comm) for comm in comms] == [0, 0]


def nccl_destroy_waits_for_the_nodes_other_ranks():
    unique_id = new_id()
    neighbour = subprocess.Popen(
        [sys.executable, __file__, "be_rank_1", bytes(unique_id).hex()], stdin=subprocess.PIPE
    )
    comm = communicator(unique_id, rank=0, ranks=2, device=0)
    assert state(comm) == 0
    destroying = in_thread(nccl.ncclCommDestroy, comm)
    destroying.join(0.1)
    assert destroying.is_alive()
    neighbour.communicate()
    destroying.join()


def be_rank_1():
    unique_id = UniqueId.from_buffer_copy(bytes.fromhex(sys.argv[2]))
    communicator(unique_id, rank=1, ranks=2, device=1)
    sys.stdin.read()


def nccl_sums_and_refuses_bad_buffers():
    comms, buffers = start_sums(1, 1)
    assert read(buffers[1]) == 41
    assert add_up(comms[1], bytes(4)) == INVALID_ARGUMENT
    assert add_up(comms[1], buffers[0]) == INVALID_ARGUMENT
    three = on_gpu(1, 2, 3)
    assert add_up(comms[1], three, c_void_p(three.value + 4), count=2) == INVALID_ARGUMENT


def nccl_refuses_a_shared_gpu():
    assert [state(comm) for comm in communicators(0, 0)] == [INVALID_USAGE] * 2
    assert b"Duplicate GPU detected" in nccl.ncclGetLastError(None)


def nccl_hangs_on_a_mismatch_until_an_abort():
    comms, _ = start_sums(1, 2)
    time.sleep(0.1)
    assert (cuda.cuStreamQuery(None), state(comms[1])) == (NOT_READY, 0)
    assert nccl.ncclCommAbort(comms[1]) == 0
    assert cuda.cuStreamSynchronize(None) == 0


def use_an_aborted_communicator():
    comm = communicators(0)[0]
    assert nccl.ncclCommAbort(comm) == 0
    state(comm)


def hang_init():
    comm = communicators(0)[0]
    assert add_up(comm, on_gpu(1)) == INVALID_ARGUMENT
    assert state(comm, other_than=None) == IN_PROGRESS


def fail_init():
    assert state(communicators(0)[0]) == SYSTEM_ERROR


def err_later():
    comms, _ = start_sums(1, 1)
    assert (state(comms[1], other_than=0), state(comms[0])) == (REMOTE_ERROR, 0)


globals()[sys.argv[1]]()
