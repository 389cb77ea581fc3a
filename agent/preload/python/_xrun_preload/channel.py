"""The server's two sockets to its agent. docs/protocol.md describes them."""

from __future__ import annotations

import _socket
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MOST_DESCRIPTORS = 253
HEADER = struct.Struct("<IIB")
LEARNED_MODULES, REMARK = 120, 121  # MessageType


def content_of(file: int) -> bytes:
    return os.pread(file, os.fstat(file).st_size, 0)


def write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def read_all(socket: int, size: int) -> bytes:
    """If the other side has gone, this process exits."""
    data = b""
    while len(data) < size:
        data += os.read(socket, size - len(data)) or os._exit(0)
    return data


@contextmanager
def as_socket(descriptor: int) -> Iterator[_socket.socket]:
    socket = _socket.socket(fileno=descriptor)
    try:
        socket.setblocking(True)  # an import may have set a default timeout
        yield socket
    finally:
        socket.detach()


def send_with_descriptors(descriptor: int, data: bytes, attached: list[int]) -> None:
    rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(attached)}i", *attached)
    with as_socket(descriptor) as socket:
        socket.sendmsg([data], [rights])


def receive_with_descriptors(descriptor: int, size: int) -> tuple[bytes, list[int]]:
    """If the other side has gone, this process exits."""
    room = _socket.CMSG_SPACE(4 * MOST_DESCRIPTORS)
    with as_socket(descriptor) as socket:
        data, attached, _, _ = socket.recvmsg(size, room, _socket.MSG_CMSG_CLOEXEC)
    if not data:
        os._exit(0)
    return data, list(memoryview(attached[0][2]).cast("i"))


def as_line(word: str, text: str = "") -> bytes:
    return os.fsencode(f"{word} {' '.join(text.split())}\n")


class Reader:
    """Reads what rendezvous/protocol/wire.hpp writes."""

    def __init__(self, data: bytes) -> None:
        self.data, self.place = data, 0

    def take(self, size: int) -> bytes:
        self.place += size
        return self.data[self.place - size : self.place]

    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.take(size), "little")

    def text(self) -> bytes:
        return self.take(self.number())

    def items(self) -> range:
        return range(self.number())


class Settings:
    def __init__(self, reader: Reader) -> None:
        self.modules = [os.fsdecode(reader.text()) for _ in reader.items()]
        self.umask = reader.number()
        self.has_hooks, self.learns, self.verbose = map(bool, reader.take(3))


class RankPlan:
    def __init__(self, reader: Reader) -> None:
        start = reader.place
        self.rank = reader.number()
        self.argv = [reader.text() for _ in reader.items()]
        self.variables = dict((reader.text(), reader.text()) for _ in reader.items())
        self.directory = reader.text()
        self.cpus = frozenset(reader.number() for _ in reader.items())  # none: the agent's
        self.encoded = reader.data[start : reader.place]


def read_plans(reader: Reader) -> list[RankPlan]:
    return [RankPlan(reader) for _ in reader.items()]


class Channel:
    """`control` has the agent's requests and their answers. On `news`, either side may begin."""

    def __init__(self) -> None:
        self.control = os.dup(0)
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)
        _, self.setup, (self.news, *streams) = self.receive()
        # Python has seen pipes, as in a rank. Files keep what is printed, however much that is.
        for number, pipe, file in zip((1, 2), streams[::2], streams[1::2]):
            os.dup2(file, number)
            os.set_blocking(pipe, False)
            with suppress(BlockingIOError):
                write_all(file, os.read(pipe, 1 << 20))
            os.close(pipe)
            os.close(file)

    def receive(self) -> tuple[bytes, Reader, list[int]]:
        """A request's letter, body and descriptors."""
        letter, (body, *descriptors) = receive_with_descriptors(self.control, 1)
        reader = Reader(content_of(body))
        os.close(body)
        return letter, reader, descriptors

    def answer(self, word: str, text: str = "") -> None:
        write_all(self.control, as_line(word, text))

    def tell(self, message_type: int, body: bytes) -> None:
        write_all(self.news, HEADER.pack(len(body), 0, message_type) + body)

    def remark(self, text: str) -> None:
        self.tell(REMARK, os.fsencode(text))

    def hear(self) -> bytes:
        return read_all(self.news, HEADER.unpack(read_all(self.news, HEADER.size))[0])

    def close(self) -> None:
        os.close(self.control)
        os.close(self.news)
