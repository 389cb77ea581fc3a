"""Threads, forks, signals and endings. The argument names a scene, for two ranks."""

import contextlib
import os
import signal
import sys
import threading
import time

from checks import raises

import xrun


def wait_for_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)


def make_file(name):
    open(name, "w").close()


def once_waiting(action):
    """Acts on another thread, which needs the GIL, once the main one is in a barrier."""

    def watch():
        while not xrun._world.current()._turn.locked():
            time.sleep(0.01)
        time.sleep(0.1)
        action()

    threading.Thread(target=watch).start()


def barriers():
    """The first may pass, since the rank that failed in it had arrived."""
    xrun.barrier()
    xrun.barrier()


def lives():
    with raises(xrun.StateError, "xrun.init()"):
        xrun.rank()
    for _ in range(2):
        xrun.init()
        xrun.init()
        assert xrun.is_initialized() and xrun.allreduce(1, op=xrun.Sum) == 2
        xrun.shutdown()
        assert not xrun.is_initialized()
    xrun.init(stall_timeout=0.3)
    if xrun.rank() == 0:
        with raises(xrun.DeadlineError, "rank 1"):
            xrun.barrier()
        make_file("late")
    wait_for_file("late")
    xrun.shutdown()
    xrun.init()
    for _ in range(2):
        with raises(xrun.MismatchError, "disagree"):
            xrun.allreduce(bytearray(xrun.rank() + 1))


def threads():
    def meddle():
        for call in (xrun.barrier, xrun.shutdown):
            with raises(xrun.StateError, "one call at a time"):
                call()
        make_file("refused")

    def give_up():
        xrun.abort("no more\0data")

    xrun.init()
    once_waiting(meddle) if xrun.rank() == 0 else wait_for_file("refused")
    xrun.barrier()
    once_waiting(give_up) if xrun.rank() == 0 else wait_for_file("aborted")
    with raises(xrun.AbortedError, "rank 0", "no more data"):
        barriers()
    make_file("aborted")


def forks():
    xrun.init()
    rank = xrun.rank()
    for ending in (SystemExit(0), ValueError("the child's own")):
        if (child := os.fork()) == 0:
            assert xrun.rank() == rank
            with raises(xrun.StateError, "forked child"):
                xrun.barrier()
            sys.stderr = None
            raise ending
        assert os.waitstatus_to_exitcode(os.wait4(child, 0)[1]) == isinstance(ending, ValueError)
        assert xrun.allreduce(1, op=xrun.Sum) == 2


def signals():
    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, lambda *_: make_file("handled"))
    xrun.init()
    # A handler that returns leaves the call waiting.
    if xrun.rank() == 0:
        once_waiting(lambda: os.kill(os.getpid(), signal.SIGUSR1))
    else:
        wait_for_file("handled")
    xrun.barrier()

    with xrun.Store() as store:
        with raises(KeyboardInterrupt):
            threading.Timer(0.2, interrupt).start()
            store.get("never")
        store.fence()

    if xrun.rank() == 0:
        once_waiting(interrupt)
        with raises(KeyboardInterrupt):
            xrun.barrier()
        make_file("interrupted")
    wait_for_file("interrupted")
    with raises(xrun.Error, "interrupted"):
        barriers()


def interrupted_request():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    xrun.init()
    part = xrun.split(0)
    beside = xrun.recv_async(bytearray(1), 1 - xrun.rank(), comm=part)
    if xrun.rank() == 0:
        request = xrun.barrier_async(comm=part)
        with raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            request.wait()
        with raises(xrun.AbortedError, "interrupted"):
            request.wait()
    with raises(xrun.AbortedError, "rank 0", "interrupted"):
        beside.wait()


def exit_with_requests_open():
    xrun.init()
    part = xrun.split(0)
    data = bytes(range(256)) * 40_000
    if xrun.rank() == 0:
        xrun.recv_async(bytearray(1), 1)
        xrun.send_async(data[:], 1, comm=part)
        xrun.allreduce_async(b"\1", op=xrun.Sum, comm=part)
        return make_file("ending")
    wait_for_file("ending")
    assert xrun.allreduce(b"\1", op=xrun.Sum, comm=part) == b"\2"
    assert xrun.recv(bytearray(len(data)), 0, comm=part) == data


def dropped_request_that_fails():
    xrun.init()
    xrun.allreduce_async(bytes(xrun.rank() + 1))


def uncaught_beside_a_request():
    xrun.init()
    with xrun.split(0) as part:
        if xrun.rank() == 1:
            xrun.barrier_async(comm=part)
            raise KeyError("bad batch")
        xrun.barrier()


def daemon_thread_in_a_call():
    def wait():
        with contextlib.suppress(xrun.Error):
            store.get("never")

    store = xrun.Store()
    threading.Thread(target=wait, daemon=True).start()
    time.sleep(0.2)


def uncaught_beside_a_thread():
    xrun.init()
    if xrun.rank() == 1:
        threading.Thread(target=threading.Event().wait).start()
        raise KeyError("bad batch")
    xrun.barrier()


def uncaught():
    xrun.init()
    if xrun.rank() == 1:
        raise KeyError("bad batch")
    xrun.barrier()


def early_exit():
    xrun.init()
    with xrun.Store():
        if xrun.rank() == 1:
            sys.exit(3)
        xrun.barrier()


def endless_wait():
    xrun.init()
    if xrun.rank() == 0:
        once_waiting(lambda: make_file("waiting"))
        xrun.barrier()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    wait_for_file("released")


globals()[sys.argv[1]]()
print("done")
