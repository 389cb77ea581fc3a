#!/usr/bin/python3
"""A rank that allreduces until told to stop. usage: resident.py FOLDER

In FOLDER it writes `up.RANK` (its pid and its agent's) and `signals.RANK` (a byte for each user
signal), and obeys `late.RANK`, `slow.RANK` and `stop`. Unless it is told to stop,
it leaves a child in a session of its own.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

F32, SUM = 2, 0
folder, rank = Path(sys.argv[1]), os.environ["XRUN_RANK"]
lib = ctypes.CDLL(str(Path(__file__).parents[1] / "lib/libxrun.so.1"))
lib.xrun_last_error.restype = ctypes.c_char_p


def check(status):
    if status != 0:
        sys.exit(lib.xrun_last_error().decode())


def wait_while(name):
    while (folder / f"{name}.{rank}").exists():
        time.sleep(0.05)


for number in (signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda *_: None)
signal.set_wakeup_fd(os.open(folder / f"signals.{rank}", os.O_CREAT | os.O_WRONLY | os.O_NONBLOCK))
stubborn = ["sh", "-c", "trap '' TERM USR1 USR2; sleep 1000 & wait"]
child = subprocess.Popen(stubborn, start_new_session=True)

wait_while("late")
comm = ctypes.c_void_p()
check(lib.xrun_init(None, ctypes.byref(comm)))
(folder / f"up.{rank}").write_text(f"{os.getpid()} {os.getppid()}\n")
# More than the sockets hold, if asked, so that a slow rank's peers meet a full buffer.
values = (ctypes.c_float * int(os.environ.get("COUNT", 1)))()
while values[0] == 0:
    time.sleep(0.05)
    wait_while("slow")
    values[0] = (folder / "stop").exists()
    check(lib.xrun_allreduce(comm, values, values, ctypes.c_size_t(len(values)), F32, SUM, None))
lib.xrun_finalize(comm)
os.killpg(child.pid, signal.SIGKILL)
