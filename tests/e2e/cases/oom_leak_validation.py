"""Validation without no_grad: each kept loss keeps its graph. There is no backward pass."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

model = nn.Sequential(
    nn.Linear(256, 2048, device="cuda"),
    nn.ReLU(),
    nn.Linear(2048, 2048, device="cuda"),
    nn.ReLU(),
    nn.Linear(2048, 10, device="cuda"),
).eval()
losses = []
with torch.set_grad_enabled(not FIX):
    for _ in range(100):
        inputs = torch.randn(1024, 256, device="cuda")
        labels = torch.randint(10, (1024,), device="cuda")
        logits = model(inputs)  # culprit
        losses.append(nn.functional.cross_entropy(logits, labels))
print(torch.stack(losses).mean().item())
