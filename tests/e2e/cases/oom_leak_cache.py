"""A server remembers the features of every image that it has seen."""

import functools
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

encoder = nn.Sequential(
    nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 64, 3, padding=1)
).cuda()


@functools.lru_cache(maxsize=8 if FIX else None)
@torch.no_grad()
def features(_name):
    image = torch.rand(1, 3, 256, 256, device="cuda")
    return encoder(image)  # culprit


for request in range(150):
    features(f"{request}.png").mean().item()
