"""What xrun raises. After any but ArgumentError and StateError, expect later calls to fail too."""

from __future__ import annotations


class Error(RuntimeError):
    """The base of all of xrun's exceptions."""


class ArgumentError(Error, ValueError):
    """The call was refused for its arguments."""


class StateError(Error, ValueError):
    """The call came before init, after shutdown, during another call, or in a forked child."""


class MismatchError(Error):
    """Ranks made different calls."""


class PeerLeftError(Error):
    """A rank ended while it was needed."""


class DeadlineError(Error, TimeoutError):
    """A wait took too long."""


class AbortedError(Error):
    """A rank called abort, was interrupted, or did not catch an exception."""


class SystemFailureError(Error):
    """The launcher, the network, the GPU or the operating system failed."""


class JobError(Error):
    """The job of an xrun.run failed. If a rank raised an exception, this is that one's cause."""

    status: int  # xrun's exit status
    reason: str  # as xrun gave it
    rank: int | None  # the one to blame
    host: str | None  # that rank's
