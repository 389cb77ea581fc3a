"""Runs inside the lab and times commands there, so that entering the lab is not counted.

Each line of stdin is a JSON request, and gets a JSON line in answer. It imports nothing of ours,
since it is copied to the lab alone.
"""

import json
import os
import select
import signal
import sys
import time
from typing import Any


def time_command(argv: list[str], env: dict[str, str], limit: float) -> dict[str, Any]:
    with open(os.memfd_create("out"), "rb") as out, open(os.memfd_create("err"), "rb") as err:
        streams: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, out.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, err.fileno(), 2),
        ]
        env = dict(os.environ) | env
        ignored_by_python = [signal.SIGPIPE, signal.SIGXFSZ]
        began = time.perf_counter()
        pid = os.posix_spawn(
            argv[0], argv, env, file_actions=streams, setsid=True, setsigdef=ignored_by_python
        )
        handle = os.pidfd_open(pid)
        ended = bool(select.select([handle], [], [], limit)[0])
        seconds = time.perf_counter() - began
        os.close(handle)
        if not ended:
            os.killpg(pid, signal.SIGKILL)
        _, wait_status, usage = os.wait4(pid, 0)
        stdout, stderr = (
            os.pread(file.fileno(), 1 << 16, 0).decode(errors="replace") for file in (out, err)
        )
    return {
        "seconds": seconds,
        "status": os.waitstatus_to_exitcode(wait_status) if ended else None,
        "stdout": stdout,
        "stderr": stderr,
        "blocks_read": usage.ru_inblock,
    }


if __name__ == "__main__":
    for request in sys.stdin:
        print(json.dumps(time_command(**json.loads(request))), flush=True)
