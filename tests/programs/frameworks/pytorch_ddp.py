"""One step of DistributedDataParallel, in which rank r's gradient is r + 1."""

import os
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
layer = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.constant_(layer.weight, 10 + rank)  # rank 0's must replace it
model = torch.nn.parallel.DistributedDataParallel(layer)
model(torch.tensor([rank + 1.0])).backward()
values = f"weight {layer.weight.item()}, gradient {layer.weight.grad.item()}"
sys.stdout.write(f"rank {rank} of {size}: {values}\n")  # at once: torchrun's workers share a pipe
dist.barrier()
dist.destroy_process_group()
sys.stdout.flush()
os._exit(0)  # PyTorch hangs if Python finalizes before Gloo's thread has freed its last tensor
