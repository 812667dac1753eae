"""Weights and gradients fit. Adam's state, which arrives in the first step, does not."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

model = nn.Sequential(*(nn.Linear(2048, 2048, bias=False, device="cuda") for _ in range(18)))
optimizer = (torch.optim.SGD if FIX else torch.optim.Adam)(model.parameters(), lr=1e-3)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(16, 2048, device="cuda")).mean().backward()
    optimizer.step()  # culprit
