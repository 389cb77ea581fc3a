"""Reductions and exchanges of arrays, with Horovod's names and defaults.

Every rank makes the same calls in the same order. `name` is accepted, as Horovod's is, and unused.
Gradients are scaled as Horovod scales them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar, cast

from ._arrays import array_of_one, is_number, view_of
from ._handle import check
from ._library import ReduceOp, lib
from ._operations import chosen_op, linear
from ._torch import differentiable, needs_gradient
from ._transfer import refuse_in_batch, run_collective, transfer
from ._uneven import exchange_rows, gather_rows, rows_for_each
from ._world import Communicator, chosen
from .errors import ArgumentError

Array = TypeVar("Array")


def allreduce(
    tensor: Array,
    average: bool | None = None,
    name: str | None = None,
    *,
    op: ReduceOp | None = None,
    out: Any = None,
    comm: Communicator | None = None,
) -> Array:
    """The average of all ranks' arrays or numbers, or what `op` makes of them."""
    how = chosen_op(op, average)
    comm = chosen(comm)
    if out is None and is_number(tensor):
        refuse_in_batch(comm, "a number")
        one = array_of_one(tensor, as_float=how is ReduceOp.Average)
        result = allreduce(one, op=how, out=one, comm=comm)[0]
    elif out is None and needs_gradient(tensor):
        result = differentiable(
            tensor,
            lambda t: allreduce(t, op=how, comm=comm),
            lambda g: allreduce(g, op=linear(how), comm=comm),
        )
    else:
        source = view_of(tensor)
        arguments = source.count, source.dtype_to_reduce(), how.value
        result = run_collective(
            comm, lib.xrun_allreduce, tensor, source, out, source.shape, *arguments
        )
    return cast(Array, result)


def allreduce_(
    tensor: Array,
    average: bool | None = None,
    name: str | None = None,
    *,
    op: ReduceOp | None = None,
    comm: Communicator | None = None,
) -> Array:
    """allreduce in place."""
    return allreduce(tensor, average, op=op, out=tensor, comm=comm)


def reduce(
    tensor: Array,
    root_rank: int,
    *,
    op: ReduceOp = ReduceOp.Average,
    out: Any = None,
    comm: Communicator | None = None,
) -> Array | None:
    """On the root, what allreduce would give, but with no gradient. On the others, None."""
    how = chosen_op(op)
    comm = chosen(comm)
    root = comm.checked_rank(root_rank, "root_rank")
    if out is None and is_number(tensor):
        refuse_in_batch(comm, "a number")
        one = reduce(array_of_one(tensor, how is ReduceOp.Average), root, op=how, comm=comm)
        return None if one is None else cast(Array, one[0])
    source = view_of(tensor)
    rest = source.count, source.dtype_to_reduce(), how.value, root
    if comm.rank == root:
        return cast(
            Array, run_collective(comm, lib.xrun_reduce, tensor, source, out, source.shape, *rest)
        )
    address = source.address
    transfer(comm, lambda s: lib.xrun_reduce(comm.pointer, address, None, *rest, s), source, None)
    return None


def allgather(
    tensor: Any,
    name: str | None = None,
    *,
    rows: Iterable[int] | None = None,
    out: Any = None,
    comm: Communicator | None = None,
) -> Any:
    """All ranks' arrays, joined along the first dimension, in which they may differ.

    An array of no dimensions is one row. Numbers give a list. The ranks first tell each other how
    many rows they have, unless all give those numbers as `rows`.
    """
    comm = chosen(comm)
    if out is None and is_number(tensor):
        refuse_in_batch(comm, "a number")
        numbers = gather_rows(comm, array_of_one(tensor), rows, None, [])
        return list(map(bool, numbers) if isinstance(tensor, bool) else numbers)
    if out is None and needs_gradient(tensor):
        shape = tensor.shape
        counts: list[int] = []
        return differentiable(
            tensor,
            lambda t: gather_rows(comm, t, rows, None, counts),
            lambda g: allreduce(g, comm=comm).split(counts)[comm.rank].reshape(shape),
        )
    return gather_rows(comm, tensor, rows, out, [])


def reducescatter(
    tensor: Array,
    name: str | None = None,
    *,
    op: ReduceOp = ReduceOp.Average,
    out: Any = None,
    comm: Communicator | None = None,
) -> Array:
    """This rank's share of the rows of what allreduce would give. size() must divide them."""
    how = chosen_op(op)
    comm = chosen(comm)
    ranks = comm.size
    if out is None and needs_gradient(tensor):
        result = differentiable(
            tensor,
            lambda t: reducescatter(t, op=how, comm=comm),
            lambda g: allgather(g, comm=comm) * (ranks if linear(how) is ReduceOp.Sum else 1),
        )
        return cast(Array, result)
    source = view_of(tensor)
    shape = (rows_for_each(source, ranks), *source.shape[1:])
    arguments = source.count // ranks, source.dtype_to_reduce(), how.value
    return cast(
        Array, run_collective(comm, lib.xrun_reduce_scatter, tensor, source, out, shape, *arguments)
    )


def alltoall(
    tensor: Any,
    splits: Iterable[int] | None = None,
    name: str | None = None,
    *,
    received_splits: Iterable[int] | None = None,
    out: Any = None,
    comm: Communicator | None = None,
) -> Any:
    """Sends each rank its share of the rows, and joins the shares that they send this one.

    With `splits`, rank r's share has splits[r] rows, and the result comes with a list of how many
    each rank sent. The ranks first tell each other those, unless all give `received_splits`.
    """
    comm = chosen(comm)
    if splits is not None:
        return exchange_rows(comm, tensor, splits, received_splits, out)
    if received_splits is not None:
        raise ArgumentError("received_splits needs splits")
    if out is None and needs_gradient(tensor):
        return differentiable(
            tensor, lambda t: alltoall(t, comm=comm), lambda g: alltoall(g, comm=comm)
        )
    source = view_of(tensor)
    rows_for_each(source, comm.size)
    block = source.to_move(source.count // comm.size)
    return run_collective(comm, lib.xrun_alltoall, tensor, source, out, source.shape, *block)


def barrier(*, comm: Communicator | None = None) -> None:
    """Returns when all ranks have called it."""
    comm = chosen(comm)
    transfer(comm, lambda _: lib.xrun_barrier(comm.pointer), None, None)


def wait(tensor: Array, *, comm: Communicator | None = None) -> Array:
    """Waits for the work on a GPU array's stream, and raises the error of any that has failed."""
    comm = chosen(comm)
    refuse_in_batch(comm, "xrun.wait")
    view = view_of(tensor)
    if view.on_gpu:
        with comm.turn():
            check(lib.xrun_wait(comm.pointer, view.stream))
    comm.requests.settle_dropped()
    return tensor
