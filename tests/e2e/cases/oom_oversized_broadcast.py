"""Distances between all pairs, by a broadcast that is larger than the card."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.set_grad_enabled(False)

encoder = nn.Linear(64, 128, device="cuda")
points = encoder(torch.randn(2048, 64, device="cuda"))
for rows in points.split(128 if FIX else 2048):
    differences = rows[:, None] - points[None]  # culprit
    differences.norm(dim=-1).argmin(-1)
