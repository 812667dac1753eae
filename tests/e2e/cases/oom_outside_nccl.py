"""A communication library keeps buffers for each of many process groups."""

import ctypes
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

nccl = ctypes.CDLL("./libnccl.so.2")
model = nn.Sequential(*(nn.Linear(1024, 1024, device="cuda") for _ in range(12)))
for _ in range(2 if FIX else 20):
    assert nccl.take(ctypes.c_size_t(32 << 20)) == 0  # culprit
for _ in range(3):
    model(torch.randn(8192, 1024, device="cuda")).mean().backward()
    model.zero_grad()
