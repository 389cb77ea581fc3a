"""Pieces of the jobs that test --preload."""

import re
import select
import sys
from pathlib import Path

PYTHON = sys.executable

# For a made-up module.
LOG_IMPORT = """import os
with open('imports', 'a') as log: log.write(f'{__name__} {os.getpid()}\\n')"""

# Ends a program. In the first attempt, rank 1 is killed once there is a file `fail`.
FAIL_ONCE_TOLD = """import os, time
open('waiting.' + os.environ['RANK'], 'w').close()
while os.environ['XRUN_ATTEMPT'] == '0':
    if os.environ['RANK'] == '1' and os.path.exists('fail'): os.kill(os.getpid(), 9)
    time.sleep(0.02)"""


def await_line(stream, text, count=1):
    """Gives all that came up to then. It reads byte by byte, to leave the rest for finish()."""
    received = b""
    while received.count(text.encode()) < count or not received.endswith(b"\n"):
        byte = select.select([stream], [], [], 180)[0] and stream.buffer.raw.read(1)
        assert byte, f"'{text}' never came: {received.decode()}"
        received += byte
    return received.decode()


def preloaded(code, *options, modules="marker", ranks=2):
    return [*options, "-np", ranks, "--preload", modules, PYTHON, "-c", code]


def imports_of(xrun, module):
    return (xrun.directory / "imports").read_text().split().count(module)


def servers_of(xrun):
    """The pids of the processes that imported `marker`."""
    return list(map(int, re.findall(r"marker (\d+)", (xrun.directory / "imports").read_text())))


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
