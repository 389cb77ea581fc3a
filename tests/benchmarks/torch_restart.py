"""A DDP job whose rank 1 is killed once. Prints the seconds from then to the next step's end.

usage: torch_restart.py STAMP_FILE SECONDS_BEFORE_THE_KILL [agent]

With `agent`, that rank kills its parent instead.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

stamp = Path(sys.argv[1])
restarted = stamp.exists()
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
kill_at = time.time() + float(sys.argv[2])
while True:
    optimizer.zero_grad()
    model(torch.randn(8, 64)).square().mean().backward()
    optimizer.step()
    if restarted:
        break
    if dist.get_rank() == 1 and time.time() > kill_at:
        stamp.write_text(repr(time.time()))
        os.kill(os.getppid() if sys.argv[3:] == ["agent"] else os.getpid(), signal.SIGKILL)
    time.sleep(0.1)
if dist.get_rank() == 0:
    print(f"recovered in {time.time() - float(stamp.read_text()):.3f}", flush=True)
dist.destroy_process_group()
