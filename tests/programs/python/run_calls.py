"""Calls of xrun.run, from a script that has no guard. The argument names the check to make."""

import contextlib
import dataclasses
import enum
import io
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import checks

import xrun

SCALE = 10
LOCK = threading.Lock()


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Point:
    x: int
    colour: Colour = Colour.RED

    def scaled(self):
        return self.x * SCALE


class BadBatch(Exception):
    """Pickle alone cannot carry it."""

    def __init__(self, step, loss):
        super().__init__(f"step {step} has loss {loss}")
        self.step, self.lock = step, threading.Lock()


def rank():
    return int(os.environ["XRUN_RANK"])


def failure_of(function, np=1, **options):
    try:
        results = xrun.run(function, np=np, **options)
    except Exception as error:
        return error
    raise AssertionError(f"it gave {results}")


def check_results_come_by_rank_as_the_callers_own_classes():
    global SCALE
    offset = 5

    def work(point, *, step):
        xrun.init()
        assert xrun.broadcast_object(point) == point  # plain pickle finds the class
        total = xrun.allreduce(1, op=xrun.Sum)
        return Point(point.scaled() + offset + step * xrun.rank()), total, checks.refused

    method = Point.scaled
    results = xrun.run(work, (Point(2),), {"step": 100}, np=3)
    assert results == [(Point(25 + 100 * each), 3, checks.refused) for each in range(3)]
    assert results[0][0].colour is Colour.RED and Point.scaled is method
    SCALE = 1
    assert results[0][0].scaled() == 25


def check_ranks_have_the_callers_python_and_no_trace_of_the_plumbing():
    def look():
        with open(f"/proc/{os.getppid()}/environ") as agent, open("/proc/self/cmdline") as own:
            assert "XRUN_DRIVER" not in agent.read() and "secret" not in own.read()
        return (
            sys.executable,
            sys.path,
            sys.argv,
            os.getcwd(),
            os.environ["TOKEN"],
            sys.stdin.read(),
        )

    sys.path.append("/nowhere")
    before = os.listdir("/proc/self/fd")
    (seen,) = xrun.run(look, env={"TOKEN": "secret"})
    assert seen == (sys.executable, sys.path, sys.argv, os.getcwd(), "secret", "")
    assert os.listdir("/proc/self/fd") == before and "TOKEN" not in os.environ
    assert sys.stdin.read() == "the caller's input"


def check_values_of_many_pieces_cross_a_tree_whatever_is_printed():
    def echo(data):
        os.write(1, pickle.dumps("not a result") + bytes(range(256)))
        return data[rank() :]

    data = os.urandom(5 << 20)
    options = "--launcher local --fanout 1 --tag-output"
    with contextlib.redirect_stdout(io.StringIO()) as output:
        results = xrun.run(echo, [data], hosts=["a:1", "b:2"], options=options)
    assert results == [data, data[1:], data[2:]]
    assert output.getvalue().count("not a result") == 3 and "[2] " in output.getvalue()


def check_threads_and_ranks_may_call_it():
    def nest():
        return xrun.run(rank, np=2)

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(xrun.run, nest), pool.submit(xrun.run, lambda: sys.exit())]
    assert [job.result() for job in jobs] == [[[0, 1]], [None]]


def check_only_the_last_attempt_counts():
    def flaky():
        attempt = int(os.environ["XRUN_ATTEMPT"])
        assert attempt > 0 or rank() == 0
        return attempt

    assert xrun.run(flaky, np=2, options=["--max-restarts", 1]) == [1, 1]

    def worse():
        assert os.environ["XRUN_ATTEMPT"] == "1"
        os._exit(7)

    assert failure_of(worse, options="--max-restarts 1 --preload json").status == 7


def check_the_culprits_exception_is_raised_with_its_traceback():
    def work():
        xrun.init()
        if xrun.rank() == 1:
            raise BadBatch(3, float("nan"))
        xrun.barrier()

    error = failure_of(work, np=2)
    assert (type(error), str(error), error.step) == (BadBatch, "step 3 has loss nan", 3)
    cause = error.__cause__
    assert (type(cause), cause.rank, cause.status) == (xrun.JobError, 1, 1)
    assert str(cause).startswith(f"rank 1 on {cause.host} raised") and "_run" not in str(cause)
    assert 'in work\n    raise BadBatch(3, float("nan"))' in str(cause)
    assert pickle.loads(pickle.dumps(cause)).reason == cause.reason


def check_a_victim_that_exits_first_is_not_blamed():
    def work():
        if rank() == 1:
            threading.Thread(target=lambda: (threading.main_thread().join(), linger())).start()
            raise KeyError("first")
        while not os.path.exists("raised"):
            time.sleep(0.01)
        raise ConnectionResetError

    def linger():
        Path("raised").touch()
        time.sleep(60)

    error = failure_of(work, np=2)
    assert type(error) is KeyError and error.__cause__.rank == 1


def check_what_cannot_travel_is_named():
    def holds_lock():
        return LOCK

    with checks.refused("the function, which uses 'holds_lock', which uses 'LOCK': cannot pickle"):
        xrun.run(lambda: holds_lock())
    with checks.refused("cannot send args[1]: "):
        xrun.run(print, (1, LOCK))
    assert "returned a value that cannot be pickled" in str(failure_of(threading.Lock))

    class Fragile(Exception):
        def __reduce__(self):
            return int, ("x",)

    assert "cannot be unpickled here: ValueError" in str(failure_of(Fragile))
    assert "could not load the function" in str(failure_of(print, args=[Fragile()]))

    def raise_what_cannot_be_pickled():
        raise type("Odd", (Exception,), {"lock": threading.Lock()})("too odd")

    error = failure_of(raise_what_cannot_be_pickled)
    assert type(error) is xrun.JobError and str(error).endswith("Odd: too odd")


def check_other_endings_have_xruns_reason_and_status():
    def crash_beside_a_victim():
        xrun.init()
        os.kill(os.getpid(), signal.SIGKILL) if rank() == 1 else xrun.barrier()

    def kill_xrun():
        pid = os.getppid()
        while Path(f"/proc/{pid}/comm").read_text() != "xrun\n":
            pid = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
        os.kill(pid, signal.SIGKILL)
        time.sleep(60)

    def be_late():
        time.sleep(60) if rank() == 1 else xrun.init()

    cases = [
        (failure_of(crash_beside_a_victim, np=2), 137, 1, "was killed by SIGKILL"),
        (failure_of(lambda: sys.exit(3)), 3, 0, "called sys.exit(3)"),
        (failure_of(lambda: os._exit(0)), 0, 0, "exited before the function returned"),
        (failure_of(be_late, np=2, options="--init-timeout 0.3"), 124, 1, "to call xrun_init"),
        (failure_of(kill_xrun), 137, None, "xrun was killed by signal 9"),
        (failure_of(rank, options="--grace soon"), 2, None, "--grace takes a time"),
        (failure_of(rank, np=3, hosts="localhost:2"), 2, None, "slots"),
        (failure_of(rank, options="--dry-run"), 0, None, "started no ranks"),
    ]
    for error, status, culprit, words in cases:
        assert type(error) is xrun.JobError, repr(error)
        assert (error.status, error.rank) == (status, culprit) and words in str(error), repr(error)


def check_bad_arguments_are_refused():
    for name, value in [("args", "ab"), ("np", 0), ("hosts", []), ("options", "'"), ("env", [1])]:
        with checks.refused(name):
            xrun.run(print, **{name: value})
    with checks.refused("callable"):
        xrun.run("train.py")


globals()[sys.argv[1]]()
print("passed")
