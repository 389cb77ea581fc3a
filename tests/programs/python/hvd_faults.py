"""Rank 1 lets rank 0 down, in the way that the argument names."""

import os
import sys
import time

import torch

import xrun.torch as hvd

hvd.init()
model = torch.nn.Linear(2, 2)
fault = sys.argv[1]
hvd.barrier()
if fault == "stalls_beside_another_call":
    # Each has a call that the other lacks, and only one waits for it.
    handle = hvd.allreduce_async(model.bias, name=f"of rank {hvd.rank()}")
    hvd.synchronize(handle) if hvd.rank() == 0 else time.sleep(60)
elif fault == "disagrees_unawaited":
    hvd.allreduce_async_(torch.ones(1 + hvd.rank()), name="nobody waits")
elif fault == "exits_before_its_step":
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1))
    if hvd.rank() == 1:
        model(torch.ones(2)).sum().backward()
        sys.exit(3)
    time.sleep(600)
elif hvd.rank() == 0:
    hvd.allreduce(model.bias, name=None if fault == "stalls" else "loss")
elif fault == "stalls":
    time.sleep(60)
elif fault == "raises_with_a_call_open":
    hvd.allreduce_async(model.bias, name="accuracy")
    raise KeyError("no such batch")
elif fault == "skips":
    # A DataLoader's worker may ask for its rank, and must not end the parent's part.
    if os.fork() == 0:
        sys.exit(hvd.rank() - 1)
    assert os.wait()[1] == 0
