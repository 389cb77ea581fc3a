"""Adapts libraries to xrun once the program has imported them. It imports nothing slow itself."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def let_lightning_see_slurm(environments: ModuleType) -> None:
    """Lightning checkpoints and requeues only if it detects Slurm, but looks for torchrun first."""
    torchrun, slurm = environments.TorchElasticEnvironment, environments.SLURMEnvironment
    detect_torchrun, detect_slurm = torchrun.detect, slurm.detect

    def is_rank_under_slurm() -> bool:
        # A torchrun inside a rank has an id of its own, and Lightning refuses Slurm's uneven nodes.
        is_rank = (
            os.environ.get("TORCHELASTIC_RUN_ID") == os.environ.get("XRUN_JOB_ID")
            and os.environ.get("RANK") == os.environ.get("SLURM_PROCID")
            and os.environ.get("WORLD_SIZE") == os.environ.get("SLURM_NTASKS")
        )
        return is_rank and "SLURM_NTASKS_PER_NODE" in os.environ and detect_slurm()

    torchrun.detect = staticmethod(lambda: detect_torchrun() and not is_rank_under_slurm())
    # Any `devices` and `num_nodes` that multiply to the job's size will do, as outside Slurm.
    if hasattr(torchrun, "validate_settings"):
        slurm.validate_settings = torchrun.validate_settings


AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {
    "lightning.fabric.plugins.environments": let_lightning_see_slurm,
    "lightning_fabric.plugins.environments": let_lightning_see_slurm,
}


class ImportWatcher:
    """An entry of sys.meta_path that finds nothing itself."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        adapt = AFTER_IMPORT.pop(name, None)
        if adapt is None:
            return None
        from contextlib import suppress
        from importlib.util import find_spec

        try:
            spec = find_spec(name)
        finally:
            AFTER_IMPORT[name] = adapt
        if spec is not None:
            with suppress(AttributeError):  # a loader of an unknown kind
                call_after_loading(spec, adapt)
        return spec


def call_after_loading(spec: ModuleSpec, adapt: Callable[[ModuleType], None]) -> None:
    from contextlib import suppress

    if spec.loader is None:
        return
    load = spec.loader.exec_module

    def load_and_adapt(module: ModuleType) -> None:
        load(module)
        if module.__name__ == spec.name:  # an archive's modules share one loader
            with suppress(Exception):  # an unknown version is left as it is
                adapt(module)

    spec.loader.exec_module = load_and_adapt  # type: ignore[method-assign]


def install() -> None:
    if os.environ.get("XRUN_OPT_HOOKS") != "0":
        sys.meta_path.insert(0, ImportWatcher())
