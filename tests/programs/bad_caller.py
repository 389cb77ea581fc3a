#!/usr/bin/python3
"""Sends bad input to a job's ports on a lab node. usage: bad_caller.py ADDRESS:PORT...

After a line on stdin it checks that the job has hung up on all of it. Silent connections stay open
until stdin ends.
"""

import contextlib
import random
import socket
import subprocess
import sys

FLOOD = b"x" * (48 << 20)
OPENINGS = [
    random.Random(1).randbytes(100_000),
    b"\xff\xff\xff\x7f\0\0\0\0\x0c",  # a frame of 2 GiB
    b"\x16\x03\x03\xff\xff",  # a TLS record that is too long
    b"cmd=initack pmiid=",
    b"PUT /a/b HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n",
]

silent, noisy = [], []
for target in sys.argv[1:]:
    host, port = target.rsplit(":", 1)
    silent += [socket.create_connection((host, port)) for _ in range(100)]
    for opening in OPENINGS:
        noisy.append(socket.create_connection((host, port), timeout=0.1))
        with contextlib.suppress(OSError):
            noisy[-1].sendall(opening)
            noisy[-1].sendall(FLOOD)
    wrong_key = ["openssl", "s_client", "-tls1_3", "-psk", 64 * "a", "-connect", target]
    with contextlib.suppress(subprocess.TimeoutExpired):  # only a job's listener answers at all
        assert subprocess.run(wrong_key, input=b"", capture_output=True, timeout=0.3).returncode
print("sent", flush=True)

sys.stdin.readline()
for connection in noisy:
    connection.settimeout(20)
    with contextlib.suppress(ConnectionError):
        while connection.recv(65536):
            pass
print("dropped", flush=True)
sys.stdin.read()
