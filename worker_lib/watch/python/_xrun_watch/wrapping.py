"""Puts our code around a library's functions, so that neither its errors nor its frames matter."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_char_p, py_object
from functools import update_wrapper
from types import FrameType
from typing import Any

from .log import c_function

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# Runs after the real call, with its result or its exception.
After = Callable[[Any, "BaseException | None"], None]
# Runs before the real call.
Before = Callable[[Arguments, Keywords], "After | None"]
GiveUp = Callable[[object], None]

USED_PACKAGES = {
    *("_xrun_watch", "torch", "horovod"),
    *getattr(sys, "stdlib_module_names", ()),  # from Python 3.10 on
    *("builtins", "ctypes", "contextlib", "importlib", "inspect", "json", "os", "re", "urllib"),
}


def wrap(real: Any, before: Before, give_up: GiveUp) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        after = attempt(give_up, before, args, kwargs)
        if after is None:
            return real(*args, **kwargs)
        try:
            result = real(*args, **kwargs)
        except BaseException as error:
            attempt(give_up, after, None, error)
            error.__traceback__ = getattr(error.__traceback__, "tb_next", None)  # without us
            raise
        attempt(give_up, after, result, None)
        return result

    update_wrapper(wrapper, real)
    hide_from_compiler(wrapper)
    return wrapper


def attempt(give_up: GiveUp, step: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    try:
        return step(first, second)
    except BaseException as error:
        give_up(repr(error))
        if not is_ours(error):
            raise
        return None


def is_ours(error: BaseException) -> bool:
    """A signal handler of the program's may raise while our code runs, as on Ctrl-C or an alarm,
    and another thread may throw an exception into this one. Those must get through."""
    if not isinstance(error, Exception) or isinstance(error, TimeoutError):
        return False
    is_provoked = False
    trace = error.__traceback__
    while trace is not None:
        frame, trace = trace.tb_frame, trace.tb_next
        if is_signal_handler(frame):
            return False
        if is_provoked or is_used_by_us(frame.f_globals.get("__name__")):
            continue
        # We run the program's own code only through methods such as __str__ and __torch_function__.
        name = frame.f_code.co_name
        is_provoked = name.startswith("__") and name.endswith("__") and name != "__call__"
        if not is_provoked:
            return False
    return is_provoked or is_used_by_us(type(error).__module__)


def is_used_by_us(module: object) -> bool:
    """Modules lose their names as Python shuts down."""
    return not isinstance(module, str) or module.partition(".")[0] in USED_PACKAGES


def is_signal_handler(frame: FrameType) -> bool:
    """It is given the frame that it interrupts. This finds those of the packages that we use."""
    values = list(frame.f_locals.values())
    values += [each for value in values if type(value) is tuple for each in value]
    return frame.f_back is not None and any(each is frame.f_back for each in values)


def hide_from_compiler(function: Any) -> None:
    """torch.compile then neither inlines it, nor compiles its frame or those that it calls."""
    function._torchdynamo_disable = True
    frames = getattr(getattr(sys.modules["torch"]._C, "_dynamo", None), "eval_frame", None)
    if frames is not None and hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    elif frames is not None and hasattr(frames, "skip_code"):
        frames.skip_code(function.__code__)


def wrap_function(module: Any, name: str, before: Before, give_up: GiveUp) -> None:
    if hasattr(module, name):
        setattr(module, name, wrap(getattr(module, name), before, give_up))


def wrap_method(owner: type, name: str, before: Before, give_up: GiveUp) -> None:
    """For a pybind11 class. builtin_method.c says why this is not a plain function."""
    real = getattr(owner, name, None)
    if real is None:
        return
    # Looked up first, since it also proves that builtin_method.c has found Python's functions.
    as_method = ctypes.pythonapi["PyInstanceMethod_New"]
    as_method.restype, as_method.argtypes = py_object, [py_object]
    as_builtin = c_function("xrun_python_builtin", py_object, c_char_p, c_char_p, py_object)
    parts = owner, wrap(real, before, give_up), real
    setattr(owner, name, as_method(as_builtin(name.encode(), (real.__doc__ or "").encode(), parts)))
