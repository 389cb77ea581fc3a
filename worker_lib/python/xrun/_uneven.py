"""Moving blocks of rows whose numbers differ from rank to rank."""

from __future__ import annotations

import array
import ctypes
import math
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from ._arrays import view_of
from ._handle import check
from ._library import BYTE, DTYPES, checked_int, counts_of, lib
from ._torch import differentiable, needs_gradient
from ._transfer import target_for, transfer
from ._view import DEFAULT_STREAM, LEGACY_STREAM, View
from ._world import Communicator
from .errors import ArgumentError, MismatchError


def rows_for_each(source: View, ranks: int) -> int:
    if not source.shape or source.shape[0] % ranks != 0:
        raise ArgumentError(
            f"the first dimension of shape {source.shape} cannot be shared evenly by {ranks} ranks"
        )
    return source.shape[0] // ranks


def _checked_rows(comm: Communicator, rows: Any, what: str) -> list[int]:
    if hasattr(rows, "tolist"):
        rows = rows.tolist()
    if not isinstance(rows, Iterable):
        raise ArgumentError(f"{what} must be a list of integers, not {rows!r}")
    numbers = [checked_int(number, f"a number in {what}", 0, sys.maxsize) for number in rows]
    if len(numbers) != comm.size:
        raise ArgumentError(f"{what} has {len(numbers)} numbers, but there are {comm.size} ranks")
    return numbers


def gather_bytes(comm: Communicator, data: bytes) -> list[memoryview]:
    """The caller holds the communicator's turn."""
    (sizes,) = comm.gather_integers(len(data))
    buffer = ctypes.create_string_buffer(sum(sizes))
    check(lib.xrun_allgatherv(comm.pointer, data, buffer, counts_of(sizes, 1), BYTE, None))
    joined = memoryview(buffer)
    pieces = []
    for size in sizes:
        pieces.append(joined[:size])
        joined = joined[size:]
    return pieces


def _ask_for_rows(comm: Communicator, source: View, told: int | Sequence[int]) -> list[int]:
    """Tells all ranks one number of rows, or each its own, and checks that the rows are alike."""
    row = source.describe(source.shape[1:]).encode()
    checksum = zlib.crc32(row)
    with comm.turn():
        if isinstance(told, int):
            heard, checksums = comm.gather_integers(told, checksum)
        else:
            sent = array.array("q", [value for number in told for value in (number, checksum)])
            received = sent[:]
            addresses = sent.buffer_info()[0], received.buffer_info()[0]
            check(lib.xrun_alltoall(comm.pointer, *addresses, 2, DTYPES["int64"], None))
            heard, checksums = received[::2], received[1::2]
        for other, theirs in enumerate(checksums):
            if theirs != checksums[0]:
                rows = [str(text, "utf-8") for text in gather_bytes(comm, row)]
                raise MismatchError(
                    f"{'allgather' if isinstance(told, int) else 'alltoall'}: arrays may differ "
                    f"only in their first dimension, but a row of rank 0 is {rows[0]}, and one of "
                    f"rank {other} is {rows[other]}"
                )
    return list(heard)


def gather_rows(
    comm: Communicator, tensor: object, known: Iterable[int] | None, out: object, rows: list[int]
) -> Any:
    """Fills `rows` with each rank's number of them."""
    source = view_of(tensor)
    own, *row_shape = source.shape or (1,)
    if known is None:
        rows[:] = _ask_for_rows(comm, source, own)
    else:
        rows[:] = _checked_rows(comm, known, "rows")
        if rows[comm.rank] != own:
            raise ArgumentError(f"rows gives this rank {rows[comm.rank]}, but its array has {own}")
    out, target = target_for(tensor, source, out, (sum(rows), *row_shape))
    per_row, dtype = source.to_move(math.prod(row_shape))
    is_even = min(rows) == max(rows)
    function = lib.xrun_allgather if is_even else lib.xrun_allgatherv
    arguments = (
        source.address,
        target.address,
        own * per_row if is_even else counts_of(rows, per_row),
    )
    transfer(comm, lambda s: function(comm.pointer, *arguments, dtype, s), source, target)
    return out


def exchange_rows(
    comm: Communicator, tensor: Any, splits: Iterable[int], known: Iterable[int] | None, out: object
) -> tuple[Any, list[int]]:
    sent = _checked_rows(comm, splits, "splits")
    source = view_of(tensor)
    if source.shape[:1] != (sum(sent),):
        raise ArgumentError(f"splits add up to {sum(sent)} rows, but the shape is {source.shape}")
    if known is None:
        received = _ask_for_rows(comm, source, sent)
    else:
        received = _checked_rows(comm, known, "received_splits")
    if out is None and needs_gradient(tensor):
        result = differentiable(
            tensor,
            lambda t: exchange_rows(comm, t, sent, received, None)[0],
            lambda g: exchange_rows(comm, g, received, sent, None)[0],
        )
        return result, received[:]
    out, target = target_for(tensor, source, out, (sum(received), *source.shape[1:]))
    per_row, dtype = source.to_move(math.prod(source.shape[1:]))
    blocks = (
        source.address,
        counts_of(sent, per_row),
        target.address,
        counts_of(received, per_row),
    )
    # With two empty arrays, only a stream that is not null tells libxrun that they are on a GPU.
    default = LEGACY_STREAM if source.on_gpu else DEFAULT_STREAM
    transfer(
        comm,
        lambda s: lib.xrun_alltoallv(comm.pointer, *blocks, dtype, s or default),
        source,
        target,
    )
    return out, received
