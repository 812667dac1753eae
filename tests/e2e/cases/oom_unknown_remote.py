"""A client raises the error of a remote worker, while its own card is almost empty."""

import torch
from torch import nn

model = nn.Linear(1024, 1024, device="cuda")
for _ in range(10):
    model(torch.randn(256, 1024, device="cuda")).mean().backward()
raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")
