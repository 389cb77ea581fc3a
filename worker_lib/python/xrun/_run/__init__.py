"""xrun.run. The process that calls it is the job's driver. The manual is docs/notebooks.md."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..errors import ArgumentError, StateError

Result = TypeVar("Result")

is_loading_call = False  # in a rank, while the function's modules are imported


def run(
    function: Callable[..., Result],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    np: int | None = None,
    hosts: str | Sequence[str] | None = None,
    *,
    options: str | Sequence[object] = (),
    env: Mapping[str, str] | None = None,
) -> list[Result]:
    """Calls function(*args, **kwargs) in each rank of a new job, and gives the results by rank.

    `np` and `hosts` are xrun's -np and -H. Without them, the scheduler's allocation decides.
    `options` are more of xrun's options, and `env` has more variables for the ranks.

    A rank's exception is raised here, from a JobError that has the rank, host and traceback. Any
    other failure raises the JobError itself. An interrupt ends the job.
    """
    if is_loading_call:
        raise StateError(
            "xrun.run was called while a rank imported the function's module, and each new rank "
            'would do the same; put the call under `if __name__ == "__main__":`'
        )
    if not callable(function):
        raise ArgumentError(f"function must be callable, not {type(function).__name__}")
    if not isinstance(args, (tuple, list)):
        raise ArgumentError(f"args must be a tuple or a list, not {type(args).__name__}")
    if not isinstance(kwargs, (Mapping, type(None))):
        raise ArgumentError(f"kwargs must be a dict, not {type(kwargs).__name__}")
    # Only now, since these are slow to import and need cloudpickle.
    from . import command, driver, outcome, pickling

    argv, variables = command.command_for(np, hosts, options, env or {})
    call, copied = pickling.pack_call(function, tuple(args), dict(kwargs or {}))
    mailbox = driver.Mailbox(call)
    report = driver.run_job(argv, variables, mailbox)
    return outcome.results_of(report, mailbox, copied)
