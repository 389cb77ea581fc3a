"""Tells the rank that raised first from those that failed because it had gone."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from .log import COMMUNICATION_FAILURE, NO_FAILURE, OWN_FAILURE, Log

COMMUNICATION_TYPES = {
    "DistBackendError",
    "DistNetworkError",
    "DistStoreError",
    "HorovodInternalError",
}
# Gloo's errors are plain RuntimeErrors, also where they come out of DDP's backward pass.
COMMUNICATION_TEXT = (
    r"gloo/transport|Gloo connectFullMesh|Connection (closed|reset) by peer|monitoredBarrier"
    r"|NCCL (error|communicator)"
)


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def is_from_communication(error: BaseException) -> bool:
    if any(each.__name__ in COMMUNICATION_TYPES for each in type(error).__mro__):
        return True
    return isinstance(error, RuntimeError) and bool(re.search(COMMUNICATION_TEXT, str(error)))


def uncaught_exception() -> BaseException | None:
    return getattr(sys, "last_value", None)


class Failures:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.forgotten = id(uncaught_exception())  # a reference would keep its frames alive

    def forget(self) -> None:
        """The program has recovered."""
        self.forgotten = id(uncaught_exception())
        self.log.set_failure(NO_FAILURE, b"")

    def note(self) -> bool:
        """Writes the exception that is in flight or has ended the program, if there is one."""
        error = sys.exc_info()[1]
        if error is None and id(uncaught_exception()) != self.forgotten:
            error = uncaught_exception()
        while isinstance(error, SystemExit) and error.code not in (None, 0):
            error = error.__context__  # Hydra, for one, prints the exception and exits
        if not isinstance(error, Exception):
            return False
        is_victim = any(map(is_from_communication, chain_of(error)))
        message = str(error).strip().partition("\n")[0]
        text = f"{type(error).__name__}: {message}" if message else type(error).__name__
        failure = COMMUNICATION_FAILURE if is_victim else OWN_FAILURE
        self.log.set_failure(failure, text.encode(errors="replace"))
        return True
