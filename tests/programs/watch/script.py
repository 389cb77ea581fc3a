"""Takes the steps in the arguments, as tests/support/watched_jobs.py describes them."""

import os
import sys
import time
from pathlib import Path

RANK, SIZE, ATTEMPT = (int(os.environ[f"XRUN_{name}"]) for name in ["RANK", "SIZE", "ATTEMPT"])


def meet():
    """On a busy machine imports end seconds apart, which short deadlines would blame."""
    Path(f"imported.{ATTEMPT}.{RANK}").touch()
    while len(list(Path().glob(f"imported.{ATTEMPT}.*"))) < SIZE:
        time.sleep(0.02)


def write_checkpoint():
    while not Path("go").exists():
        time.sleep(0.02)


class Script:
    """A method is a step. Each library adds its own."""

    number = peer = tag = 0

    def run(self):
        meet()
        for step in sys.argv[1:]:
            ranks, verb, *numbers = step.split()
            if str(RANK) in ranks:
                self.number, self.peer, self.tag = map(int, numbers)
                getattr(self, "raise_error" if verb == "raise" else verb)()

    def nap(self):
        time.sleep(self.number / 1000)

    def hang(self):
        if ATTEMPT == 0:
            write_checkpoint()

    def say(self):
        print(f"step {self.number}", flush=True)

    def exit(self):
        sys.exit(self.number)

    def raise_error(self):
        raise ValueError("batch 5 has no labels")
