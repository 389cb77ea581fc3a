"""Ranks that draw on a terminal. Each stops halfway, until there is a file named `go`."""

import os
import shutil
import signal
import sys
import time

RANK = int(os.environ["XRUN_RANK"])


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)


def pause_with_bars_up():
    open("drawn", "w").close()
    await_file("go")


def chatter():
    """In pieces, and with a colour that stays on."""
    await_file("drawn")
    for number in range(20):
        for piece in ("\x1b[31m", f"rank {RANK} ", f"line {number}", "\n"):
            os.write(1 + number % 2, piece.encode())
        if number == 9:
            await_file("go")


def nested_bars():
    from tqdm import tqdm

    for epoch in tqdm(range(2), desc="epochs", mininterval=0):
        for step in tqdm(range(4), desc="steps", mininterval=0, leave=False):
            tqdm.write(f"rank 0 wrote {epoch}.{step}")
            print(f"rank 0 printed {epoch}.{step}")
            if (epoch, step) == (1, 2):
                pause_with_bars_up()


def rich_progress():
    from rich.progress import Progress

    with Progress(auto_refresh=False) as progress:
        tasks = [progress.add_task(name, total=4) for name in ("first", "second")]
        for step in range(4):
            print(f"rank 0 printed {step}")
            os.write(2, f"rank 0 wrote {step}\n".encode())  # past rich, as C code does
            progress.refresh()
            if step == 2:
                pause_with_bars_up()
            for task in tasks:
                progress.update(task, advance=1, refresh=True)


def own_bar():
    from tqdm import tqdm

    for step in tqdm(range(2), desc=f"rank {RANK}", mininterval=0, position=RANK):
        if step == 1:
            pause_with_bars_up()


def sizes():
    def tell(*_):
        columns, rows = shutil.get_terminal_size() if os.isatty(1) else (0, 0)
        os.write(1, f"rank {RANK} has {rows}x{columns} {os.environ.get('TERM')}\n".encode())

    signal.signal(signal.SIGWINCH, tell)
    tell()
    await_file("go")


if __name__ == "__main__":
    part = globals()[sys.argv[1]]
    chatter() if RANK > 0 and part in (nested_bars, rich_progress) else part()
