"""The first collective after training finds the card full of PyTorch's idle cache."""

import ctypes
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

nccl = ctypes.CDLL("./libnccl.so.2")
model = nn.Sequential(*(nn.Linear(512, 512, device="cuda") for _ in range(11)))
for _ in range(5):
    model(torch.randn(32 * 1024, 512, device="cuda")).mean().backward()
    model.zero_grad()
if FIX:
    torch.cuda.empty_cache()
if nccl.take(ctypes.c_size_t(64 << 20)) != 0:  # culprit
    raise RuntimeError("NCCL error: unhandled cuda error")
