"""Batches of growing length fill the cache, and a solver then fails to get its workspace."""

import ctypes
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.set_grad_enabled(False)

solver = ctypes.CDLL("./libcusolver.so.12")
embedding = nn.Embedding(100_000, 1024, device="cuda")
for length in 60, 40, 100, 80, 120, 30, 150, 90, 190, 70:
    embedding(torch.randint(100_000, (length * 256,), device="cuda"))[-1].norm().item()
if FIX:
    torch.cuda.empty_cache()
if solver.take(ctypes.c_size_t(16 << 20)) != 0:  # culprit
    sys.exit("the solver could not be created")
