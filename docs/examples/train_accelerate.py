"""accelerate: xrun -np 4 python train_accelerate.py"""

import torch
from accelerate import Accelerator

# Without cpu=True, ranks with no GPU each train alone.
accelerator = Accelerator(cpu=not torch.cuda.is_available())

torch.manual_seed(0)
model = torch.nn.Linear(16, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
samples = [(inputs, inputs.sum(0, keepdim=True)) for inputs in torch.randn(64, 16)]
batches = torch.utils.data.DataLoader(samples, batch_size=4)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)

for inputs, targets in batches:
    optimizer.zero_grad()
    accelerator.backward(torch.nn.functional.mse_loss(model(inputs), targets))
    optimizer.step()

weights = sum(each.abs().sum().item() for each in model.parameters())
print(f"rank {accelerator.process_index} of {accelerator.num_processes}: weights {weights:.6f}")
accelerator.end_training()
