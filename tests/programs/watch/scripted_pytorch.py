"""An ordinary PyTorch program, on Gloo or on the backend that BACKEND names."""

import os
import sys

import torch
import torch.distributed as dist
from script import RANK, SIZE, Script

BACKEND = os.environ.get("BACKEND", "gloo")
if BACKEND == "xrun":
    import xrun.torch  # noqa: F401

# They take seconds to import, so only jobs that train do, and before the ranks meet.
if any(" ddp " in step or " fsdp " in step for step in sys.argv):
    import torch._dynamo
    from torch.distributed.fsdp import fully_shard


class PyTorch(Script):
    def init(self):
        dist.init_process_group(BACKEND)
        self.group = dist.group.WORLD
        self.groups = [self.group]

    def finalize(self):
        # A group that outlives this keeps its connections open.
        self.group = self.groups = self.model = None
        if dist.is_initialized():
            dist.destroy_process_group()

    def split(self):
        colours = str(self.number)
        for colour in sorted(set(colours)):
            group = dist.new_group([rank for rank in range(SIZE) if colours[rank] == colour])
            if colour == colours[RANK]:
                self.groups.append(group)

    def use(self):
        self.group = self.groups[self.number]

    def tensor(self):
        return torch.ones(self.number)

    def barrier(self):
        dist.barrier(self.group)

    def allreduce(self):
        dist.all_reduce(self.tensor(), group=self.group)

    def allreduce_integers(self):
        dist.all_reduce(self.tensor().int(), group=self.group)

    def allreduce_async(self):
        dist.all_reduce(self.tensor(), group=self.group, async_op=True).wait()

    def allgather(self):
        parts = [self.tensor() for _ in range(self.group.size())]
        dist.all_gather(parts, self.tensor(), self.group)

    def broadcast(self):
        dist.broadcast(self.tensor(), self.peer, self.group)

    def reduce(self):
        dist.reduce(self.tensor(), self.peer, group=self.group)

    def uneven_alltoall(self):
        rank, peers = self.group.rank(), range(self.group.size())
        sent = [self.number * ((rank + 2 * peer) % 3) for peer in peers]
        received = [self.number * ((peer + 2 * rank) % 3) for peer in peers]
        tensors = torch.ones(sum(received)), torch.ones(sum(sent))
        dist.all_to_all_single(*tensors, received, sent, self.group)

    def send(self):
        dist.send(self.tensor(), self.peer, self.group, self.tag)

    def recv(self):
        source = self.peer if self.peer >= 0 else None
        self.last_sender = dist.recv(self.tensor(), source, self.group, self.tag)

    def reply(self):
        dist.send(self.tensor(), self.last_sender, self.group, self.tag)

    def exchange(self):
        peers = [rank for rank in dist.get_process_group_ranks(self.group) if rank != RANK]
        sends = [dist.isend(self.tensor(), peer, self.group, self.tag) for peer in peers]
        for peer in peers:
            dist.recv(self.tensor(), peer, self.group, self.tag)
        for send in sends:
            send.wait()

    def ddp(self):
        self.model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))

    def fsdp(self):
        self.model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64))
        mesh = dist.device_mesh.init_device_mesh("cpu", (SIZE,))
        for module in [*self.model, self.model]:
            fully_shard(module, mesh=mesh)

    def train(self):
        self.model(torch.ones(8, 64)).sum().backward()

    def train_and_join(self):
        with self.model.join():
            for _ in range(self.number):
                self.train()


script = PyTorch()
try:
    script.run()
finally:
    script.finalize()
