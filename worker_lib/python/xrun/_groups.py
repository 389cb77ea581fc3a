"""Several calls made as one, and calls made in the background."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._requests import Request
from ._transfer import Batch, refuse_in_batch
from ._world import Communicator, chosen

Result = TypeVar("Result")
if TYPE_CHECKING:
    from typing_extensions import ParamSpec

    Parameters = ParamSpec("Parameters")


@contextlib.contextmanager
def group(*, comm: Communicator | None = None) -> Iterator[None]:
    """Makes the block's calls on `comm` as one, at its end. Only then do results hold their values.

    If the block raises an exception, none of them is made.
    """
    comm = chosen(comm)
    is_outermost = comm.batch is None
    batch = comm.batch or Batch(comm)
    batch.require_own_thread()
    earlier = len(batch.transfers)
    try:
        comm.batch = batch
        yield
    except BaseException:
        del batch.transfers[earlier:]
        raise
    finally:
        if is_outermost:
            comm.batch = None
    if is_outermost:
        batch.run()


@contextlib.contextmanager
def group_async(*, comm: Communicator | None = None) -> Iterator[Request[None]]:
    """A group whose calls start at the block's end, and go on in the background."""
    comm = chosen(comm)
    refuse_in_batch(comm, "an asynchronous call")
    request: Request[None] = Request()
    try:
        batch = comm.batch = Batch(comm)
        yield request
    finally:
        comm.batch = None
    request._open = batch.start()


def asynchronous(blocking: Callable[Parameters, Result]) -> Callable[Parameters, Request[Result]]:
    """To libxrun, a group of one call is that call."""

    @functools.wraps(blocking)
    def start(*arguments: Any, **options: Any) -> Request[Any]:
        with group_async(comm=options.get("comm")) as request:
            result = blocking(*arguments, **options)
            request._result = lambda: result
        return request

    stem = blocking.__name__.rstrip("_")
    start.__name__ = start.__qualname__ = blocking.__name__.replace(stem, f"{stem}_async")
    start.__doc__ = f"Starts {blocking.__name__}, and gives a Request for its result."
    return cast("Callable[Parameters, Request[Result]]", start)
