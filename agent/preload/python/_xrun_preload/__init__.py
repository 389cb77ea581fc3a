"""The fork server of --preload.

The agent starts it with the ranks' own command line, and it runs inside sitecustomize.py. A forked
rank returns from there, so Python itself runs the program, with none of our frames below it.

Any version of Python must be able to run this file. The others need 3.7.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable  # noqa: F401 (for the type comment)


def begin():  # type: () -> Callable[[], None]
    """Gives what is to be called once the user's own sitecustomize has run."""
    if sys.version_info < (3, 7):  # noqa: UP036 (ranks may run any Python)
        os.write(0, b"unsafe it needs Python 3.7\n")
        os._exit(0)
    from .server import Server

    return Server().run
