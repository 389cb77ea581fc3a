"""Adapts libraries to xrun once the program has imported them. It imports nothing slow itself."""

from __future__ import annotations

import atexit
import os
import sys

import _xrun_stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

FOLDER = os.path.dirname(os.path.abspath(__file__))
LIGHTNING = ("lightning.fabric.plugins.environments", "lightning_fabric.plugins.environments")
# These are the modules that define the functions, so every other one imports our wrappers.
WATCHERS = {
    "torch.distributed.distributed_c10d": "_xrun_watch.torch_world",
    "horovod.torch.mpi_ops": "_xrun_watch.horovod_ops",
}

AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {}
AT_EXIT: list[Callable[[], None]] = [_xrun_stacks.leave]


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


def watch(library: ModuleType) -> None:
    """Our folder has left sys.path by now."""
    from importlib import import_module
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    if "_xrun_watch" not in sys.modules:
        spec = PathFinder.find_spec("_xrun_watch", [FOLDER])
        if spec is None:
            return
        sys.modules[spec.name] = module_from_spec(spec)  # its __init__.py holds no code
    AT_EXIT.append(import_module(WATCHERS[library.__name__]).install(library))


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


def leave() -> None:
    for action in reversed(AT_EXIT):
        try:  # noqa: SIM105 (contextlib is slow to import)
            action()
        except Exception:
            pass


def install() -> None:
    if os.environ.get("XRUN_OPT_HOOKS") == "0":
        return
    if "SLURM_JOB_ID" in os.environ and os.environ.get("XRUN_OPT_FRAMEWORKS") != "0":
        AFTER_IMPORT.update(dict.fromkeys(LIGHTNING, let_lightning_see_slurm))
    if os.environ.get("XRUN_SIZE", "1") != "1":
        AFTER_IMPORT.update(dict.fromkeys(WATCHERS, watch))
    if AFTER_IMPORT:
        sys.meta_path.insert(0, ImportWatcher())
    # Registered first, it runs after the program's own handlers, which may still make calls.
    atexit.register(leave)
    _xrun_stacks.install()
