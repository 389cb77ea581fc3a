"""Adapts a library to xrun as soon as the program has imported it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

import _xrun_hooks


def let_lightning_see_slurm(environments: ModuleType) -> None:
    """Lightning checkpoints and requeues only if it detects Slurm, but looks for torchrun first."""
    torchrun, slurm = environments.TorchElasticEnvironment, environments.SLURMEnvironment
    detect_torchrun, detect_slurm = torchrun.detect, slurm.detect

    def is_rank_under_slurm() -> bool:
        # A torchrun inside a rank has an id of its own, and Lightning refuses Slurm's uneven nodes.
        own_id = os.environ.get("XRUN_RUN_ID", os.environ.get("XRUN_JOB_ID"))
        is_rank = (
            os.environ.get("TORCHELASTIC_RUN_ID") == own_id
            and os.environ.get("RANK") == os.environ.get("SLURM_PROCID")
            and os.environ.get("WORLD_SIZE") == os.environ.get("SLURM_NTASKS")
        )
        return is_rank and "SLURM_NTASKS_PER_NODE" in os.environ and detect_slurm()

    torchrun.detect = staticmethod(lambda: detect_torchrun() and not is_rank_under_slurm())
    # Any `devices` and `num_nodes` that multiply to the job's size will do, as outside Slurm.
    if hasattr(torchrun, "validate_settings"):
        slurm.validate_settings = torchrun.validate_settings


def warn_of_state_in_memory(elastic: ModuleType) -> None:
    """Under horovodrun, the ranks that survive a change of hosts keep their `State`."""
    run_fn = elastic.run_fn

    def warn_and_wrap(*args: object, **kwargs: object) -> object:
        if os.environ.get("XRUN_RANK") == "0":
            sys.stderr.write(
                "xrun: hvd.elastic.run expects its state to be kept in memory, but xrun restarts "
                "the program when a rank fails or the hosts change; save and load a checkpoint\n"
            )
        return run_fn(*args, **kwargs)

    vars(elastic)["run_fn"] = warn_and_wrap


def divert(owner: object, name: str) -> None:
    """To its namesake in _xrun_debuggers.py, which loads only if a debugger is really used."""
    original = getattr(owner, name)

    def diverted(*args: object, **kwargs: object) -> object:
        try:
            namesake = getattr(_xrun_hooks.load("_xrun_debuggers"), name)
        except Exception:
            return original(*args, **kwargs)
        return namesake(original, *args, **kwargs)

    setattr(owner, name, diverted)


def watch(watcher: str, library: ModuleType) -> None:
    if sys.version_info < (3, 9):  # noqa: UP036 (ranks may run any Python)
        import ctypes

        # A log that holds nothing but a note for -v.
        recorder = ctypes.CDLL(os.path.join(_xrun_hooks.FOLDER, "../libxrun_watch.so"))
        recorder.xrun_watch_open(
            b"Python", b"not watching PyTorch or Horovod: that needs Python 3.9"
        )
        return
    _xrun_hooks.load("_xrun_watch")
    _xrun_hooks.AT_EXIT.append(import_module(f"_xrun_watch.{watcher}").install(library))


def adapt_after_loading(spec: ModuleSpec) -> None:
    if spec.loader is None:
        return
    load = spec.loader.exec_module

    def load_and_adapt(module: ModuleType) -> None:
        load(module)
        if module.__name__ != spec.name:  # an archive's modules share one loader
            return
        with suppress(Exception):  # an unknown version is left as it is
            if spec.name in _xrun_hooks.WATCHERS:
                watch(_xrun_hooks.WATCHERS[spec.name], module)
            elif spec.name == "pdb":
                for method in "interaction", "message", "reset":
                    divert(module.Pdb, method)
            elif spec.name == "pydevd":
                divert(module.PyDB, "do_wait_suspend")
                divert(module, "_wait_for_attach")
            elif spec.name == _xrun_hooks.HOROVOD_ELASTIC:
                warn_of_state_in_memory(module)
            else:
                let_lightning_see_slurm(module)

    spec.loader.exec_module = load_and_adapt  # type: ignore[method-assign]
