"""What a rank and the driver say to each other, through xrun's tree. See docs/protocol.md."""

from __future__ import annotations

import enum
import socket
import struct
from typing import NamedTuple

DRIVER_MESSAGE = 180
PIECE_BYTES = 512 << 10  # xrun reuses its memory for messages of under 1 MiB
# A frame's length, request and type; then a DriverMessage's attempt, node, connection and length.
_HEADER = struct.Struct("<IIB" + "IIQI")
_FIELD_BYTES = 20
REQUEST = struct.Struct("<BIQ")  # a Request, the rank and an offset


class Request(enum.IntEnum):
    FETCH = 0  # the piece of the call at that offset
    PIECE = 1  # of what the rank has to tell
    RESULT = 2  # the pieces were the result
    FAILURE = 3  # they were a Failure


class Sender(NamedTuple):
    """A rank leaves it to its agent to fill this in. The answer repeats it."""

    attempt: int = 0
    node: int = 0
    connection: int = 0


class Setup(NamedTuple):
    """The call begins with this, which a rank can read without cloudpickle."""

    python: str  # its version
    path: list[str]
    argv: list[str]


class Failure(NamedTuple):
    deed: str  # what the rank did, such as "called sys.exit(3)"
    traceback: str
    message: str  # the exception's
    pickles: list[bytes]  # of the function's exception, the most faithful first
    is_from_peer: bool  # it looks like the effect of another rank's failure


def send(link: socket.socket, sender: Sender, *parts: bytes | memoryview) -> None:
    size = sum(map(len, parts))
    header = _HEADER.pack(_FIELD_BYTES + size, 0, DRIVER_MESSAGE, *sender, size)
    link.sendall(b"".join([header, *parts]), socket.MSG_NOSIGNAL)


def _read(link: socket.socket, size: int) -> memoryview:
    whole = rest = memoryview(bytearray(size))
    while rest:
        count = link.recv_into(rest)
        if count == 0:
            raise ConnectionResetError("the connection to xrun closed")
        rest = rest[count:]
    return whole


def receive(link: socket.socket) -> tuple[Sender, memoryview]:
    _, _, _, attempt, node, connection, size = _HEADER.unpack(_read(link, _HEADER.size))
    return Sender(attempt, node, connection), _read(link, size)
