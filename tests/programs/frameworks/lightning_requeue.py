"""Trains until Slurm's warning makes Lightning requeue the job, and then for one more epoch."""

import os
import sys
import time
from pathlib import Path

import lightning
import torch

RESTARTED = "SLURM_RESTART_COUNT" in os.environ


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def on_train_start(self):
        cluster = type(self.trainer.strategy.cluster_environment).__name__
        print(
            f"rank {self.global_rank} of {self.trainer.world_size}: {cluster}, "
            f"torchelastic {torch.distributed.is_torchelastic_launched()}, "
            f"resumed {self.global_step > 0}"
        )

    def on_train_epoch_end(self):
        self.trainer.should_stop = RESTARTED
        Path(f"training.{self.global_rank}").touch()
        # Lightning saves inside its signal handler, which must not cut into a collective.
        while not RESTARTED:
            time.sleep(0.1)


trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=1,
    num_nodes=2,
    max_epochs=-1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(4, 1)))
sys.stdout.flush()
os._exit(0)  # PyTorch hangs if Python finalizes before Gloo's thread has freed its last tensor
