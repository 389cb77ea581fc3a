"""The calls of a process group, under the names that they have had since PyTorch 2.1.

A blocking call on plain host tensors goes straight to libxrun. Any other goes through a plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch.distributed import ReduceOp

from .._library import lib
from ..errors import ArgumentError
from . import moves, reductions
from .group import Group
from .moves import Tensors
from .plan import Tensor, direct_code
from .reductions import NATIVE_BY_NUMBER
from .work import FinishedWork, RequestWork, finished

Lists = Sequence[Tensors]


def _op_in(opts: Any) -> Any:
    """Callers may pass the operation in place of the options."""
    return ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _root_in(opts: Any) -> Any:
    return 0 if opts is None else getattr(opts, "rootRank", opts)


def _one(tensors: Any) -> list[Any]:
    if isinstance(tensors, torch.Tensor):
        return [tensors]
    if len(tensors) != 1:
        raise ArgumentError(f"the call takes one tensor from each rank, not {len(tensors)}")
    return list(tensors)


def _only_list(lists: Lists) -> Tensors:
    """PyTorch wraps it in another, which is empty on the ranks that need none."""
    if not lists or isinstance(lists[0], torch.Tensor):
        return lists
    return list(_one(lists)[0])


def _pairs(outputs: Tensors, inputs: Tensors) -> list[Tensors]:
    if len(outputs) != len(inputs):
        raise ArgumentError(f"there are {len(outputs)} outputs for {len(inputs)} inputs")
    return [outputs, inputs]


class ProcessGroupXrun(Group):
    def allreduce(self, tensors: Tensors, opts: Any = None) -> FinishedWork:
        if not getattr(opts, "asyncOp", True) and type(tensors) is list and len(tensors) == 1:
            tensor = tensors[0]
            code, op = direct_code(tensor), NATIVE_BY_NUMBER.get(hash(opts.reduceOp))
            if code is not None and op is not None:
                address = tensor.data_ptr()
                self.collectives.call(
                    lib.xrun_allreduce, address, address, tensor.numel(), code, op, None
                )
                return finished(tensor)
        (tensor,) = _one(tensors)
        if tensor.is_sparse:
            reductions.sum_sparse(self, tensor, _op_in(opts))
            return FinishedWork([tensor])
        return self._collective(opts, reductions.all_reduce, [[tensor]], _op_in(opts))

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> FinishedWork:
        return self._collective(opts, reductions.all_reduce, [tensors], _op_in(opts))

    def reduce(self, tensors: Tensors, opts: Any = None) -> FinishedWork:
        op = getattr(opts, "reduceOp", ReduceOp.SUM)
        return self._collective(opts, reductions.reduce, [_one(tensors)], op, _root_in(opts))

    def broadcast(self, tensors: Tensors, opts: Any = None) -> FinishedWork:
        return self._collective(opts, moves.broadcast, [_one(tensors)], _root_in(opts))

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> FinishedWork:
        if not getattr(opts, "asyncOp", True) and (code := direct_code(input)) is not None:
            channel, count = self.collectives, input.numel()
            if direct_code(output) == code and output.numel() == count * channel.size:
                channel.call(
                    lib.xrun_allgather, input.data_ptr(), output.data_ptr(), count, code, None
                )
                return finished(output)
        return self._collective(opts, moves.all_gather_singles, [[output], [input]])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> FinishedWork:
        return self._collective(opts, moves.all_gather_singles, _pairs(outputs, inputs))

    def allgather(self, outputs: Lists, inputs: Tensors, opts: Any = None) -> FinishedWork:
        return self._collective(opts, moves.all_gather_lists, [_only_list(outputs), _one(inputs)])

    def allgather_coalesced(
        self, outputs: Lists, inputs: Tensors, opts: Any = None
    ) -> FinishedWork:
        parts = [part for of_rank in outputs for part in _pairs(of_rank, inputs)[0]]
        return self._collective(opts, moves.all_gather_lists, [parts, inputs])

    def reduce_scatter_single(
        self, output: Tensor, input: Tensor, opts: Any = None
    ) -> FinishedWork:
        if not getattr(opts, "asyncOp", True) and (code := direct_code(output)) is not None:
            channel, count = self.collectives, output.numel()
            op = NATIVE_BY_NUMBER.get(hash(opts.reduceOp))
            fits = direct_code(input) == code and input.numel() == count * channel.size
            if fits and op is not None:
                buffers = input.data_ptr(), output.data_ptr()
                channel.call(lib.xrun_reduce_scatter, *buffers, count, code, op, None)
                return finished(output)
        lists: list[Tensors] = [[output], [input]]
        return self._collective(opts, reductions.reduce_scatter_singles, lists, _op_in(opts))

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> FinishedWork:
        lists = _pairs(outputs, inputs)
        return self._collective(opts, reductions.reduce_scatter_singles, lists, _op_in(opts))

    def reduce_scatter(self, outputs: Tensors, inputs: Lists, opts: Any = None) -> FinishedWork:
        lists = [_one(outputs), _only_list(inputs)]
        return self._collective(opts, reductions.reduce_scatter_list, lists, _op_in(opts))

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = None,
    ) -> FinishedWork:
        is_direct = not (output_split_sizes or input_split_sizes or getattr(opts, "asyncOp", True))
        if is_direct and (code := direct_code(input)) is not None:
            channel, shape = self.collectives, input.shape
            divides = shape and shape[0] % channel.size == 0
            if divides and direct_code(output) == code and output.shape == shape:
                buffers = input.data_ptr(), output.data_ptr()
                channel.call(lib.xrun_alltoall, *buffers, input.numel() // channel.size, code, None)
                return finished(output)
        splits = output_split_sizes, input_split_sizes
        return self._collective(opts, moves.all_to_all_single, [[output], [input]], *splits)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> FinishedWork:
        return self._collective(opts, moves.all_to_all, [outputs, inputs])

    def gather(self, outputs: Lists, inputs: Tensors, opts: Any = None) -> FinishedWork:
        lists = [_only_list(outputs), _one(inputs)]
        return self._collective(opts, moves.gather, lists, _root_in(opts))

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> FinishedWork:
        return self._collective(opts, moves.gather_single, [[output], [input]], _root_in(opts))

    def scatter(self, outputs: Tensors, inputs: Lists, opts: Any = None) -> FinishedWork:
        lists = [_one(outputs), _only_list(inputs)]
        return self._collective(opts, moves.scatter, lists, _root_in(opts))

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> FinishedWork:
        return self._message("send", _one(tensors)[0], dstRank, tag)

    def recv(self, tensors: Tensors, srcRank: int, tag: int) -> FinishedWork:
        return self._message("recv", _one(tensors)[0], srcRank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> FinishedWork:
        return self._message("recv_any", _one(tensors)[0], None, tag)

    def barrier(self, opts: Any = None) -> FinishedWork:
        timeout = getattr(opts, "timeout", timedelta(0))
        self._await_gpu()
        if timeout > timedelta(0):
            self.monitored_barrier(timeout)
        elif not getattr(opts, "asyncOp", True):
            self.collectives.call(lib.xrun_barrier)
        else:
            request = self.collectives.start_barrier()
            return RequestWork([], request, self.collectives.completer.add_collective)
        return FinishedWork([])

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        """Every call names whom it has waited for in vain, so this only sets the time."""
        self.collectives.set_timeout(timeout)
        try:
            self.collectives.call(lib.xrun_barrier)
        finally:
            self.collectives.set_timeout(self._timeout)
