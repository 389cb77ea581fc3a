"""The xrun command for a call of xrun.run."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence

from .._library import LARGEST_INT, checked_int, checked_text, lib
from ..errors import ArgumentError, SystemFailureError

START = os.path.join(os.path.dirname(os.path.abspath(__file__)), "start.py")


def _find_launcher() -> str:
    """The one that came with this package, whatever is in PATH."""
    prefix, libraries = os.path.split(os.path.dirname(lib._name))
    if not libraries.startswith("lib"):  # as in lib/x86_64-linux-gnu
        prefix = os.path.dirname(prefix)
    if not os.path.exists(path := f"{prefix}/bin/xrun"):
        raise SystemFailureError(f"the installation in {prefix} has no bin/xrun")
    return path


def _host_list(hosts: str | Sequence[str]) -> str:
    entries = [hosts] if isinstance(hosts, str) else hosts
    if not isinstance(entries, (list, tuple)) or not entries:
        raise ArgumentError(f"hosts must be like 'a:4,b:4' or ['a:4', 'b:4'], not {hosts!r}")
    for entry in entries:
        checked_text(entry, "a host")
    return ",".join(entries)


def _words(options: str | Sequence[object]) -> list[str]:
    if not isinstance(options, (str, list, tuple)):
        raise ArgumentError(f"options must be a str or a list, not {type(options).__name__}")
    try:
        words = shlex.split(options) if isinstance(options, str) else list(map(str, options))
    except ValueError as error:
        raise ArgumentError(f"options: {error}") from None
    for word in words:
        checked_text(word, "an option")
    return words


def command_for(
    np: int | None,
    hosts: str | Sequence[str] | None,
    options: str | Sequence[object],
    env: Mapping[str, str],
) -> tuple[list[str], dict[str, str]]:
    """Its words and its environment."""
    argv = [_find_launcher()]
    if np is not None:
        argv += ["-np", str(checked_int(np, "np", 1, LARGEST_INT))]
    if hosts is not None:
        argv += ["-H", _host_list(hosts)]
    if not isinstance(env, Mapping):
        raise ArgumentError(f"env must be a dict, not {type(env).__name__}")
    for name, value in env.items():
        if not checked_text(name, "a variable's name") or "=" in name:
            raise ArgumentError(f"{name!r} cannot be a variable's name")
        checked_text(value, f"the value of {name}")
        argv += ["-x", name]  # other users can read a command line
    # Such as -O and -W. multiprocessing hands them on in the same way.
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [*argv, *_words(options), "--", sys.executable, *flags, "-u", START], {
        **os.environ,
        **env,
    }
