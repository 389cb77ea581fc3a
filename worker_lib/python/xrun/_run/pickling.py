"""Calls, results and exceptions as bytes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import linecache
import os
import pickle
import platform
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import ArgumentError
from .wire import Setup

try:
    import cloudpickle
except ImportError as error:
    raise ImportError(
        f"xrun.run needs cloudpickle; install it with `{sys.executable} -m pip install cloudpickle`"
    ) from error

# The classes and functions that were copied to the ranks, since no module of theirs has them.
Copied = list[Any]


class _CallPickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.copied: Copied = []

    def reducer_override(self, value: object) -> object:
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented:
            self.copied.append(value)
        return reduced


def _original(index: int) -> type:
    """A name in results, which the driver's unpickler resolves by itself."""
    raise pickle.UnpicklingError("only xrun.run's caller can load this")


class _ResultPickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """A class that went back by value would have its methods in the driver replaced by copies."""

    def __init__(self, file: io.BytesIO, copied: Copied) -> None:
        super().__init__(file)
        self._indices = {id(each): n for n, each in enumerate(copied) if isinstance(each, type)}

    def reducer_override(self, value: object) -> object:
        if id(value) in self._indices:
            return _original, (self._indices[id(value)],)
        return super().reducer_override(value)


class _ResultUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, copied: Copied) -> None:
        super().__init__(file)
        self._copied = copied

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _original.__name__):
            return self._copied.__getitem__
        return super().find_class(module, name)


def _sources(copied: Copied) -> dict[str, list[str]]:
    """For tracebacks, debuggers and compilers. A notebook's cell is in no file."""
    names = {each.__code__.co_filename for each in copied if inspect.isfunction(each)}
    return {name: linecache.getlines(name) for name in names}


def _can_pickle(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _trail_to_unpicklable(parts: dict[str, object], seen: set[int]) -> Iterator[str]:
    for name, value in parts.items():
        if id(value) in seen or _can_pickle(value):
            continue
        yield name
        if inspect.isfunction(value):
            with contextlib.suppress(ValueError):  # a cell of its closure is empty
                used = inspect.getclosurevars(value)
                inner = {repr(k): v for k, v in {**used.globals, **used.nonlocals}.items()}
                yield from _trail_to_unpicklable(inner, seen | {id(value)})
        return


def pack_call(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[memoryview, Copied]:
    file = io.BytesIO()
    # --wdir may start the ranks elsewhere. An editable install's entry need not be a file's name.
    path = [os.path.abspath(entry) if os.path.exists(entry or ".") else entry for entry in sys.path]
    pickle.dump(Setup(platform.python_version(), path, sys.argv), file)
    pickler = _CallPickler(file)
    try:
        pickler.dump((function, args, kwargs, pickler.copied))  # the list is whole by its turn
    except Exception as error:
        parts: dict[str, object] = {"the function": function}
        parts.update((f"args[{index}]", value) for index, value in enumerate(args))
        parts.update((f"kwargs[{name!r}]", value) for name, value in kwargs.items())
        what = ", which uses ".join(_trail_to_unpicklable(parts, set())) or "the call"
        raise ArgumentError(f"cannot send {what}: {error}") from error
    pickle.dump(_sources(pickler.copied), file)
    return file.getbuffer(), pickler.copied


def load_call(file: io.BytesIO) -> tuple[Callable[[], object], Copied]:
    """From after the Setup."""
    function, args, kwargs, copied = pickle.load(file)
    for name, lines in pickle.load(file).items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    # Plain pickle looks for them here, as in torch.save(model) and xrun.broadcast_object.
    for each in copied:
        if each.__module__ == "__main__" and each.__qualname__.isidentifier():
            setattr(sys.modules["__main__"], each.__qualname__, each)
    return functools.partial(function, *args, **kwargs), copied


def pack_result(value: object, copied: Copied) -> memoryview:
    file = io.BytesIO()
    _ResultPickler(file, copied).dump(value)
    return file.getbuffer()


def load_result(file: io.BytesIO, copied: Copied) -> Any:
    file.seek(0)
    return _ResultUnpickler(file, copied).load()


def _rebuild(kind: type[BaseException], args: tuple[object, ...], state: dict[str, object]) -> Any:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


class _WithoutInit:
    """Pickle calls __init__ with the exception's args, which many classes do not expect."""

    def __init__(self, error: BaseException, args: tuple[object, ...]) -> None:
        state = {name: value for name, value in vars(error).items() if _can_pickle(value)}
        self._parts = type(error), args, state

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, self._parts


def pack_exception(error: BaseException, message: str, copied: Copied) -> list[bytes]:
    pickles = []
    for form in [error, _WithoutInit(error, error.args), _WithoutInit(error, (message,))]:
        with contextlib.suppress(Exception):
            pickles.append(bytes(pack_result(form, copied)))
    return pickles


def load_exception(pickles: list[bytes], message: str, copied: Copied) -> BaseException | None:
    """The first form that reads as the original did, or else the first that can be read at all."""
    readable: list[BaseException] = []
    for data in pickles:
        with contextlib.suppress(Exception):
            error = load_result(io.BytesIO(data), copied)
            if isinstance(error, BaseException):
                if str(error) == message:
                    return error
                readable.append(error)
    return readable[0] if readable else None
