"""Horovod's elastic recipe. In the first attempt, the last rank dies after a commit."""

import os

import horovod.torch as hvd
import torch

hvd.init()


@hvd.elastic.run
def train(state):
    first_step = state.step
    while state.step < 3:
        hvd.allreduce(torch.ones(1))
        state.step += 1
        state.commit()
        if os.environ["XRUN_ATTEMPT"] == "0" and hvd.rank() == hvd.size() - 1:
            os._exit(1)
    print(f"rank {hvd.rank()} of {hvd.size()} began at step {first_step}")


train(hvd.elastic.TorchState(step=0))
