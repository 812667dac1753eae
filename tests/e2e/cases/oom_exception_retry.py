"""A retry with half the batch, inside the handler, whose traceback holds the first attempt."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

layers = nn.ModuleList(nn.Linear(512, 512, device="cuda") for _ in range(20))


def step(size):
    x = torch.randn(size, 512, device="cuda")
    for layer in layers:
        x = layer(x).relu_()  # culprit
    x.mean().backward()


try:
    step(32 * 1024)
except torch.OutOfMemoryError:
    if not FIX:
        step(16 * 1024)
if FIX:
    step(16 * 1024)
