"""A function of xrun.run's that starts every library, in the environment that has them all."""

import os

import xrun


def work():
    import horovod.torch as hvd
    import torch
    import torch.distributed as dist
    from mpi4py import MPI

    hvd.init()
    xrun.init()
    dist.init_process_group("gloo")
    one = torch.ones(2)
    sums = [hvd.allreduce(one, op=hvd.Sum), xrun.allreduce(one, op=xrun.Sum)]
    dist.all_reduce(one)
    assert [each.tolist() for each in [*sums, one]] == [[2, 2]] * 3
    assert MPI.COMM_WORLD.allreduce(1) == 2
    try:
        if os.environ["XRUN_RANK"] == "1":
            raise ValueError("bad batch")
        dist.all_reduce(one)
    finally:
        dist.destroy_process_group()


try:
    xrun.run(work, np=2)
except ValueError as error:
    print(error, "on rank", error.__cause__.rank)
