"""Copies of the server that wait to be told which rank to be.

A fork of a large process takes about 10 ms, so those for a restart are made beforehand. Each has a
socket to the server, and exits when that closes.
"""

from __future__ import annotations

import _socket
import os
import select
import struct
from contextlib import suppress

from .channel import (
    Channel,
    RankPlan,
    Reader,
    read_all,
    receive_with_descriptors,
    send_with_descriptors,
    write_all,
)
from .generators import fork

MOST_IN_ADVANCE = 64
ASSIGNMENT = struct.Struct("II")  # the rank's place on its node, and the size of its plan


def make_socket_pair() -> tuple[int, int]:
    ends = [end.detach() for end in _socket.socketpair()]
    for end in ends:
        os.set_blocking(end, True)
    return ends[0], ends[1]


def close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


class Pool:
    def __init__(self) -> None:
        self.sockets: list[int] = []

    def close(self) -> None:
        close_all(self.sockets)

    def drop_the_dead(self) -> None:
        events = select.poll()
        for socket in self.sockets:
            events.register(socket, select.POLLIN)
        for socket, _ in events.poll(0):
            self.sockets.remove(socket)
            os.close(socket)

    def fill(self, count: int) -> int | None:
        """In a copy, it gives that copy's socket.

        A go-between forks them and exits, which makes them children of the agent, a subreaper.
        """
        self.drop_the_dead()
        theirs: list[int] = []
        with suppress(OSError):  # the pool then stays short
            while len(self.sockets) < count:
                own, other = make_socket_pair()
                self.sockets.append(own)
                theirs.append(other)
            go_between = fork() if theirs else None
            if go_between == 0:
                self.close()
                return fork_copies(theirs)
            if go_between is not None:
                os.waitpid(go_between, 0)
        close_all(theirs)
        return None

    def assign(self, ranks: list[tuple[int, RankPlan]], streams: list[int], agent: Channel) -> None:
        """Takes each rank's place and plan. None of them runs until the agent has been told."""
        chosen, self.sockets = self.sockets[: len(ranks)], self.sockets[len(ranks) :]
        pids = b""
        with suppress(OSError):
            for index, (socket, (place, plan)) in enumerate(zip(chosen, ranks)):
                header = ASSIGNMENT.pack(place, len(plan.encoded))
                send_with_descriptors(socket, header, streams[3 * index : 3 * index + 3])
                write_all(socket, plan.encoded)
            pids = b" ".join(os.read(socket, 32) for socket in chosen)
        if len(pids.split()) == len(ranks):
            agent.answer("forked", pids.decode())
            for socket in chosen:
                with suppress(OSError):  # the agent sees it die
                    os.write(socket, b"!")
        else:
            agent.answer("unsafe", "the fork server cannot fork; see ulimit -u and the free memory")
        close_all(chosen)


def fork_copies(sockets: list[int]) -> int:
    """Returns only in the copies."""
    with suppress(OSError):
        while sockets:
            socket = sockets.pop()
            if fork() == 0:
                close_all(sockets)
                return socket
            os.close(socket)
    os._exit(0)


def await_assignment(socket: int) -> tuple[int, RankPlan, list[int]]:
    """In a copy. It gives the rank's place on its node, its plan and its streams."""
    header, streams = receive_with_descriptors(socket, ASSIGNMENT.size)
    place, size = ASSIGNMENT.unpack(header)
    encoded = read_all(socket, size)
    os.setpgid(0, 0)
    os.write(socket, b"%d" % os.getpid())
    return place, RankPlan(Reader(encoded)), streams
