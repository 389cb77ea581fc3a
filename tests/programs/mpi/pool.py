"""Hands tasks to as many spawned workers as there are free slots, and says where they are."""

import os
import socket

from mpi4py.futures import MPIPoolExecutor


def square(number):
    return number * number


if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        print(sum(pool.map(square, range(10))))
else:
    print(f"worker {os.environ['XRUN_RANK']} on {socket.gethostname()}")
