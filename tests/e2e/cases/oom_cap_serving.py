"""A capped server meets a long request, after many of varying length."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.cuda.set_per_process_memory_fraction(0.85 if FIX else 0.5)
torch.set_grad_enabled(False)

embedding = nn.Embedding(65536, 1024, device="cuda")
for length in 100, 400, 250, 600, 90, 512, 300, 700, 128, 1280, 200:
    states = embedding(torch.randint(65536, (length,), device="cuda"))
    best = (states @ embedding.weight.T).argmax(-1)  # culprit
