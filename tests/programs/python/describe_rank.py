"""Prints, as one line of JSON, all that a forked rank must have in common with an ordinary one."""

import ctypes
import importlib.util
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

# These differ from one job to the next.
OF_JOB = "_PORT", "_ID", "_URI", "_SOCKET", "_NAMESPACE", "_ADDRESS", "_HNP_URI"
LIBC = ctypes.CDLL(None)


def lasting(entries):
    pairs = (entry.split("=", 1) for entry in entries if entry)
    return {k: "" if k.upper().rstrip("1234").endswith(OF_JOB) else v for k, v in pairs}


def c_environment():
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(LIBC, "environ")
    for entry in entries:
        if entry is None:
            return
        yield entry.decode()


def parent_death_signal():
    number = ctypes.c_int()
    LIBC.prctl(2, ctypes.byref(number), 0, 0, 0)
    return number.value


def describe_stream(stream):
    layers = type(stream.buffer).__name__, stream.line_buffering, stream.write_through
    kind = os.readlink(f"/proc/self/fd/{stream.fileno()}").partition(":")[0]
    return [kind, *layers, stream.encoding, stream.errors, stream.writable() and stream.seekable()]


status = dict(line.split(":\t", 1) for line in Path("/proc/self/status").read_text().splitlines())
facts = {
    "rank": int(os.environ["RANK"]),
    "forked": "marker" in sys.modules,
    "environ": lasting(f"{name}={value}" for name, value in os.environ.items()),
    "C's environ": lasting(c_environment()),
    "a child's environ": lasting(subprocess.check_output(["env", "-0"]).decode().split("\0")),
    "/proc's rank": "\0RANK=" + os.environ["RANK"] in Path("/proc/self/environ").read_text(),
    "/proc's command": Path("/proc/self/cmdline").read_text(),
    "argv": [sys.argv, getattr(sys, "orig_argv", None)],
    "flags": str(sys.flags),
    "path": sys.path,
    "own module": importlib.util.find_spec("marker").origin,
    "main": [__name__, globals().get("__file__"), __spec__ and __spec__.name],
    "frames": [frame.filename for frame in traceback.extract_stack()],
    "exception": str(sys.exc_info()),
    "streams": [describe_stream(each) for each in (sys.stdin, sys.stdout, sys.stderr)],
    "stdin": sys.stdin.read(),
    "descriptors": len(os.listdir("/proc/self/fd")),
    "directory": os.getcwd(),
    "leads its group": os.getpgid(0) == os.getpid(),
    "parent": Path(f"/proc/{os.getppid()}/comm").read_text(),
    "parent-death signal": parent_death_signal(),
    "handlers": [str(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGTERM)],
    "open files": resource.getrlimit(resource.RLIMIT_NOFILE),
    "main thread": getattr(threading.main_thread(), "native_id", os.getpid()) == os.getpid(),
    "status": [
        status[name]
        for name in ("Name", "Umask", "Threads", "SigBlk", "SigIgn", "SigCgt", "Cpus_allowed")
    ],
}
os.write(1, json.dumps(facts).encode() + b"\n")
