"""Makes a copy of the server what the rank would be if the agent had started it."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import
import os
import sys
from contextlib import suppress
from typing import Any

from .channel import RankPlan, write_all
from .hazards import unshare_files
from .library import PARENT_DEATH_SIGNAL, PTRACER, C, prctl, show_in_proc
from .origins import is_installed

OWN_FAILURE = 125


def await_release(socket: int, agent: int) -> None:
    """A rank that the agent does not know of must not run."""
    is_known = os.read(socket, 1)
    os.close(socket)
    prctl(PARENT_DEATH_SIGNAL, _signal.SIGKILL)
    if not is_known or os.getppid() != agent:
        os._exit(OWN_FAILURE)
    prctl(PTRACER, agent)


def adopt_streams(streams: list[int]) -> None:
    unshare_files({os.fstat(number).st_ino: streams[number] for number in (1, 2)})
    os.dup2(streams[0], 0)
    for stream in streams:
        os.close(stream)
    if os.isatty(1):
        with suppress(AttributeError):  # an import has replaced it
            sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with suppress(AttributeError):  # with --no-watch
        C.xrun_hooks_adopt_output()


def adopt_command(plan: RankPlan, servers: RankPlan, script_arguments: int) -> None:
    """Only the script's own arguments can differ from the server's."""
    arguments = None
    if plan.argv != servers.argv:
        own = plan.argv[-script_arguments:]
        for words in (sys.argv, getattr(sys, "orig_argv", [])):
            words[-script_arguments:] = map(os.fsdecode, own)
        with open("/proc/self/cmdline", "rb", 0) as file:
            arguments = file.read().split(b"\0")[: -script_arguments - 1] + own
    show_in_proc(plan.variables, arguments)


def warn_of_late_variables(read: set[bytes], modules: list[str]) -> None:
    """A script may set a variable above its `import`, for the module to read."""
    putenv = os.putenv
    packages = {name.partition(".")[0] for name in modules}

    def is_from_packages(value: object) -> bool:
        is_module = type(value) is type(sys)
        name = value.__name__ if is_module else getattr(value, "__module__", "")  # type: ignore[attr-defined]
        return str(name).partition(".")[0] in packages

    def putenv_and_warn(name: Any, value: Any) -> None:
        with suppress(Exception):
            setter: Any = sys._getframe(1)
            while setter.f_globals["__name__"] in ("os", "collections.abc"):
                setter = setter.f_back
            is_news = name in read and os.environb.get(name) != value
            if (
                is_news
                and setter.f_code.co_name == "<module>"
                and not is_installed(setter.f_code.co_filename)
                and not any(map(is_from_packages, setter.f_globals.values()))
            ):
                read.discard(name)
                text = (
                    f"xrun: {setter.f_code.co_filename}:{setter.f_lineno} sets {os.fsdecode(name)}"
                    ", but a module of --preload has already read it; set it with -x\n"
                )
                write_all(2, os.fsencode(text))
        putenv(name, value)

    os.putenv = putenv_and_warn
