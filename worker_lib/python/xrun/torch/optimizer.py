"""DistributedOptimizer."""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from .._library import LARGEST_INT, ReduceOp, checked_int
from ..errors import ArgumentError
from ._arguments import operation
from ._gradients import Options, by_size
from ._process_sets import ProcessSet, current, engine_of, global_process_set
from ._reducer import Reducer
from ._tensors import Tensor
from .compression import Compression
from .functions import has_learned, require_unique


class _Distributed(torch.optim.Optimizer):  # type: ignore[misc]
    """Goes before the wrapped optimizer's class among the bases."""

    def _distribute(self, names: dict[Tensor, str], options: Options, groups: Any) -> None:
        self.op, self.gradient_predivide_factor, _, self.sparse_as_dense, self.process_set = options
        self._names = names
        self._reducer = Reducer(options, 1)
        self._is_synchronized = False
        self._skips = False
        self._reduces = current().size > 1 and options.process_set.included()
        buckets = _buckets_for(groups, self._unwatched())
        weakref.finalize(self, self._reducer.remove_hooks)
        if self._reduces:
            engine_of(options.process_set)
            self._watch(buckets)
            self._watch(by_size(self._unwatched()))

    def _unwatched(self) -> list[Tensor]:
        """The trainable parameters that are in no bucket, in the model's order."""
        found = {
            parameter: f"parameter {j} of group {i}"
            for i, group in enumerate(self.param_groups)
            for j, parameter in enumerate(group["params"])
            if self._reducer.lacks(parameter)
        }
        if not found:
            return []
        for parameter, name in found.items():
            self._names.setdefault(parameter, name)
        return [parameter for parameter in self._names if parameter in found]

    def _watch(self, buckets: Iterable[list[Tensor]]) -> None:
        for bucket in buckets:
            self._reducer.add({parameter: self._names[parameter] for parameter in bucket})

    @property
    def backward_passes_per_step(self) -> int:
        return self._reducer.passes

    @backward_passes_per_step.setter
    def backward_passes_per_step(self, passes: int) -> None:
        self._reducer.passes = checked_int(passes, "backward_passes_per_step", 1, LARGEST_INT)

    def set_backward_passes_per_step(self, passes: int) -> None:
        self.backward_passes_per_step = passes

    def synchronize(self) -> None:
        """Returns once every gradient is reduced. One that a rank lacks counts as zeros."""
        if self._reduces:
            self._watch(by_size(self._unwatched()))  # added or unfrozen since
            self._reducer.finish()
        self._is_synchronized = True

    @contextlib.contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """For a step after synchronize, as when the gradients are clipped in between."""
        earlier, self._skips = self._skips, True
        try:
            yield
        finally:
            self._skips = earlier

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """With a closure, the gradients are reduced after each of its calls."""
        if closure is not None and not self._skips:
            closure = functools.partial(self._evaluate, closure)
        elif not self._skips:
            if self._is_synchronized:
                warnings.warn(
                    "step() reduces the gradients again after synchronize(); call it within "
                    "`with optimizer.skip_synchronize():`",
                    stacklevel=2,
                )
            self.synchronize()
        self._is_synchronized = False
        return super().step(closure)

    step.hooked = True  # type: ignore[attr-defined]  # the wrapped step runs PyTorch's step hooks

    def _evaluate(self, closure: Callable[[], Any]) -> Any:
        loss = closure()
        if not self._is_synchronized:
            self.synchronize()
        self._is_synchronized = False
        return loss

    def zero_grad(self, *arguments: Any, **options: Any) -> Any:
        if self._reducer.is_busy():
            raise AssertionError(
                "zero_grad() came between backward() and step(), while the gradients are being "
                "reduced; call optimizer.synchronize() first"
            )
        return super().zero_grad(*arguments, **options)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self._reducer.finish(start_the_rest=False)
        self._is_synchronized = False
        return super().load_state_dict(*arguments, **options)


def _buckets_for(groups: Any, parameters: list[Tensor]) -> list[list[Tensor]]:
    if groups is None:
        return []
    if not isinstance(groups, list):
        count = min(checked_int(groups, "groups", 1, LARGEST_INT), len(parameters))
        cuts = [len(parameters) * index // max(count, 1) for index in range(count + 1)]
        return [parameters[begin:end] for begin, end in zip(cuts, cuts[1:])]
    members = [member for group in groups for member in group]
    if not all(isinstance(member, Tensor) for member in members):
        raise ArgumentError("groups must be a number, or a list of lists of parameters")
    if len(set(members)) < len(members):
        raise ArgumentError("a parameter is in groups twice")
    trainable = set(parameters)
    return [[member for member in group if member in trainable] for group in groups]


def _names_of(optimizer: Any, named_parameters: Any) -> dict[Tensor, str]:
    if named_parameters is None:
        return {}
    pairs = list(named_parameters)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ArgumentError("named_parameters must be pairs, as model.named_parameters() gives")
    require_unique(name for name, _ in pairs)
    names = {parameter: str(name) for name, parameter in pairs}
    for i, group in enumerate(optimizer.param_groups):
        for j, parameter in enumerate(group["params"]):
            if parameter not in names:
                raise ArgumentError(f"parameter {j} of group {i} is not in named_parameters")
    return names


def DistributedOptimizer(
    optimizer: Any,
    named_parameters: Iterable[tuple[str, Tensor]] | None = None,
    compression: Any = Compression.none,
    backward_passes_per_step: int = 1,
    op: ReduceOp = ReduceOp.Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: int | list[list[Tensor]] | None = None,
    sparse_as_dense: bool = False,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """A new optimizer of a subclass, which reduces the gradients during the backward pass.

    As in Horovod, it shares the given one's parameter groups, and starts with an empty state.
    """
    op = operation(op)
    if gradient_predivide_factor != 1 and op is not ReduceOp.Average:
        raise ArgumentError(f"gradient_predivide_factor needs op=Average, not {op.name}")
    if not gradient_predivide_factor > 0:
        raise ArgumentError(
            f"gradient_predivide_factor is {gradient_predivide_factor}, not above 0"
        )
    if isinstance(optimizer, _Distributed):
        raise ArgumentError("the optimizer is a DistributedOptimizer already")
    names = _names_of(optimizer, named_parameters)
    if has_learned(optimizer):
        warnings.warn(
            "DistributedOptimizer drops the optimizer's state, as Horovod's does; load a "
            "checkpoint afterwards",
            stacklevel=2,
        )
    base = type(optimizer)
    result = type(base.__name__, (_Distributed, base), {})(optimizer.param_groups)
    result.defaults.update(optimizer.defaults)
    options = Options(op, gradient_predivide_factor, compression, sparse_as_dense, process_set)
    result._distribute(names, options, groups if groups is not None else num_groups or None)
    result.backward_passes_per_step = backward_passes_per_step
    return result
