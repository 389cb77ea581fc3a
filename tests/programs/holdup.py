#!/usr/bin/python3
"""One rank holds the others up, after three good calls. usage: holdup.py SCENE ODD_RANK"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

F32, SUM = 2, 0
# Beside bin/ once installed, and further up in a build folder.
libraries = (folder / "lib/libxrun.so.1" for folder in Path(__file__).parents)
lib = ctypes.CDLL(str(next(path for path in libraries if path.exists())))
lib.xrun_last_error.restype = ctypes.c_char_p


def check(status):
    if status != 0:
        os.write(1, f"status {status}: {lib.xrun_last_error().decode()}\n".encode())
        sys.exit(9)


class Options(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("stall_timeout_seconds", ctypes.c_double)]


def init(stall_timeout=0):
    comm = ctypes.c_void_p()
    options = Options(ctypes.sizeof(Options), stall_timeout)
    check(lib.xrun_init(ctypes.byref(options), ctypes.byref(comm)))
    return comm


def allreduce(comm, count):
    values = (ctypes.c_float * count)()
    return lib.xrun_allreduce(comm, values, values, ctypes.c_size_t(count), F32, SUM, None)


def write_checkpoint():
    print("saving", file=sys.stderr, flush=True)
    time.sleep(1000)


def main(scene, is_odd):
    first = init(stall_timeout=0.5 if scene == "recover" else 0)
    second = init() if scene == "deadlock" else None
    for count in (1, 2, 3):
        check(allreduce(first, count))
    if scene == "recover":
        time.sleep(5 if is_odd else 0)
        print("status", allreduce(first, 4), flush=True)
        return check(allreduce(init(), 5))
    while scene == "slow":  # until there is a file named "fail"
        time.sleep(0.05 if is_odd else 0)
        if is_odd and Path("fail").exists():
            sys.exit(3)
        check(allreduce(first, 4))
    if scene == "late-majority":  # the odd rank and rank 0 come first, and are one against one
        time.sleep(0 if is_odd or os.environ["XRUN_RANK"] == "0" else 0.2)
        return check(allreduce(first, 8 if is_odd else 4))
    if is_odd and scene == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif is_odd and scene == "deadlock":
        time.sleep(0.5)
        check(lib.xrun_barrier(second))
    elif is_odd and scene == "slow-death":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        lib.xrun_finalize(first)
        time.sleep(4)
        sys.exit(42)
    elif is_odd:
        write_checkpoint()
    check(allreduce(first, 4))


main(sys.argv[1], os.environ["XRUN_RANK"] == sys.argv[2])
