"""What only a connection between two nodes shows. The arguments are the job's ports."""

import contextlib
import os
import socket
import struct
import sys
import time

from checks import run_checks

import xrun

xrun.init()
RANK = xrun.rank()
OTHER = 1 - RANK
# The test sets the kernels' buffers so that the sender's holds it, and the receiver's does not.
LONG = bytes(range(256)) * 2000


def check_junk_and_silence_on_a_ranks_port_are_not_taken_for_messages():
    address = xrun.allgather_object(os.environ["XRUN_ADDR"])[OTHER]
    wrong_token = bytes(16)
    message = struct.pack("<QQiBBBB", 0, 4, OTHER, 12, 6, 0, 0) + b"junk"
    with contextlib.ExitStack() as connections:
        for port in map(int, sys.argv[1:]):
            with contextlib.suppress(ConnectionError):
                for words in [wrong_token + struct.pack("<Qii", 0, 3, RANK) + message] + [b""] * 80:
                    stranger = socket.create_connection((address, port))
                    connections.enter_context(stranger).sendall(words)
        request = xrun.recv_async(bytearray(4), OTHER)
        time.sleep(0.1)
        assert not request.done()
        xrun.barrier()
        xrun.send(b"real", OTHER)
        assert request.wait() == b"real"


def check_finalizing_waits_for_what_the_kernel_has_not_sent():
    with xrun.split(0) as part:
        if RANK == 0:
            xrun.send(LONG, 1, comm=part)
        xrun.barrier()
        if RANK == 1:
            has_finalized = xrun.recv_async(bytearray(), 0)
            time.sleep(0.2)
            assert not has_finalized.done()
            assert xrun.recv(bytearray(len(LONG)), 0, comm=part) == LONG
    xrun.send(b"", 1) if RANK == 0 else has_finalized.wait()


def check_messages_that_nobody_receives_do_not_hold_up_finalizing():
    for senders in ([0], [0, 1]):
        with xrun.split(0) as part:
            if RANK in senders:
                xrun.send(LONG, OTHER, comm=part)
            xrun.barrier()


run_checks(globals())
