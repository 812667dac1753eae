"""An extension reports an OOM though no allocation failed. Large weights leave room to spare."""

import torch
from torch import nn

embedding = nn.Embedding(150_000, 1024, device="cuda").requires_grad_(False)
for length in 100, 900, 400, 1500, 300, 1100, 700, 200:
    embedding(torch.randint(150_000, (length,), device="cuda")).sum(0)
raise RuntimeError("CUDA error: out of memory")
