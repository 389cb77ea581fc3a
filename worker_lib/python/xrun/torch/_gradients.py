"""Buckets: gradients that are reduced in one call."""

from __future__ import annotations

import collections
import operator
import warnings
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch

from .._library import ReduceOp
from ..errors import MismatchError
from ._calls import Allreduce, Call
from ._matching import Signature
from ._process_sets import ProcessSet, engine_of, setting
from ._sparse import SparseAllreduce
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
        self._sparse_dims: dict[Tensor, int] = {}  # of the gradients that have been sparse
        first, *others = names.values()
        digest = zlib.crc32("\0".join(names.values()).encode())
        key = (digest, *options.process_set.ranks)
        _buckets_named[key] += 1
        more = f" and {len(others)} more" if others else ""
        self._name = f"the gradients of {first!r}{more} (bucket {digest:08x}.{_buckets_named[key]})"
        self.reset()

    def reset(self) -> None:
        self.missing = len(self._names)
        self._call: Call | None = None
        self._dense: list[Tensor] = []
        self._gradients: list[Tensor] = []
        self._contexts: list[Any] = []
        self._sparse: dict[Tensor, Call] = {}

    @property
    def is_started(self) -> bool:
        return self._call is not None

    def frozen(self) -> list[Tensor]:
        return [parameter for parameter in self._names if not parameter.requires_grad]

    def remove(self, parameter: Tensor) -> None:
        del self._names[parameter]

    def is_empty(self) -> bool:
        return not self._names

    def start(self, in_background: bool) -> None:
        op, predivide, compression, sparse_as_dense, process_set = self._options
        self._dense, tensors, sparse_names = [], [], []
        calls: list[Call] = []
        for parameter, name in self._names.items():
            gradient = parameter.grad
            if gradient is None:  # other ranks may have used it
                gradient = parameter.grad = self._zeros_for(parameter)
            if gradient.is_sparse:
                self._sparse_dims[parameter] = gradient.sparse_dim()
                sparse_names.append(name)
                if not sparse_as_dense:
                    if parameter not in self._sparse:
                        calls.append(SparseAllreduce(gradient, op))
                        calls[-1].name = f"the sparse gradient of {name!r} in {self._name}"
                        self._sparse[parameter] = calls[-1]
                    continue
                gradient = gradient.to_dense()
            self._dense.append(parameter)
            tensors.append(gradient)
        self._gradients, self._contexts = tensors, []
        self._versions = [*map(_version_of, tensors)]
        if tensors and compression is not Compression.none:
            tensors, self._contexts = map(list, zip(*map(compression.compress, tensors)))
        # It is made even with no tensors, so that the ranks compare which gradients are sparse.
        call = Call(Signature("allreduce"))
        if tensors:
            call = Allreduce(tensors, op, 1 / predivide, predivide, in_place=True)
        if sparse_names:
            options = f"{call.signature.options or op.name}, with sparse gradients {sparse_names}"
            call.signature = call.signature._replace(options=options)
        call.name = self._name
        for each in call, *calls:
            each.is_for_step = True
        engine_of(process_set).start([call, *calls], in_background)
        self._call = call

    def finish(self) -> None:
        if self._call is None:
            return
        if [*map(_version_of, self._gradients)] != self._versions:
            warnings.warn(
                "gradients were changed while they were being reduced, so they are wrong; call "
                "optimizer.synchronize() before clipping or unscaling them",
                stacklevel=2,
            )
        engine = engine_of(self._options.process_set)
        try:
            totals = engine.wait(self._call)
        except MismatchError:
            if not (self._call.is_disputed and self._agree_on_sparse_gradients()):
                raise
            self.start(in_background=False)
            totals = engine.wait(self._call)
        for parameter, call in self._sparse.items():
            (parameter.grad,) = engine.wait(call)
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

    def _agree_on_sparse_gradients(self) -> bool:
        """Only a rank that has used a parameter knows its layout. False if none is sparse."""
        own = [p.grad.sparse_dim() if p.grad.is_sparse else 0 for p in self._names]
        call = Allreduce([torch.tensor(own, device="cpu")], ReduceOp.Max)
        call.name = f"the layouts of {self._name}"
        (agreed,) = engine_of(self._options.process_set).run(call)
        for parameter, dims in zip(self._names, agreed.tolist()):
            if dims and not parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_sparse(dims)
        return bool(agreed.any())

    def _zeros_for(self, parameter: Tensor) -> Tensor:
        zeros = torch.zeros_like(parameter)
        return (
            zeros.to_sparse(self._sparse_dims[parameter])
            if parameter in self._sparse_dims
            else zeros
        )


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
