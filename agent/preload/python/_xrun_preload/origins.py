"""Tells installed modules from the user's own code."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from importlib.machinery import BuiltinImporter
from typing import Any

HOOKS_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + "/"
STANDARD_FOLDER = os.path.dirname(os.__file__) + "/"
MODULE = type(sys)
CLOCK_REALTIME_COARSE = 5


def is_installed(path: str) -> bool:
    """An editable install leads out of these folders."""
    path += "/"
    return (
        "/site-packages/" in path
        or "/dist-packages/" in path
        or path.startswith((STANDARD_FOLDER, HOOKS_FOLDER))
    )


def origin_of(spec: Any) -> str:
    """Its file, a namespace package's folder, or nothing."""
    if spec.has_location:
        return str(spec.origin)
    if spec.loader is BuiltinImporter or spec.origin == "frozen":
        return STANDARD_FOLDER
    return str(next(iter(spec.submodule_search_locations or ()), ""))


def loaded_modules(known: set[str]) -> Iterator[dict[str, Any]]:
    """The globals of those that are not yet in `known`. A lazy module is not woken."""
    for name, module in list(sys.modules.items()):
        if name not in known and issubclass(type(module), MODULE):
            known.add(name)
            yield object.__getattribute__(module, "__dict__")


def own_file_in(namespace: dict[str, Any]) -> str | None:
    file = namespace.get("__file__")
    return file if isinstance(file, str) and not is_installed(file) and stamp_of(file) else None


def stamp_of(file: str, read_at: int | None = None) -> object:
    """Nothing if it is missing. If it has changed since `read_at`, a stamp that equals no other."""
    try:
        facts = os.stat(file)
    except OSError:
        return None
    if read_at is not None and facts.st_ctime_ns >= read_at:
        return object()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def file_time() -> int:
    """The time that a file would get if it were changed."""
    return time.clock_gettime_ns(CLOCK_REALTIME_COARSE)


def programs_folder() -> list[str]:
    """What Python will put first in sys.path, once sitecustomize.py has returned."""
    program = sys.argv[0]
    if program not in ("-c", "-m") and (os.path.isdir(program) or program.endswith(".pyz")):
        return [os.path.abspath(program)]
    if getattr(sys.flags, "safe_path", False):
        return []
    if program in ("", "-", "-c", "-m"):
        return [os.getcwd()]
    return [os.path.dirname(os.path.realpath(program))]


def forget_own_folders() -> None:
    """Python remembers what a folder held, and that it was missing."""
    for folder in list(sys.path_importer_cache):
        if not is_installed(folder):
            del sys.path_importer_cache[folder]
