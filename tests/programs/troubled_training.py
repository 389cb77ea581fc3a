"""The job in the README's picture. It sleeps where another would compute."""

import os
import random
import time

import xrun

rank, attempt = int(os.environ["XRUN_RANK"]), int(os.environ["XRUN_ATTEMPT"])
random.seed(rank)


def load_batch(step):
    if (attempt, rank, step) == (0, 2, 40):
        raise OSError("cannot read shard 17")
    is_slow = (attempt, rank) == (1, 5) and 20 <= step < 70
    time.sleep(0.15 if is_slow else random.uniform(0.047, 0.05))


def save_checkpoint():
    print("saving checkpoint")
    time.sleep(1000)


time.sleep(random.uniform(0.2, 0.9))
xrun.init()
for step in range(101):
    load_batch(step)
    if (rank, step) == (0, 100):
        save_checkpoint()
    xrun.barrier()
