"""Hugging Face's Trainer: xrun -np 4 python train_trainer.py"""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=16, n_layer=1, n_head=2))
texts = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(64, (64, 16))]

arguments = TrainingArguments(
    use_cpu=not torch.cuda.is_available(),  # without it, ranks with no GPU each train alone
    per_device_train_batch_size=4,
    num_train_epochs=1,
    learning_rate=0.01,
    save_strategy="no",
    disable_tqdm=True,
)
Trainer(model=model, args=arguments, train_dataset=texts).train()

weights = sum(each.abs().sum().item() for each in model.parameters())
print(f"rank {arguments.process_index} of {arguments.world_size}: weights {weights:.6f}")
torch.distributed.destroy_process_group()
