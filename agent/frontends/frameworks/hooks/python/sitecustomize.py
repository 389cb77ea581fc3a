"""Python runs this as a rank starts, because xrun puts its folder first in PYTHONPATH.

Any version of Python must be able to run it.
"""

import os
import sys

try:
    import _xrun_hooks

    _xrun_hooks.install()
except Exception:
    pass  # the program then runs as it would without xrun

# This file hides the user's or the distribution's. If there is none, Python ignores the error.
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
del sys.modules["sitecustomize"]
__import__("sitecustomize")
