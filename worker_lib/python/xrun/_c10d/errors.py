"""Failures that both `except xrun.Error` and `except dist.DistBackendError` catch."""

from __future__ import annotations

from torch.distributed import DistBackendError

from .. import errors


class MismatchError(errors.MismatchError, DistBackendError):  # type: ignore[misc]
    pass


class PeerLeftError(errors.PeerLeftError, DistBackendError):  # type: ignore[misc]
    pass


class DeadlineError(errors.DeadlineError, DistBackendError):  # type: ignore[misc]
    pass


class AbortedError(errors.AbortedError, DistBackendError):  # type: ignore[misc]
    pass


class SystemFailureError(errors.SystemFailureError, DistBackendError):  # type: ignore[misc]
    pass


_BY_BASE: dict[type, type[errors.Error]] = {
    kind.__bases__[0]: kind
    for kind in (MismatchError, PeerLeftError, DeadlineError, AbortedError, SystemFailureError)
}


class _AsBackendErrors:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        if error is not None and type(error) in _BY_BASE:
            raise _BY_BASE[type(error)](*error.args) from None


as_backend_errors = _AsBackendErrors()
