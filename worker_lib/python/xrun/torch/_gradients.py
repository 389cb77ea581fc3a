"""Reduces gradients in buckets, each as soon as the backward pass has filled it."""

from __future__ import annotations

import collections
import operator
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from .._library import ReduceOp
from ._asynchronous import sparse_allreduce_async
from ._calls import Allreduce
from ._process_sets import ProcessSet, engine_of, setting
from ._tensors import Tensor
from .compression import Compression

_BUCKET_BYTES = {"cpu": 4 << 20, "cuda": 25 << 20}
_version_of = operator.attrgetter("_version")  # it counts a tensor's changes in place

# Tells apart two optimizers whose parameters have the same names.
_buckets_named: collections.Counter[tuple[int, ...]] = collections.Counter()


class Options(NamedTuple):
    op: ReduceOp
    predivide: float
    compression: Any
    sparse_as_dense: bool
    process_set: ProcessSet


class Bucket:
    def __init__(self, names: dict[Tensor, str], options: Options) -> None:
        self._names = names
        self._options = options
        self._were_sparse: set[Tensor] = set()
        first, *others = names.values()
        digest = zlib.crc32("\0".join(names.values()).encode())
        key = (digest, *options.process_set.ranks)
        _buckets_named[key] += 1
        more = f" and {len(others)} more" if others else ""
        self._name = f"the gradients of {first!r}{more} (bucket {digest:08x}.{_buckets_named[key]})"
        self.reset()

    def reset(self) -> None:
        self.missing = len(self._names)
        self.is_started = False
        self._call: Allreduce | None = None
        self._dense: list[Tensor] = []
        self._gradients: list[Tensor] = []
        self._contexts: list[Any] = []
        self._sparse: list[tuple[Tensor, Callable[[], Tensor]]] = []

    def start(self, in_background: bool) -> None:
        op, predivide, compression, sparse_as_dense, process_set = self._options
        self.is_started = True
        tensors = []
        for parameter, name in self._names.items():
            gradient = parameter.grad
            if gradient is None:  # other ranks may have used it
                gradient = parameter.grad = self._zeros_for(parameter)
            if gradient.is_sparse:
                self._were_sparse.add(parameter)
                if not sparse_as_dense:
                    result = sparse_allreduce_async(gradient, name, op, process_set)
                    self._sparse.append((parameter, result))
                    continue
                gradient = gradient.to_dense()
            self._dense.append(parameter)
            tensors.append(gradient)
        if not tensors:
            return
        self._gradients = tensors
        self._versions = [*map(_version_of, tensors)]
        if compression is not Compression.none:
            tensors, self._contexts = map(list, zip(*map(compression.compress, tensors)))
        call = Allreduce(tensors, op, 1 / predivide, predivide, in_place=True)
        call.name = self._name
        engine_of(process_set).start([call], in_background)
        self._call = call

    def finish(self) -> None:
        for parameter, result in self._sparse:
            parameter.grad = result()
        if self._call is None:
            return
        if [*map(_version_of, self._gradients)] != self._versions:
            warnings.warn(
                "gradients were changed while they were being reduced, so they are wrong; call "
                "optimizer.synchronize() before clipping or unscaling them",
                stacklevel=2,
            )
        totals = engine_of(self._options.process_set).wait(self._call)
        if self._contexts:
            totals = [*map(self._options.compression.decompress, totals, self._contexts)]
        for parameter, total in zip(self._dense, totals):
            gradient = parameter.grad
            if gradient is None or gradient is total:
                continue
            if gradient.is_sparse:
                parameter.grad = total.to_sparse(gradient.sparse_dim())
            else:
                gradient.detach().copy_(total)

    def _zeros_for(self, parameter: Tensor) -> Tensor:
        zeros = torch.zeros_like(parameter)
        return zeros.to_sparse(1) if parameter in self._were_sparse else zeros


def by_size(parameters: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    """Cuts them into buckets, in the order in which a backward pass most likely reaches them."""
    limit = setting("HOROVOD_FUSION_THRESHOLD")
    bucket: list[Tensor] = []
    size = 0
    for parameter in reversed([*parameters]):
        bucket.append(parameter)
        size += parameter.numel() * parameter.element_size()
        if size >= (limit or _BUCKET_BYTES.get(parameter.device.type, 0)):
            yield bucket
            bucket, size = [], 0
    if bucket:
        yield bucket


class Reducer:
    """It does not refer to the optimizer, so that its hooks do not keep that alive."""

    def __init__(self, options: Options, passes: int) -> None:
        self._options = options
        self.passes = passes
        self._buckets: list[Bucket] = []
        self._hooks: list[Any] = []
        self._bucket_of: dict[int, Bucket] = {}
        self._passes_seen: dict[int, int] = {}

    def has(self, parameter: Tensor) -> bool:
        return id(parameter) in self._bucket_of

    def add(self, names: dict[Tensor, str]) -> None:
        for device in dict.fromkeys(parameter.device for parameter in names):
            here = {p: name for p, name in names.items() if p.device == device}
            self._buckets.append(bucket := Bucket(here, self._options))
            for parameter in here:
                self._bucket_of[id(parameter)] = bucket
                self._hooks.append(parameter.register_post_accumulate_grad_hook(self._on_gradient))

    def remove_hooks(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def is_busy(self) -> bool:
        return bool(self._passes_seen)

    def _on_gradient(self, parameter: Tensor) -> None:
        key = id(parameter)
        seen = self._passes_seen[key] = self._passes_seen.get(key, 0) + 1
        if seen == self.passes:
            bucket = self._bucket_of[key]
            bucket.missing -= 1
            if not bucket.missing:
                bucket.start(in_background=True)
        elif seen > self.passes:
            raise AssertionError(
                f"a gradient was computed {seen} times before step() or synchronize(), but "
                f"backward_passes_per_step is {self.passes}"
            )

    def finish(self, start_the_rest: bool = True) -> None:
        try:
            for bucket in self._buckets:
                if start_the_rest and not bucket.is_started:
                    bucket.start(in_background=False)
            for bucket in self._buckets:
                bucket.finish()
        finally:
            self._passes_seen.clear()
            for bucket in self._buckets:
                bucket.reset()
