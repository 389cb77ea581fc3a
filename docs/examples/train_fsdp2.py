"""PyTorch's FSDP2: xrun -np 4 python train_fsdp2.py"""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["XRUN_GPU"]))
dist.init_process_group("nccl" if device == "cuda" else "gloo")
rank, size = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
batches = torch.randn(4, 16, 16).to(device)
mesh = init_device_mesh(device, (size,))
for part in (model[0], model[2], model):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in batches:
    inputs = batch[rank::size]
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(inputs), inputs[:, :4]).backward()
    optimizer.step()

weights = sum(each.full_tensor().abs().sum().item() for each in model.parameters())
print(f"rank {rank} of {size}: weights {weights:.6f}")
dist.destroy_process_group()
