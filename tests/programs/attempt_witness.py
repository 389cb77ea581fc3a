#!/usr/bin/python3
"""A rank that allreduces until there is a file `stop`, and reports attempts that overlap.

It holds a lock on `attempt.N`, and so does a child that it leaves in a session of its own. Odd
ranks ignore SIGTERM. The rank that manages to remove a file `crash` kills itself.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

F32, SUM = 2, 0
attempt, rank = int(os.environ["XRUN_ATTEMPT"]), int(os.environ["XRUN_RANK"])
lib = ctypes.CDLL(str(Path(__file__).parents[1] / "lib/libxrun.so.1"))
lib.xrun_last_error.restype = ctypes.c_char_p


def check(status):
    if status != 0:
        sys.exit(lib.xrun_last_error().decode())


def is_held(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


lock = Path(f"attempt.{attempt}.{rank}").open("w")  # noqa: SIM115 (it is held to the end)
fcntl.flock(lock, fcntl.LOCK_EX)
for other in Path().glob("attempt.*"):
    number = int(other.name.split(".")[1])
    if number > attempt or (number < attempt and is_held(other)):
        Path("overlap").write_text(f"rank {rank} of attempt {attempt} runs beside {other}")
if rank % 2:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "1000"], start_new_session=True, pass_fds=[lock.fileno()])

comm = ctypes.c_void_p()
check(lib.xrun_init(None, ctypes.byref(comm)))
values = (ctypes.c_float * 2)()
while values[0] == 0:
    time.sleep(0.05)
    with contextlib.suppress(FileNotFoundError):
        Path("crash").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    values[:] = Path("stop").exists(), 1
    check(lib.xrun_allreduce(comm, values, values, ctypes.c_size_t(2), F32, SUM, None))
lib.xrun_finalize(comm)
child.kill()
if rank == 0:
    print(f"{values[1]:.0f} of {os.environ['XRUN_SIZE']} ranks finished")
