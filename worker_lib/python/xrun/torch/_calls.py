"""Each kind of call: what the ranks compare, and what libxrun is asked to do."""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._handle import check
from .._library import BYTE, DTYPES, ReduceOp, counts_of, lib
from .._torch import name_of, units_of
from .._world import Communicator
from ._matching import JOIN, UNNAMED, Signature
from ._tensors import Tensor, dense, device_of, reducible, scaled


class Call:
    """The caller's thread makes it and takes its result. Any thread may run the steps between."""

    name = ""
    is_done = False
    error: BaseException | None = None
    is_disputed = False  # every rank made it, but not alike
    is_for_step = False  # only an optimizer's step needs its result
    inputs_ready: Any = None  # a CUDA event

    def __init__(self, signature: Signature, device: torch.device | None = None) -> None:
        self.signature = signature
        self.device = device
        self.outputs: list[Tensor] = []

    def describe(self) -> str:
        if self.name.startswith(UNNAMED):
            return f"{self.name}, {self.signature.describe(self.signature)},"
        return self.name

    def prepare(self, comm: Communicator) -> None:
        """Runs on all ranks once they agree, and may make blocking calls."""

    def transfer(self, comm: Communicator, stream: int) -> None:
        """Makes its calls within a group."""

    def result(self) -> list[Tensor]:
        return self.outputs


class TensorCall(Call):
    def __init__(
        self, kind: str, inputs: list[Tensor], op: int = 0, options: str = "", uneven: bool = False
    ) -> None:
        device = device_of(inputs)
        layouts = tuple(
            (name_of(t.dtype), (-1, *t.shape[1:]) if uneven else tuple(t.shape)) for t in inputs
        )
        super().__init__(Signature(kind, layouts, device.type == "cuda", op, options), device)
        self.inputs = inputs


class Reduction(TensorCall):
    def __init__(
        self, kind: str, tensors: Sequence[Tensor], op: ReduceOp, prescale: float, postscale: float
    ) -> None:
        self.given = tensors
        self._postscale = float(postscale)
        # Integers are divided last, so that they are rounded once.
        self._divides = op is ReduceOp.Average
        self._ranks = 1
        inputs = [reducible(tensor) for tensor in tensors]
        if prescale != 1:
            inputs = [scaled(tensor, float(prescale)) for tensor in inputs]
        options = op.name
        if prescale != 1 or postscale != 1:
            options += f", scaled by {float(prescale)} before and {float(postscale)} after"
        super().__init__(kind, inputs, op.value, options)

    def reduce(self, comm: Communicator, function: Callable[..., int], stream: int) -> None:
        self._ranks = comm.size
        op, pointer = self.signature.op, comm.pointer
        integer_op = ReduceOp.Sum.value if self._divides else op
        for source, target, (dtype, _) in zip(self.inputs, self.outputs, self.signature.tensors):
            its_op = integer_op if "int" in dtype else op
            buffers = source.data_ptr(), target.data_ptr(), target.numel()
            if status := function(pointer, *buffers, DTYPES[dtype], its_op, stream):
                check(status)

    def finished(self, total: Tensor, like: Tensor) -> Tensor:
        if not total.is_floating_point():
            divisor = self._ranks if self._divides else 1
            return scaled(total, self._postscale, divisor).to(like.dtype)
        return total if self._postscale == 1 else scaled(total, self._postscale)


class Allreduce(Reduction):
    def __init__(
        self,
        tensors: Sequence[Tensor],
        op: ReduceOp,
        prescale: float = 1,
        postscale: float = 1,
        in_place: bool = False,
    ) -> None:
        super().__init__("allreduce", tensors, op, prescale, postscale)
        self._in_place = in_place
        self.outputs = self.inputs if in_place else [torch.empty_like(t) for t in self.inputs]

    def transfer(self, comm: Communicator, stream: int) -> None:
        self.reduce(comm, lib.xrun_allreduce, stream)

    def result(self) -> list[Tensor]:
        totals = [self.finished(*pair) for pair in zip(self.outputs, self.given)]
        return _copied_back(totals, self.given) if self._in_place else totals


class Reducescatter(Reduction):
    """The first ranks get a row more if the rows cannot be shared evenly."""

    def __init__(
        self, tensors: Sequence[Tensor], op: ReduceOp, prescale: float, postscale: float
    ) -> None:
        super().__init__("reducescatter", tensors, op, prescale, postscale)
        self._rows: list[int] = []

    def prepare(self, comm: Communicator) -> None:
        padded = []
        for source in self.inputs:
            rows, longer = divmod(len(source), comm.size)
            self._rows.append(rows + (comm.rank < longer))
            row = source.shape[1:]
            self.outputs.append(source.new_empty((rows + bool(longer), *row)))
            if longer:
                blocks = source.new_zeros((comm.size, rows + 1, *row))
                head, tail = source.detach().tensor_split([longer * (rows + 1)])
                blocks[:longer] = head.view(longer, rows + 1, *row)
                blocks[longer:, :rows] = tail.view(comm.size - longer, rows, *row)
            padded.append(blocks if longer else source)
        self._unpadded, self.inputs = self.inputs, padded  # a GPU may not have read them yet

    def transfer(self, comm: Communicator, stream: int) -> None:
        self.reduce(comm, lib.xrun_reduce_scatter, stream)

    def result(self) -> list[Tensor]:
        blocks = zip(self.outputs, self._rows, self.given)
        return [self.finished(block.resize_(n, *like.shape[1:]), like) for block, n, like in blocks]


