"""What every Python rank runs as it starts. It may have to be compiled each time, so it is short.

It waits for the libraries that _xrun_adapters.py knows.
"""

import atexit
import os
import sys

import _xrun_stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
LIGHTNING = "lightning.fabric.plugins.environments", "lightning_fabric.plugins.environments"
# These are the modules that define the functions, so every other one imports our wrappers.
WATCHERS = {
    "torch.distributed.distributed_c10d": "torch_world",
    "horovod.torch.mpi_ops": "horovod_ops",
}
HOROVOD_ELASTIC = "horovod.common.elastic"
AWAITED = {"pdb", "pydevd"}
AT_EXIT: "list[Callable[[], None]]" = [_xrun_stacks.leave]


def load(name: str) -> "Any":
    """Imports from our folder, which has left sys.path."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    if name not in sys.modules:
        spec: Any = PathFinder.find_spec(name, [FOLDER])
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]


class ImportWatcher:
    """An entry of sys.meta_path that finds nothing itself."""

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name not in AWAITED:
            return None
        from contextlib import suppress
        from importlib.util import find_spec

        AWAITED.discard(name)
        try:
            spec = find_spec(name)
        finally:
            AWAITED.add(name)
        with suppress(Exception):  # no such module, or a loader of an unknown kind
            load("_xrun_adapters").adapt_after_loading(spec)
        return spec


def leave() -> None:
    for action in reversed(AT_EXIT):
        try:  # noqa: SIM105 (contextlib is slow to import)
            action()
        except Exception:
            pass


def watch_imports() -> None:
    if "SLURM_JOB_ID" in os.environ and os.environ.get("XRUN_OPT_FRAMEWORKS") != "0":
        AWAITED.update(LIGHTNING)
    if os.environ.get("XRUN_SIZE", "1") != "1":
        AWAITED.update(WATCHERS, [HOROVOD_ELASTIC])
    sys.meta_path.insert(0, ImportWatcher())
    # Registered first, it runs after the program's own handlers, which may still make calls.
    atexit.register(leave)


def install() -> None:
    if os.environ.get("XRUN_OPT_HOOKS") != "0":
        watch_imports()
        _xrun_stacks.install()
