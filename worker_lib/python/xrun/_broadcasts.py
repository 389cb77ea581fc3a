"""Broadcasts of arrays and of a model's parameters, with Horovod's names and defaults."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast

from ._arrays import array_of_one, is_number, view_of
from ._collectives import allreduce
from ._groups import group
from ._library import lib
from ._torch import differentiable, needs_gradient
from ._transfer import refuse_in_batch, run_collective, target_for
from ._view import View, clashes
from ._world import Communicator, chosen
from .errors import ArgumentError

Array = TypeVar("Array")


def broadcast(
    tensor: Array,
    root_rank: int,
    name: str | None = None,
    *,
    out: Any = None,
    comm: Communicator | None = None,
) -> Array:
    """The root's array or number. The others pass one of the same type and shape."""
    comm = chosen(comm)
    root = comm.checked_rank(root_rank, "root_rank")
    if out is None and is_number(tensor):
        refuse_in_batch(comm, "a number")
        result = broadcast_(array_of_one(tensor), root, comm=comm)[0]
        if isinstance(tensor, bool):
            result = bool(result)
    elif out is None and needs_gradient(tensor):

        def gradient(of_result: Any) -> Any:
            mean = allreduce(of_result, comm=comm)
            return mean if comm.rank == root else mean.new_zeros(mean.shape)

        result = differentiable(tensor, lambda t: broadcast(t, root, comm=comm), gradient)
    else:
        result = _broadcast(comm, tensor, view_of(tensor), root, out)
    return cast(Array, result)


def _broadcast(comm: Communicator, tensor: object, source: View, root: int, out: object) -> Any:
    arguments = *source.to_move(source.count), root
    return run_collective(comm, lib.xrun_broadcast, tensor, source, out, source.shape, *arguments)


def broadcast_(
    tensor: Array, root_rank: int, name: str | None = None, *, comm: Communicator | None = None
) -> Array:
    """broadcast in place."""
    return broadcast(tensor, root_rank, out=tensor, comm=comm)


def broadcast_parameters(
    params: Mapping[str, Any] | Iterable[Any],
    root_rank: int = 0,
    *,
    comm: Communicator | None = None,
) -> None:
    """Overwrites a model's state_dict(), named_parameters() or parameters() with the root's."""
    comm = chosen(comm)
    root = comm.checked_rank(root_rank, "root_rank")
    if isinstance(params, Mapping):
        named = sorted(params.items(), key=lambda item: item[0])
    else:
        named = [p if isinstance(p, tuple) else (index, p) for index, p in enumerate(params)]
    # By whether they are on a GPU, since a group has one kind of memory.
    groups: dict[bool, dict[object, tuple[object, View]]] = {False: {}, True: {}}
    for index, (name, parameter) in enumerate(named):
        try:
            source = view_of(parameter)
            target_for(parameter, source, parameter, source.shape)
        except ArgumentError as error:
            raise ArgumentError(f"parameter {name!r}: {error}") from None
        groups[source.on_gpu].setdefault(source.identity() or index, (parameter, source))
    for untied in groups.values():
        members = list(untied.values())
        apart = {second for _, second in clashes([(None, source) for _, source in members])}
        with group(comm=comm):
            for index, (parameter, source) in enumerate(members):
                if index not in apart:
                    _broadcast(comm, parameter, source, root, parameter)
        for index in sorted(apart):  # such as a flat buffer and its slices
            parameter, source = members[index]
            _broadcast(comm, parameter, source, root, parameter)
