"""Finds what an import has done that a fork would lose, or would make ranks share."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import
import ctypes
import fcntl
import os
import stat
import sys
import time
from contextlib import suppress
from typing import Any

from .library import C
from .variables import PLACES, THREADS

MPI_LIBRARIES = "libmpi.so", "libmpich.so", "libmpi_"
OPENMP_LIBRARIES = "libgomp", "libomp", "libiomp"
# NVML holds NVIDIA's devices open, and works after a fork.
SHAREABLE_DEVICES = "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/nvidia"
# jemalloc does without it after a fork.
DISPENSABLE_THREADS = ("jemalloc_bg_thd",)
LOOKS_AT_THREADS = 20
UNTOUCHED_ROOT_LOGGER = 30, 0  # WARNING, and nothing disabled


def read_text(path: str) -> str:
    with open(path, "rb", 0) as file:
        return os.fsdecode(file.read())


def open_files() -> dict[int, str]:
    files = {}
    for number in os.listdir("/proc/self/fd"):
        with suppress(OSError):  # the listing's own
            files[int(number)] = os.readlink(f"/proc/self/fd/{number}")
    return files


def mappings() -> list[list[str]]:
    """Of those that have a name: the addresses, the permissions, three more fields and the name."""
    rows = (line.split(None, 5) for line in read_text("/proc/self/maps").splitlines())
    return [row for row in rows if len(row) == 6]


def shared_memory(rows: list[list[str]]) -> set[str]:
    is_memory = "/dev/zero", "/dev/shm/", "/SYSV"
    return {row[0] for row in rows if row[1] == "rw-s" and row[5].startswith(is_memory)}


def ask_library(path: str, function: str) -> int | None:
    """The number that the function writes. Nothing if it fails."""
    answer = ctypes.c_int()
    with suppress(OSError, AttributeError):
        if ctypes.CDLL(path, os.RTLD_NOLOAD)[function](ctypes.byref(answer)) == 0:
            return answer.value
    return None


def other_threads() -> list[str]:
    names = []
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError):
            if int(thread) != os.getpid():
                names.append(read_text(f"/proc/self/task/{thread}/comm").strip())
    return [name for name in names if name not in DISPENSABLE_THREADS]


def find_thread() -> str | None:
    """Some libraries, such as OpenBLAS, end their threads at a fork and start them again later."""
    if other_threads():
        child = C.fork()
        if child == 0:
            C._exit(0)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
    for _ in range(LOOKS_AT_THREADS):
        names = other_threads()
        if not names:
            return None
        time.sleep(0.01)
    threading = sys.modules.get("threading")
    return ([each.name for each in threading.enumerate()[1:]] + names if threading else names)[0]


def has_running_child() -> bool:
    """The server is a subreaper while it imports, so a shell's background jobs count too."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def has_timer() -> bool:
    kinds = _signal.ITIMER_REAL, _signal.ITIMER_VIRTUAL, _signal.ITIMER_PROF
    return any(_signal.getitimer(kind)[0] for kind in kinds)


def has_copy_of_environment(namespace: dict[str, Any]) -> bool:
    return any(type(value) is dict and "XRUN_JOB_ID" in value for value in namespace.values())


def process_settings() -> dict[str, object]:
    """What a program may set before an import, so that the order of the two matters."""
    root = getattr(sys.modules.get("logging"), "root", None)
    logger = root and (root.level, root.manager.disable, *root.handlers, *root.filters)
    return {
        "the root logger": logger or UNTOUCHED_ROOT_LOGGER,
        "a signal handler": [_signal.getsignal(number) for number in range(1, _signal.NSIG)],
        "the working directory": os.readlink("/proc/self/cwd"),
    }


class Hazards:
    """What the process holds as this is made is no hazard."""

    def __init__(self) -> None:
        self.files = open_files()
        self.memory = shared_memory(mappings())

    def find(self, modules: list[dict[str, Any]]) -> str | None:
        """Words that follow "importing X". `modules` are the globals of what that loaded."""
        rows = mappings()
        for path in {row[5] for row in rows}:
            name = os.path.basename(path)
            # It fails until cuInit has been called.
            if name.startswith("libcuda.so") and ask_library(path, "cuDeviceGetCount") is not None:
                return "started CUDA"
            if name.startswith(MPI_LIBRARIES) and ask_library(path, "MPI_Initialized"):
                return "started MPI"
            if name.startswith(OPENMP_LIBRARIES):  # some read their variables without getenv
                for variable in (THREADS, *PLACES):
                    C.xrun_note_variable(variable)
        thread = find_thread()
        if thread is not None:
            return f"started a thread ('{thread}'), which a fork would lose"
        if has_running_child():
            return "started a process, which the ranks would share"
        if has_timer():
            return "set a timer, which a fork would lose"
        if shared_memory(rows) - self.memory:
            return "made shared memory or a lock, which the ranks would share"
        if any(map(has_copy_of_environment, modules)):
            return "kept a copy of the environment, which differs between ranks"
        return self.find_open_file()

    def find_open_file(self) -> str | None:
        for number, name in open_files().items():
            if "\nlock:" in read_text(f"/proc/self/fdinfo/{number}"):
                return f"kept a lock on {name}, which the server would never release"
            if self.files.get(number) == name or name.startswith(SHAREABLE_DEVICES):
                continue
            mode = os.fstat(number).st_mode
            is_file = stat.S_ISREG(mode) and not name.endswith(" (deleted)")
            if not is_file and not stat.S_ISDIR(mode) and name not in self.streams():
                return f"left {name.partition(':[')[0]} open, which the ranks would share"
        return None

    def streams(self) -> tuple[str, str]:
        return self.files[1], self.files[2]


def unshare_files(streams: dict[int, int]) -> None:
    """In a rank. What imports have opened gets an offset of its own, and their copies of the
    server's stdout and stderr lead to the rank's. `streams` has those by the server's inodes."""
    for number in open_files():
        with suppress(OSError):
            facts = os.fstat(number)
            is_inheritable = os.get_inheritable(number)
            if facts.st_ino in streams and facts.st_nlink == 0:
                os.dup2(streams[facts.st_ino], number, is_inheritable)
            elif number > 2 and stat.S_ISREG(facts.st_mode):
                flags = fcntl.fcntl(number, fcntl.F_GETFL) & ~os.O_NOFOLLOW
                own = os.open(f"/proc/self/fd/{number}", flags)
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, number, is_inheritable)
                os.close(own)
