"""Takes a DDP step and prints what it found. In the first attempt, a file `fail` kills rank 1."""

import json
import os
import signal
import sys
import time

import numpy
import torch
from torch import distributed

facts = {
    "had_dynamo": "torch._dynamo" in sys.modules,
    "threads": torch.get_num_threads(),
    "torch": torch.rand(1, dtype=torch.float64).item(),
    "numpy": numpy.random.rand(),
}
distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
facts["samples"] = 0
for batch in torch.utils.data.DataLoader(torch.ones(8, 4), batch_size=4, num_workers=1):
    model(batch).sum().backward()
    optimizer.step()
    facts["samples"] += len(batch)
total = torch.ones(1)
distributed.all_reduce(total)
print(json.dumps(facts | {"sum": total.item()}), flush=True)
distributed.barrier()
while os.environ["XRUN_ATTEMPT"] == "0":
    if distributed.get_rank() == 1 and os.path.exists("fail"):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.05)
distributed.destroy_process_group()
os._exit(0)  # PyTorch may hang if Python finalizes before Gloo's thread has freed its last tensor
