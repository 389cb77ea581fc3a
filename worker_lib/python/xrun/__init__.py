"""Collectives and a key-value store for programs started by xrun. The manual is docs/python.md.

import xrun

xrun.init()
mean_loss = xrun.allreduce(loss)
"""

from ._broadcasts import broadcast, broadcast_, broadcast_parameters
from ._collectives import (
    allgather,
    allreduce,
    allreduce_,
    alltoall,
    barrier,
    reduce,
    reducescatter,
    wait,
)
from ._groups import asynchronous as _asynchronous
from ._groups import group, group_async
from ._library import ReduceOp
from ._messages import recv, recv_any, recv_any_async, send
from ._objects import allgather_object, broadcast_object
from ._requests import Request
from ._run import run
from ._store import Peer, RendezvousServer, Store
from ._world import (
    Communicator,
    abort,
    cross_rank,
    cross_size,
    gpu,
    init,
    is_initialized,
    local_rank,
    local_size,
    node_rank,
    num_nodes,
    rank,
    shutdown,
    size,
    split,
    subset,
)
from .errors import (
    AbortedError,
    ArgumentError,
    DeadlineError,
    Error,
    JobError,
    MismatchError,
    PeerLeftError,
    StateError,
    SystemFailureError,
)

Sum = ReduceOp.Sum
Average = ReduceOp.Average
Product = ReduceOp.Product
Min = ReduceOp.Min
Max = ReduceOp.Max

allgather_async = _asynchronous(allgather)
allreduce_async = _asynchronous(allreduce)
allreduce_async_ = _asynchronous(allreduce_)
alltoall_async = _asynchronous(alltoall)
barrier_async = _asynchronous(barrier)
broadcast_async = _asynchronous(broadcast)
broadcast_async_ = _asynchronous(broadcast_)
recv_async = _asynchronous(recv)
reduce_async = _asynchronous(reduce)
reducescatter_async = _asynchronous(reducescatter)
send_async = _asynchronous(send)

__all__ = [
    "AbortedError",
    "ArgumentError",
    "Average",
    "Communicator",
    "DeadlineError",
    "Error",
    "JobError",
    "Max",
    "Min",
    "MismatchError",
    "Peer",
    "PeerLeftError",
    "Product",
    "ReduceOp",
    "RendezvousServer",
    "Request",
    "StateError",
    "Store",
    "Sum",
    "SystemFailureError",
    "abort",
    "allgather",
    "allgather_async",
    "allgather_object",
    "allreduce",
    "allreduce_",
    "allreduce_async",
    "allreduce_async_",
    "alltoall",
    "alltoall_async",
    "barrier",
    "barrier_async",
    "broadcast",
    "broadcast_",
    "broadcast_async",
    "broadcast_async_",
    "broadcast_object",
    "broadcast_parameters",
    "cross_rank",
    "cross_size",
    "gpu",
    "group",
    "group_async",
    "init",
    "is_initialized",
    "local_rank",
    "local_size",
    "node_rank",
    "num_nodes",
    "rank",
    "recv",
    "recv_any",
    "recv_any_async",
    "recv_async",
    "reduce",
    "reduce_async",
    "reducescatter",
    "reducescatter_async",
    "run",
    "send",
    "send_async",
    "shutdown",
    "size",
    "split",
    "subset",
    "wait",
]
