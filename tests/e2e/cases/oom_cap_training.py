"""A memory fraction left over from a shared machine refuses a step that the card has room for."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.cuda.set_per_process_memory_fraction(0.9 if FIX else 0.25)

model = nn.Sequential(*(nn.Linear(1024, 1024, device="cuda") for _ in range(10)))
for _ in range(3):
    inputs = torch.randn(8192, 1024, device="cuda")
    outputs = model(inputs)  # culprit
    outputs.mean().backward()
    model.zero_grad()