class Broadcast(TensorCall):
    def __init__(self, tensor: Tensor, root: int, root_in_set: int, in_place: bool) -> None:
        super().__init__("broadcast", [dense(tensor)], options=f"from rank {root}")
        self._root = root_in_set
        self._overwritten = [tensor] if in_place else None
        self.outputs = self.inputs if in_place else [torch.empty_like(self.inputs[0])]

    def transfer(self, comm: Communicator, stream: int) -> None:
        (source,), (target,) = self.inputs, self.outputs
        dtype, units = units_of(source)
        buffers = source.data_ptr(), target.data_ptr(), source.numel() * units
        check(lib.xrun_broadcast(comm.pointer, *buffers, dtype, self._root, stream))

    def result(self) -> list[Tensor]:
        return _copied_back(self.outputs, self._overwritten) if self._overwritten else self.outputs


class Allgather(TensorCall):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        inputs = [dense(tensor) for tensor in tensors]
        super().__init__("allgather", [t if t.dim() else t[None] for t in inputs], uneven=True)

    def prepare(self, comm: Communicator) -> None:
        self.rows = comm.gather_integers(*map(len, self.inputs))
        for source, rows in zip(self.inputs, self.rows):
            self.outputs.append(source.new_empty((sum(rows), *source.shape[1:])))

    def transfer(self, comm: Communicator, stream: int) -> None:
        for source, target, rows in zip(self.inputs, self.outputs, self.rows):
            buffers = comm.pointer, source.data_ptr(), target.data_ptr()
            counts, dtype = _counts(source, rows), units_of(source)[0]
            if min(rows) == max(rows):
                check(lib.xrun_allgather(*buffers, counts[0], dtype, stream))
            else:
                check(lib.xrun_allgatherv(*buffers, counts, dtype, stream))


class Alltoall(TensorCall):
    """Its result ends with the numbers of rows that came, on the given device."""

    def __init__(self, tensor: Tensor, rows: Sequence[int], rows_device: Any) -> None:
        super().__init__("alltoall", [dense(tensor)], uneven=True)
        self._sent = (ctypes.c_int64 * len(rows))(*rows)
        self._received = (ctypes.c_int64 * len(rows))()
        self._rows_device = rows_device

    def prepare(self, comm: Communicator) -> None:
        check(lib.xrun_alltoall(comm.pointer, self._sent, self._received, 8, BYTE, None))
        source = self.inputs[0]
        self.outputs = [source.new_empty((sum(self._received), *source.shape[1:]))]

    def transfer(self, comm: Communicator, stream: int) -> None:
        (source,), (target,) = self.inputs, self.outputs
        sent = source.data_ptr(), _counts(source, self._sent[:])
        received = target.data_ptr(), _counts(source, self._received[:])
        check(lib.xrun_alltoallv(comm.pointer, *sent, *received, units_of(source)[0], stream))

    def result(self) -> list[Tensor]:
        rows = torch.tensor(self._received[:], dtype=torch.int32, device=self._rows_device)
        return [*self.outputs, rows]


class Join(Call):
    name = JOIN

    def __init__(self, gpu: int) -> None:
        super().__init__(Signature(JOIN))
        self._gpu = gpu
        self._began = time.monotonic_ns()
        self._calls_missed = 0

    def stand_in(self, signature: Signature) -> Call:
        """This rank's part in a call that only the others have made."""
        self._calls_missed += 1
        if not signature.tensors:
            return Call(signature)
        device = f"cuda:{self._gpu}" if signature.on_gpu else "cpu"
        zeros = [
            torch.zeros(shape, dtype=getattr(torch, dtype), device=device)
            for dtype, shape in signature.tensors
        ]
        return Allreduce(zeros, ReduceOp(signature.op), in_place=True)

    def prepare(self, comm: Communicator) -> None:
        # Nodes' clocks differ, but the last rank has waited least. The count of calls comes first,
        # since on a busy node that rank may be slow to get here.
        own = self._calls_missed, time.monotonic_ns() - self._began
        waits = list(zip(*comm.gather_integers(*own)))
        self.last_rank = waits.index(min(waits))


def _counts(tensor: Tensor, rows: Sequence[int]) -> ctypes.Array[ctypes.c_size_t]:
    return counts_of(rows, math.prod(tensor.shape[1:]) * units_of(tensor)[1])


def _copied_back(results: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
    for result, tensor in zip(results, given):
        if result is not tensor:
            tensor.detach().copy_(result)
    return list(given)
