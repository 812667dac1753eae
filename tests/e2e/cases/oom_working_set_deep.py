"""A deep model runs out in its first forward pass. Its layers grow, but they are not steps."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(256, device="cuda")
        self.up = nn.Linear(256, 1024, device="cuda")
        self.down = nn.Linear(1024, 256, device="cuda")

    def forward(self, x):
        normed = self.norm(x)
        hidden = nn.functional.gelu(self.up(normed))  # culprit
        return x + self.down(hidden)


blocks = nn.ModuleList(Block() for _ in range(80))
for _ in range(2):
    x = torch.randn(512 if FIX else 2048, 256, device="cuda")
    for block in blocks:
        x = block(x)
    x.mean().backward()
    blocks.zero_grad()
