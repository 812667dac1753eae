"""A modest job, which varies its batches, on a card that a leftover worker holds."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 4096), nn.Tanh(), nn.Linear(4096, 512)).cuda()
for size in 500, 1500, 900, 2000, 700, 1200, 8000, 600:
    model(torch.randn(size, 512, device="cuda")).mean().backward()
    model.zero_grad()
