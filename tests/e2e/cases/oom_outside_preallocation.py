"""A second framework reserves most of the card. Batches vary, and an innocent line fails."""

import ctypes
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.set_grad_enabled(False)

model = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.SiLU(), nn.Conv2d(64, 3, 1)).cuda()
xla = ctypes.CDLL("./libxla.so")
assert xla.take(ctypes.c_size_t((100 if FIX else 768) << 20)) == 0  # culprit
for size in 2, 4, 3, 1, 5, 2, 4, 3, 5, 1, 9, 3:
    model(torch.rand(size, 3, 256, 256, device="cuda"))
