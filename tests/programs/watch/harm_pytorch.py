"""PyTorch programs for test_watch_harm.py, on two ranks. The argument names one."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta
from functools import partial

import torch
from torch import distributed

RANK = int(os.environ["RANK"])


def outlast_a_cycle():
    group = distributed.new_group(timeout=timedelta(seconds=4))
    with contextlib.suppress(RuntimeError):
        distributed.recv(torch.ones(1), 1 - RANK, group=group)
    distributed.barrier()


class LastWords:
    def __del__(self, sleep=time.sleep, broadcast=distributed.broadcast):
        sleep(2)
        broadcast(self.tensor, 0)
        self.destroy()


def sound():
    distributed.init_process_group("gloo")
    outlast_a_cycle()
    if RANK == 0:
        global kept_until_exit
        kept_until_exit = LastWords()
        kept_until_exit.tensor = torch.ones(1)
        kept_until_exit.destroy = distributed.destroy_process_group
    else:
        distributed.broadcast(torch.zeros(1), 0)
        distributed.destroy_process_group()
        print("ok")


class CallableHandler:
    def __call__(self, *_):
        raise RuntimeError


def one_time_handler(number, frame):
    del frame
    signal.signal(number, signal.SIG_IGN)
    raise ValueError


class ThrownError(Exception):
    pass


def interrupted():
    """A stand-in for one of xrun's functions makes each interruption come while it runs."""
    distributed.init_process_group("gloo")
    methods = sys.modules["_xrun_watch.torch_methods"].Methods

    def is_raised(kind, *interruption):
        # Python looks for signals and thrown exceptions in the loop, at the latest.
        scope = {"__name__": methods.__module__, "interrupt": partial(*interruption)}
        exec("def group_for(*_):\n interrupt()\n for _ in range(999): pass", scope)
        methods.group_for = scope["group_for"]
        try:
            distributed.barrier()
        except kind:
            return True
        return False

    signal.signal(signal.SIGALRM, CallableHandler())
    assert is_raised(RuntimeError, signal.raise_signal, signal.SIGALRM)
    signal.signal(signal.SIGALRM, one_time_handler)
    assert is_raised(ValueError, signal.raise_signal, signal.SIGALRM)
    throw = ctypes.pythonapi.PyThreadState_SetAsyncExc
    thread = ctypes.c_ulong(threading.get_ident())
    assert is_raised(ThrownError, throw, thread, ctypes.py_object(ThrownError))
    assert not is_raised(Exception, int, "an error of xrun's own")
    distributed.destroy_process_group()
    if RANK == 1:
        print("ok")


def exit_in_except():
    distributed.init_process_group("gloo")
    try:
        distributed.barrier()
        if RANK == 1:
            raise ValueError("bad batch")
        distributed.all_reduce(torch.ones(1))
    except Exception:
        sys.exit(1)
    finally:
        distributed.destroy_process_group()


def show_status(backend="gloo"):
    distributed.init_process_group(backend)
    if RANK == 0:
        time.sleep(1)
        subprocess.run(["xrun", "--status", os.environ["XRUN_JOB_ID"]], check=True)
        open("shown", "w").close()
    while not os.path.exists("shown"):
        time.sleep(0.05)
    distributed.destroy_process_group()


def other_backend():
    class Other(distributed.ProcessGroup):
        def getBackendName(self):  # noqa: N802
            return "other"

    def create(store, rank, size, timeout):
        return Other(rank, size)

    distributed.Backend.register_backend("other", create, devices=["cpu"])
    show_status("other")


globals()[sys.argv[1]]()
