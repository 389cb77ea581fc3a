"""For --preload, which must not fork after this."""

import os

from libraries import LIBRARIES

LIBRARIES[os.environ["GPU_CHECK_LIBRARY"]](0)
