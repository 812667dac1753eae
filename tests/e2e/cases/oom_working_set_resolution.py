"""Training moves on to larger images, and the step no longer fits. Batches vary."""

import random
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
random.seed(4)

layers = [nn.Conv2d(3, 32, 3, padding=1)]
for _ in range(7):
    layers += [nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.Conv2d(32, 32, 3, padding=1)]
model = nn.Sequential(*layers).cuda()


def step(size, side):
    images = torch.rand(size, 3, side, side, device="cuda")
    masks = model(images)  # culprit
    masks.mean().backward()
    model.zero_grad()


for side in [96] * 20 + [256] * 2:
    step(4 if FIX else random.randint(9, 12), side)
