"""What runs in place of some functions of pdb and of debugpy. Each gets the original first."""

from __future__ import annotations

import builtins
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from types import FrameType
from typing import Any

import _xrun_hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _xrun_keyboard as keys
else:
    keys = _xrun_hooks.load("_xrun_keyboard")

# These say something just before a prompt. `breakpoint` is PyTorch's.
HERALDS = "user_call", "user_return", "user_exception", "set_trace", "breakpoint"


class Process:
    def __init__(self) -> None:
        self.keyboard = keys.Keyboard()
        self.one_thread_at_a_time = threading.RLock()
        self.is_at_prompt = False
        self.is_out_of_input = False
        self.places_told: set[str] = set()


process = Process()


def start_afresh() -> None:
    global process
    process.keyboard.abandon()
    process = Process()


os.register_at_fork(after_in_child=start_afresh)


def reads_stdin(debugger: Any) -> bool:
    """A remote debugger has streams of its own, a notebook its own `input`, and a test a script."""
    try:
        has_script = stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    except (AttributeError, OSError, ValueError):
        has_script = not getattr(sys.stdin, "closed", sys.stdin is None)
    return debugger.use_rawinput and isinstance(builtins.input, type(len)) and not has_script


def place_of(frame: FrameType | None, traceback: Any) -> str:
    line = 0
    traceback = getattr(traceback, "__traceback__", traceback)
    if frame is None:  # after an exception
        while traceback:
            frame, line, traceback = traceback.tb_frame, traceback.tb_lineno, traceback.tb_next
    elif frame.f_globals.get("__name__") == "torch.distributed" and frame.f_back:
        frame = frame.f_back
    if frame is None:
        return "in pdb"
    return f"at {os.path.basename(frame.f_code.co_filename)}:{line or frame.f_lineno}"


def is_stepping(debugger: Any, frame: FrameType | None) -> bool:
    continues = debugger.stoplineno == -1 and debugger.stopframe is debugger.botframe
    if frame is None or continues or debugger.quitting:
        return False
    ends_thread = frame.f_back is None and "__return__" in frame.f_locals
    return not ends_thread


def message(original: Callable[..., None], debugger: Any, *args: Any, **kwargs: Any) -> None:
    """What belongs to a prompt waits for it."""
    if sys._getframe(2).f_code.co_name in HERALDS and reads_stdin(debugger):
        vars(debugger).setdefault("xrun_unsaid", []).append((args, kwargs))
    else:
        original(debugger, *args, **kwargs)


def reset(original: Callable[..., None], debugger: Any) -> None:
    """Before Python 3.13, pdb stops only after the line that has the breakpoint."""
    original(debugger)
    caller = sys._getframe(2)
    frame = caller.f_locals.get("frame") if caller.f_code.co_name == "set_trace" else None
    if isinstance(frame, FrameType):
        frame.f_trace = None  # or Python 3.9 gives the line of the last stop; pdb sets it again
        debugger.xrun_place = place_of(frame, None)


def interaction(original: Callable[..., None], debugger: Any, *args: Any, **kwargs: Any) -> None:
    frame, traceback, *_ = *args, *kwargs.values(), None
    place = vars(debugger).pop("xrun_place", None) or place_of(frame, traceback)
    unsaid = vars(debugger).pop("xrun_unsaid", [])

    def interact() -> None:
        for words, options in unsaid:
            debugger.message(*words, **options)
        original(debugger, *args, **kwargs)

    if not reads_stdin(debugger):
        return interact()
    own = process
    with own.one_thread_at_a_time:
        if own.is_at_prompt:
            return interact()
        # `threading` takes the thread that first imports it for the main one.
        in_main_thread = threading.get_native_id() == os.getpid()
        answer = own.keyboard.take(place, in_main_thread)
        if answer == keys.HAS_OWN_INPUT:
            return interact()
        # After `continue`, pdb would catch the SIGINT that is meant to end the job.
        debugger.nosigint = True
        if answer == keys.HAS_NO_TERMINAL:
            return interact_without_terminal(debugger, frame, place, interact)
        if answer == keys.JOB_IS_ENDING:
            return go_on(debugger, frame)
        steps = False
        try:
            interact_at_terminal(debugger, in_main_thread, interact)
            steps = is_stepping(debugger, frame)
        finally:
            own.keyboard.give_back(steps)


def interact_at_terminal(debugger: Any, in_main_thread: bool, interact: Callable[[], None]) -> None:
    """readline serves only the real streams, and multiprocessing and PyTorch replace stdin."""
    with ExitStack() as stack:
        stdin = stack.enter_context(open(0, errors="replace", closefd=False))
        stdout, stderr = (
            open(number, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
            for number in (1, 2)
        )
        stack.enter_context(keys.replaced(sys, stdin=stdin, stdout=stdout, stderr=stderr))
        stack.enter_context(keys.replaced(debugger, stdin=stdin, stdout=stdout))
        stack.enter_context(keys.replaced(process, is_at_prompt=True))
        stack.callback(keys.flush_streams)
        # The program's own handler might take Ctrl-C for an order to stop.
        if in_main_thread and signal.getsignal(signal.SIGINT) is not None:
            handler = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, handler)
        interact()


def go_on(debugger: Any, frame: FrameType | None) -> None:
    if debugger.mainpyfile:  # `python -m pdb` would run the program again and again
        debugger.set_quit()
        debugger._user_requested_quit = True
    elif frame is not None:
        debugger.set_continue()


def interact_without_terminal(
    debugger: Any, frame: FrameType | None, place: str, interact: Callable[[], None]
) -> None:
    """Commands may still come from a pipe, from .pdbrc or from `python -m pdb -c`."""
    must_quit = bool(debugger.mainpyfile)
    quit_at_end = debugger.do_EOF

    def tell() -> None:
        process.is_out_of_input = True
        if place not in process.places_told:
            process.places_told.add(place)
            keys.flush_streams()
            process.keyboard.tell("quit" if must_quit else "skipped", place)

    def at_end_of_input(argument: str) -> object:
        debugger.message("")
        tell()
        return quit_at_end(argument) if must_quit else debugger.do_continue("")

    with suppress(OSError):
        process.is_out_of_input |= os.path.samestat(os.fstat(0), os.stat(os.devnull))
    if process.is_out_of_input and not (must_quit or debugger.cmdqueue or debugger.rcLines):
        tell()
        return go_on(debugger, frame)
    with keys.replaced(debugger, do_EOF=at_end_of_input):
        interact()


def do_wait_suspend(original: Callable[..., object], *args: Any, **kwargs: Any) -> object:
    """debugpy has its own keyboard, but the job's deadlines must pause."""
    with ExitStack() as stack:
        with suppress(OSError, KeyError):
            stack.enter_context(closing(keys.Line())).tell("elsewhere", "in debugpy")
        return original(*args, **kwargs)


_wait_for_attach = do_wait_suspend
