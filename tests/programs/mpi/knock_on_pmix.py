"""knock_on_pmix.py PORT UID GID: tries PMIx's handshake without knowing the job's name."""

import select
import socket
import struct
import sys

port, uid, gid = map(int, sys.argv[1:])
AS_RANK = b"\0"
AS_TOOL = struct.pack("!BII", 4, uid, gid)


def knock(role):
    credential = b"native\0" + struct.pack("!I", 8) + struct.pack("=II", uid, gid)
    body = credential + role + b"guess\0" + bytes(4) + b"4.2.2\0v41\0\1hash\0"
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(struct.pack("=iiQ", -1, -1, len(body)) + body)
    return connection


def outcome(connection, timeout):
    answered = select.select([connection], [], [], timeout)[0]
    return "admitted" if answered and connection.recv(4) == bytes(4) else "kept out"


tool = knock(AS_TOOL)
# The server takes callers in turn, so by this answer it has dealt with the tool.
print("rank", outcome(knock(AS_RANK), 30))
print("tool", outcome(tool, 0.2))
