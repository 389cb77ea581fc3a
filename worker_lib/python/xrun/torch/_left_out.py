"""The parts of Horovod that xrun.torch does not have."""

from __future__ import annotations

import enum
from typing import NoReturn


def left_out(what: str, advice: str) -> NotImplementedError:
    return NotImplementedError(f"xrun.torch does not support {what}; {advice}")


class MissingOp(enum.Enum):
    """Programs mention it without using it, so only its use is an error."""

    Adasum = enum.auto()


def start_timeline(file_path: str, mark_cycles: bool = False) -> NoReturn:
    raise left_out("start_timeline", "use torch.profiler")


def stop_timeline() -> NoReturn:
    raise left_out("stop_timeline", "use torch.profiler")


def mpi_threads_supported() -> NoReturn:
    raise left_out("mpi_threads_supported", "it uses no MPI, as mpi_enabled() tells")
