"""Python runs this as a rank starts, because xrun puts its folder first in PYTHONPATH.

Any version of Python must be able to run it.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))


def _restore_python_path():  # type: () -> None
    """Only where libxrun_hooks.so will put our folder back at each exec."""
    first, _, rest = os.environ.get("PYTHONPATH", "").partition(":")
    if os.path.abspath(first) != _here or "XRUN_HOOKS" in os.environ:
        return
    # The library has run if it has removed the variable that this process started with.
    with open("/proc/self/environ", "rb", 0) as initial:
        if b"\0XRUN_HOOKS=" not in b"\0" + initial.read():
            return
    if rest:
        os.environ["PYTHONPATH"] = rest
    else:
        del os.environ["PYTHONPATH"]


try:  # noqa: SIM105 (contextlib is slow to import)
    _restore_python_path()
except Exception:
    pass

_serve = None
if os.environ.pop("XRUN_FORK_SERVER", None):
    try:
        _serve = __import__("_xrun_preload").begin()
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)  # a fork server must never run the program
else:
    try:
        import _xrun_hooks

        _xrun_hooks.install()
    except Exception:
        pass  # the program then runs as it would without xrun

# This file hides the user's or the distribution's. If there is none, Python ignores the error.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
del sys.modules["sitecustomize"]
try:
    __import__("sitecustomize")
finally:
    if _serve:
        _serve()  # it returns in each rank, and Python goes on to run the program
