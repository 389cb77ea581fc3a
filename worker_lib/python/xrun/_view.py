"""An array's memory, as libxrun needs to know it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from ._library import DTYPES, units_for
from .errors import ArgumentError

Shape = tuple[int, ...]
DEFAULT_STREAM = 0
LEGACY_STREAM = 1  # another name for it


class View:
    """Dense, in row-major order and this machine's byte order."""

    on_gpu = False
    # Work queued here sees the array's contents.
    stream = DEFAULT_STREAM
    # Whether the array's owner queues its later work there too, so that no wait is needed.
    owner_follows_stream = False
    # Set if the memory is a dense copy of the array.
    copy_back: Callable[[], object] | None = None
    original: tuple[int, Shape] | None = None  # the array's own address and strides, in that case

    def __init__(
        self, owner: object, address: int, shape: Shape, dtype: str, itemsize: int, writable: bool
    ) -> None:
        self.owner = owner  # keeps the memory alive
        self.address = address
        self.shape = shape
        self.count = math.prod(shape)
        self.dtype = dtype  # NumPy's name for it
        self.itemsize = itemsize
        self.writable = writable

    def dtype_to_reduce(self) -> int:
        if self.dtype not in DTYPES:
            raise ArgumentError(f"cannot reduce {self.dtype}; convert it to {', '.join(DTYPES)}")
        return DTYPES[self.dtype]

    def to_move(self, count: int) -> tuple[int, int]:
        """libxrun's count and type for so many elements."""
        code, units = units_for(self.dtype, self.itemsize)
        return count * units, code

    def identity(self) -> object:
        """The same for arrays with the very same elements, as tied weights are. None if empty."""
        return (self.original or self.address, self.shape, self.dtype) if self.count else None

    def extent(self) -> tuple[int, int]:
        """Addresses that all belong to the array. If it has gaps, those of its first element."""
        if self.original is None:
            return self.address, self.address + self.count * self.itemsize
        return self.original[0], self.original[0] + self.itemsize

    def describe(self, shape: Shape | None = None) -> str:
        place = "a GPU" if self.on_gpu else "the host"
        return f"{self.dtype} of shape {self.shape if shape is None else shape} on {place}"


def clashes(calls: Sequence[Sequence[View | None]]) -> Iterator[tuple[int, int]]:
    """Of calls given as source and target, the pairs in which one uses what the other writes."""
    uses = [
        (*view.extent(), index, view is target)
        for index, (source, target) in enumerate(calls)
        for view in ((target,) if source is target else (source, target))
        if view is not None and view.count
    ]
    earlier: dict[bool, list[tuple[int, int]]] = {False: [], True: []}  # by whether they write
    for begin, end, index, writes in sorted(uses):
        for kind in (False, True) if writes else (True,):
            earlier[kind] = [use for use in earlier[kind] if use[0] > begin]
            for _, other in earlier[kind]:
                if other != index:
                    yield min(other, index), max(other, index)
        earlier[writes].append((end, index))


def not_contiguous(array: object) -> ArgumentError:
    return ArgumentError(
        f"this {type(array).__name__} is not contiguous in row-major order; pass a contiguous copy"
    )


def require_dense(array: object, shape: Shape, strides: Sequence[int] | None, unit: int) -> None:
    """No strides mean that it is. `unit` is the stride from one element to the next."""
    if not strides or 0 in shape:
        return
    for length, stride in zip(reversed(shape), reversed(strides)):
        if length != 1 and stride != unit:
            raise not_contiguous(array)
        unit *= length
