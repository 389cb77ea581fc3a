"""The sum of sparse tensors, as an allgather of their entries."""

from __future__ import annotations

import torch

from .._library import ReduceOp
from ..errors import ArgumentError
from ._calls import Allgather
from ._tensors import Tensor


class SparseAllreduce(Allgather):
    def __init__(self, tensor: Tensor, op: ReduceOp) -> None:
        if op not in (ReduceOp.Sum, ReduceOp.Average):
            raise ArgumentError(f"sparse tensors can be summed or averaged, but op is {op.name}")
        if not isinstance(tensor, Tensor) or not tensor.is_sparse:
            raise ArgumentError("sparse_allreduce_async needs a sparse tensor in COO format")
        super().__init__([tensor._indices().t(), tensor._values()])
        self.signature = self.signature._replace(options=f"of a sparse tensor {[*tensor.shape]}")
        self._shape = tensor.shape
        self._op = op

    def result(self) -> list[Tensor]:
        indices, values = self.outputs
        if self._op is ReduceOp.Average:
            values = values / len(self.rows[0])
        return [torch.sparse_coo_tensor(indices.t(), values, self._shape, check_invariants=False)]
