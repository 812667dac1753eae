"""A trainer collects garbage only between epochs, and one is long. Its batches vary."""

import gc
import random
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
random.seed(2)
gc.freeze()
gc.disable()

model = nn.Sequential(nn.Conv1d(16, 256, 3, padding=1), nn.GELU(), nn.Conv1d(256, 16, 1)).cuda()


def step(size):
    audio = torch.randn(size, 16, 4096, device="cuda")
    output = model(audio)
    nn.functional.mse_loss(output, audio).backward()
    model.zero_grad()
    record = {"preview": output.detach().repeat(1, 4, 1)}  # culprit
    record["root"] = record


for batches in 15, 15, 15, 120:
    for _ in range(batches):
        step(random.randint(10, 14))
        if FIX:
            gc.collect()
    gc.collect()
