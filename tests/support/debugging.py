"""Talking to a rank's debugger, as a user at a terminal or as an editor."""

import json
import socket

from support.terminal import Terminal

UP, LEFT, CTRL_A, CTRL_C, CTRL_D, CTRL_Z = "\x1b[A", "\x1b[D", "\x01", "\x03", "\x04", "\x1a"
ENVIRONMENT = {"TERM": "xterm"}


class DebugTerminal(Terminal):
    def await_prompt(self, prompt="(Pdb)", timeout=30):
        self.wait_until(lambda: self.lines()[-1:] == [prompt], timeout)

    def await_turn(self, rank, prompt="(Pdb)", times=1, timeout=30):
        def count():
            lines = self.lines()
            return sum(f"xrun: rank {rank} on " in line and "keyboard" in line for line in lines)

        self.wait_until(lambda: count() >= times, timeout)
        self.await_prompt(prompt)

    def ask(self, keys, prompt="(Pdb)"):
        """Gives the lines between the command's and the next prompt."""
        first = len(self.lines())
        self.type(keys)
        self.wait_until(lambda: self.lines()[first:][-1:] == [prompt])
        return self.lines()[first:-1]

    def interrupt_prompt(self):
        """Python misses a signal that comes just before it waits for a key."""

        def is_interrupted():
            self.type(CTRL_C)
            while self.read(0.5):
                pass
            return "--KeyboardInterrupt--" in self.text()

        self.wait_until(is_interrupted)
        self.await_prompt()

    def await_line_mode(self):
        self.wait_until(self.is_in_line_mode)


class Editor:
    """Speaks the Debug Adapter Protocol."""

    def __init__(self, port):
        self.stream = socket.create_connection(("127.0.0.1", port), timeout=60).makefile("rwb")
        self.requests = 0

    def send(self, command, **arguments):
        self.requests += 1
        message = {"seq": self.requests, "type": "request", "command": command}
        body = json.dumps(message | {"arguments": arguments}).encode()
        self.stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.stream.flush()

    def await_message(self, name):
        """Gives the body of the next event or response of that name."""
        while True:
            size = int(self.stream.readline().split()[1])
            message = json.loads(self.stream.read(2 + size))
            if name in (message.get("event"), message.get("command")):
                return message.get("body")
