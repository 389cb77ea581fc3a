"""Broadcasts of a model, of an optimizer's state and of objects."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import importlib
import pickle
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch

from .._torch import view_of
from ..errors import ArgumentError, MismatchError
from ._arguments import broadcast_call, named
from ._blocking import broadcast_, grouped_allgather
from ._process_sets import ProcessSet, current, engine_of, global_process_set
from ._tensors import Tensor

_stepped_with_zeros: weakref.WeakSet[Any] = weakref.WeakSet()


def _pickled(value: object) -> Tensor:
    try:
        data = importlib.import_module("cloudpickle").dumps(value)  # it also takes lambdas
    except ModuleNotFoundError:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _unpickled(data: Tensor) -> Any:
    return pickle.loads((ctypes.c_char * len(data)).from_address(data.data_ptr()))


def broadcast_object(
    obj: Any,
    root_rank: int = 0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """The root's object. What the others pass is ignored."""
    is_root = current().rank == root_rank
    data = _pickled(obj) if is_root else torch.empty(0, dtype=torch.uint8, device="cpu")
    size = broadcast_(torch.tensor(len(data), device="cpu"), root_rank, name, process_set)
    broadcast_(data if is_root else data.resize_(int(size)), root_rank, name, process_set)
    return obj if is_root else _unpickled(data)


def allgather_object(obj: Any, name: str | None = None) -> list[Any]:
    """Every rank's object, in the order of ranks."""
    data = _pickled(obj)
    sizes, joined = grouped_allgather([torch.tensor([len(data)], device="cpu"), data], name)
    return [_unpickled(piece) for piece in joined.split(sizes.tolist())]


def broadcast_parameters(params: Mapping[str, Tensor] | Iterable[Any], root_rank: int) -> None:
    """Overwrites a model's state_dict(), named_parameters() or parameters() with the root's."""
    if not isinstance(params, Iterable) or isinstance(params, Tensor):
        raise ArgumentError(f"params must be a dict or a list, not a {type(params).__name__}")
    entries = params.items() if isinstance(params, Mapping) else params
    pairs = [entry if isinstance(entry, tuple) else (None, entry) for entry in entries]
    require_unique(name for name, _ in pairs if name)
    engine, calls = engine_of(global_process_set), []
    firsts: dict[object, tuple[str, int]] = {}
    for index, (name, tensor) in enumerate(pairs):
        try:
            calls.append(named(broadcast_call(tensor, root_rank, global_process_set, True), name))
        except ArgumentError as error:
            raise ArgumentError(f"parameter {name or index!r}: {error}") from None
        # Of tied weights, the first by name is sent, since the ranks' orders may differ.
        key, place = view_of(tensor).identity() or index, (name or "", index)
        firsts[key] = min(firsts.get(key, place), place)
    calls = [calls[index] for index in sorted(index for _, index in firsts.values())]
    engine.start(calls, in_background=False)
    for call in calls:
        engine.wait(call)


def require_unique(names: Iterable[str]) -> None:
    repeated = [name for name, count in collections.Counter(names).items() if count > 1]
    if repeated:
        raise ArgumentError(f"parameters' names must differ, but these are repeated: {repeated}")


class _Layout(NamedTuple):
    """Stands for a tensor that is sent apart from the rest of the state."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    on_gpu: bool


def _outline(value: Any) -> Any:
    if isinstance(value, Tensor) and not value.is_sparse:
        return _Layout(value.dtype, tuple(value.shape), value.is_cuda)
    return value


def _step_with_zeros(optimizer: Any, model: Any) -> None:
    """Horovod makes an empty state this way, which counts in Adam's steps and in weight decay."""
    modules = model.modules() if model is not None else ()
    sparse = {m.weight for m in modules if isinstance(m, torch.nn.Embedding) and m.sparse}
    earlier = {p: p.grad for group in optimizer.param_groups for p in group["params"]}
    for parameter in earlier:
        is_sparse = isinstance(optimizer, torch.optim.SparseAdam) or (
            isinstance(optimizer, torch.optim.SGD) and parameter in sparse
        )
        if parameter.requires_grad:
            zeros = torch.zeros_like(parameter)
            parameter.grad = zeros.to_sparse(1) if is_sparse else zeros
    optimizer.state.clear()
    with getattr(optimizer, "skip_synchronize", contextlib.nullcontext)():
        optimizer.step()
    for parameter, gradient in earlier.items():
        parameter.grad = gradient
    _stepped_with_zeros.add(optimizer)


def has_learned(optimizer: Any) -> bool:
    """Whether its state comes from real steps."""
    values = (value for state in optimizer.state.values() for value in state.values())
    return optimizer not in _stepped_with_zeros and any(
        isinstance(value, Tensor) and value.any() for value in values
    )


def broadcast_optimizer_state(optimizer: Any, root_rank: int, model: Any = None) -> None:
    """Overwrites the state and options with the root's. `model` shows its sparse embeddings."""
    if isinstance(optimizer, torch.optim.LBFGS):
        raise ArgumentError("broadcast_optimizer_state does not support LBFGS")
    groups = optimizer.param_groups
    own = [[tuple(p.shape) for p in group["params"]] for group in groups]
    every = allgather_object((own, not optimizer.state), "the optimizer's parameters")
    for rank, (shapes, _) in enumerate(every):
        if shapes != every[0][0]:
            raise MismatchError(f"the optimizers of ranks 0 and {rank} have different parameters")
    if 0 <= root_rank < len(every) and every[root_rank][1]:
        _step_with_zeros(optimizer, model)

    # In place, since a learning rate scheduler may share the groups.
    parameters = [p for group in groups for p in group["params"]]
    tables = [*groups, *(optimizer.state.get(p, {}) for p in parameters)]
    outlines = [{k: _outline(v) for k, v in table.items() if k != "params"} for table in tables]
    outlines = broadcast_object(outlines, root_rank, "the optimizer's state")
    gpu = next((p.device for p in parameters if p.is_cuda), "cuda")
    tensors = []
    for table, outline in zip(tables, outlines):
        for key, value in outline.items():
            if not isinstance(value, _Layout):
                table[key] = value
                continue
            if not isinstance(table.get(key), Tensor) or _outline(table[key]) != value:
                device = gpu if value.on_gpu else "cpu"
                table[key] = torch.empty(value.shape, dtype=value.dtype, device=device)
            tensors.append(table[key])
    for parameter, table, outline in zip(
        parameters, tables[len(groups) :], outlines[len(groups) :]
    ):
        optimizer.state.pop(parameter, None)
        if outline:
            optimizer.state[parameter] = {key: table[key] for key in outline}
    broadcast_parameters(tensors, root_rank)
