"""Horovod's elastic training is left out. Each of its names raises an error."""

from typing import NoReturn

from ._left_out import left_out


def __getattr__(name: str) -> NoReturn:
    if name in ("run", "TorchState", "ElasticSampler", "state", "sampler"):
        raise left_out(f"elastic.{name}", "save checkpoints, and use xrun --max-restarts")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
