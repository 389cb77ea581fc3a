"""DeepSpeed with ZeRO stage 2: xrun -np 4 python train_deepspeed.py"""

import deepspeed
import torch

torch.manual_seed(0)
model = torch.nn.Linear(16, 1)
samples = [(inputs, inputs.sum(0, keepdim=True)) for inputs in torch.randn(64, 16)]
config = {
    "train_micro_batch_size_per_gpu": 4,
    "optimizer": {"type": "Adam", "params": {"lr": 0.05, "torch_adam": True}},
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 1024, "allgather_bucket_size": 1024},
}
engine, _, batches, _ = deepspeed.initialize(model=model, training_data=samples, config=config)

for inputs, targets in batches:
    outputs = engine(inputs.to(engine.device))
    engine.backward(torch.nn.functional.mse_loss(outputs, targets.to(engine.device)))
    engine.step()

weights = sum(each.abs().sum().item() for each in model.parameters())
print(f"rank {engine.global_rank} of {engine.world_size}: weights {weights:.6f}")
torch.distributed.destroy_process_group()
