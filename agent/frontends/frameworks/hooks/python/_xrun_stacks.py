"""Lets the agent ask for the main thread's Python stack, with a signal.

The stack is appended to a nameless file, which the agent finds among this process's descriptors.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import
import faulthandler
import os

# Python answers this one between two instructions, which is always safe.
AT_SAFE_POINT = _signal.SIGURG
# This one is answered at once, which is safe only while the thread runs no bytecode.
AT_ONCE = 60
# It means nothing for a file, and so tells ours from the program's.
STICKY = 0o1000


def install() -> None:
    # A name would be left behind by a kill before its removal, and conda's Python has no memfd.
    file = os.open("/dev/shm", os.O_WRONLY | os.O_TMPFILE | os.O_APPEND, STICKY | 0o600)
    opened = os.fstat(file)

    def write_stack(*_: object) -> None:
        try:
            # The program may have closed the descriptor, and opened a file of its own in its place.
            if os.path.samestat(os.fstat(file), opened):
                faulthandler.dump_traceback(file, all_threads=False)
        except OSError:
            pass

    if _signal.getsignal(AT_SAFE_POINT) == _signal.SIG_DFL:
        _signal.signal(AT_SAFE_POINT, write_stack)
        _signal.siginterrupt(AT_SAFE_POINT, False)
    if _signal.getsignal(AT_ONCE) == _signal.SIG_DFL:
        faulthandler.register(AT_ONCE, file, all_threads=False)


def leave() -> None:
    """Python is about to remove the handler, and by default the signal would kill the process."""
    if faulthandler.unregister(AT_ONCE):  # type: ignore[func-returns-value]
        _signal.signal(AT_ONCE, _signal.SIG_IGN)
