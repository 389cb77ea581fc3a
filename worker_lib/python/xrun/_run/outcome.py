"""What xrun.run returns or raises, from xrun's report and what the ranks have told."""

from __future__ import annotations

from typing import Any

from ..errors import JobError
from . import pickling
from .driver import Mailbox
from .wire import Failure

_DEADLINE = 124


def _job_error(report: dict[str, Any], rank: int | None, deed: str | None = None) -> JobError:
    """`deed` is what that rank did, and replaces xrun's reason in the message."""
    host = None if rank is None else report["attempts"][-1]["ranks"][rank]["host"]
    status = report["exit_status"]
    reason = report["reason"] or f"xrun exited with status {status}"
    error = JobError(reason if deed is None else f"rank {rank} on {host} {deed}")
    error.status, error.reason, error.rank, error.host = status, reason, rank, host
    return error


def _first_to_fail(culprit: int, failures: dict[int, Failure]) -> int:
    """In a library that it cannot watch, xrun blames the first to exit, which may be a victim."""
    if not failures[culprit].is_from_peer:
        return culprit
    return next((rank for rank, failure in failures.items() if not failure.is_from_peer), culprit)


def _error_of(
    report: dict[str, Any], rank: int, failure: Failure, copied: pickling.Copied
) -> BaseException:
    job_error = _job_error(report, rank, f"{failure.deed}:\n{failure.traceback.rstrip()}")
    own = pickling.load_exception(failure.pickles, failure.message, copied)
    if own is None:
        return job_error
    own.__cause__ = job_error
    return own


def results_of(report: dict[str, Any], mailbox: Mailbox, copied: pickling.Copied) -> list[Any]:
    status, culprit = report["exit_status"], report["culprit"]
    if not report["attempts"]:
        if status == 0:
            report["reason"] = "xrun started no ranks, because of the options given"
        raise _job_error(report, None)
    attempt = report["attempts"][-1]
    mailbox.begin(attempt["attempt"])  # its ranks may have told nothing
    if culprit in mailbox.failures and status != _DEADLINE:
        rank = _first_to_fail(culprit, mailbox.failures)
        raise _error_of(report, rank, mailbox.failures[rank], copied)
    if status != 0:
        raise _job_error(report, culprit)
    results = []
    for rank in range(len(attempt["ranks"])):
        if rank not in mailbox.results:
            raise _job_error(report, rank, "exited before the function returned")
        try:
            results.append(pickling.load_result(mailbox.results.pop(rank), copied))
        except Exception as error:
            deed = f"returned a value that cannot be unpickled here: {error!r}"
            raise _job_error(report, rank, deed) from error
    return results
