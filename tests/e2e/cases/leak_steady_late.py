"""Trains soundly for 20 steps, then keeps four blocks of 512 KiB at each, until it fails."""

import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 8, 1)).cuda()
table = torch.zeros(160 << 20, dtype=torch.uint8, device=0)
samples = []


def log_samples(maps):
    for quarter in maps.detach().chunk(4):
        samples.append(quarter.clone())  # the leak


try:
    for step in range(1000):
        maps = model(torch.randn(16, 3, 64, 64, device=0))
        maps.mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.1 * parameter.grad
        model.zero_grad()
        if step >= 20:
            log_samples(maps)
finally:
    print(step)
