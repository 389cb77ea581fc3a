"""Horovod's standard recipe. Prints the milliseconds for a step, and how far the weights moved.

usage: horovod_recipe.py horovod.torch | xrun.torch
"""

import importlib
import statistics
import sys
import time

import torch
from torch import nn

hvd = importlib.import_module(sys.argv[1])
hvd.init()
torch.manual_seed(hvd.rank())
model = nn.Sequential(
    *(layer for _ in range(40) for layer in (nn.Linear(256, 256), nn.LayerNorm(256)))
)
model[0].requires_grad_(False)
trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
optimizer = torch.optim.SGD([p for _, p in trained], lr=1e-3 * hvd.size(), momentum=0.9)
hvd.broadcast_parameters(model.state_dict(), root_rank=0)
hvd.broadcast_optimizer_state(optimizer, root_rank=0)
optimizer = hvd.DistributedOptimizer(
    optimizer, named_parameters=trained, compression=hvd.Compression.none, op=hvd.Average
)
initial = {p: p.detach().clone() for p in model.parameters()}
steps = []
for _ in range(30):
    start = time.perf_counter()
    optimizer.zero_grad()
    (model(torch.randn(8, 256)) - 1).square().mean().backward()
    optimizer.step()
    steps.append(time.perf_counter() - start)
moved = sum(float((p.detach() - initial[p]).abs().sum()) for p in initial)
if hvd.rank() == 0:
    print(f"ready size={hvd.size()}\nstep {statistics.median(steps[5:]) * 1e3:.2f}")
    print(f"moved {moved:.3f}")
