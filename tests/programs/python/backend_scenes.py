"""Short programs on the backend "xrun", most of which go wrong. usage: backend_scenes.py SCENE"""

import os
import signal
import sys
import tempfile
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from checks import raises

import xrun
import xrun.torch


def assert_sums(group=None):
    dist.all_reduce(tensor := torch.tensor([dist.get_rank(group) + 1.0]), group=group)
    size = dist.get_world_size(group)
    assert tensor == size * (size + 1) / 2


def sums():
    dist.init_process_group("xrun")
    assert_sums()
    channel = dist.group.WORLD.collectives
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} on {channel.num_nodes} nodes")
    dist.destroy_process_group()


def skips():
    dist.init_process_group("xrun")
    if dist.get_rank() != 1:
        dist.all_reduce(torch.ones(5))
    dist.barrier()


def dies():
    dist.init_process_group("xrun")
    assert_sums()
    if dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    assert_sums()


def child(rank, path):
    def init(backend="xrun", **options):
        dist.init_process_group(backend, store=store, rank=rank, world_size=2, **options)

    def until_the_other_has_failed(name):
        store.set(name, "") if rank == 0 else store.wait([name])
        dist.destroy_process_group()

    store = dist.FileStore(path, -1)
    if rank == 0:  # and leaves its invitation in the store
        with raises(RuntimeError, "rank 1 has not joined"):
            store.set_timeout(timedelta(seconds=0.1))
            init()
        store.set_timeout(timedelta(seconds=60))
        dist.distributed_c10d._world.group_count = 0
        store.set("late", "")
        time.sleep(0.1)
    store.wait(["late"])

    init(timeout=timedelta(seconds=600))
    hasty = dist.new_group(timeout=timedelta(seconds=0.2))
    time.sleep(0.4 * rank)
    assert_sums()
    if rank == 0:
        with raises(dist.DistBackendError, "for rank 1", "the timeout that the program set"):
            assert_sums(hasty)
    until_the_other_has_failed("group")

    init()
    if rank == 0:
        with raises(TimeoutError, "0.1 s given to its wait"):
            dist.irecv(torch.ones(1), 1).wait(timedelta(seconds=0.1))
    until_the_other_has_failed("wait")

    with open(f"{path}.key{rank}", "w") as key_file:
        key_file.write("the same secret on both ranks")
    os.environ.update(XRUN_OPT_RENDEZVOUS_KEY_FILE=key_file.name, XRUN_OPT_PORT_RANGE="29420-29429")
    init("gloo")
    assert_sums(dist.new_group(backend="xrun"))
    dist.destroy_process_group()
    with open(path, "rb") as keys:
        assert b'[29420, "127.0.0.1", ""]' in keys.read(), "no key is to be in the store"

    init()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    if rank == 1:
        os._exit(0)
    with raises(RuntimeError, "rank 1", "left"):
        loss.backward()
    with raises(xrun.PeerLeftError):
        dist.barrier()
    print("the children are done", flush=True)


def spawns():
    """A world of its own within one rank, which fails and starts again in several ways."""
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(child, (f"{folder}/store",), 2, start_method="fork")


globals()[sys.argv[1]]()
