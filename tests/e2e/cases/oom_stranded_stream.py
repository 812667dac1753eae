"""Preprocessing on a side stream leaves a large segment that the main stream cannot use."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

model = nn.Sequential(*(nn.Linear(1024, 1024, device="cuda") for _ in range(12)))
side = torch.cuda.current_stream() if FIX else torch.cuda.Stream()
with torch.cuda.stream(side):
    corpus = torch.randn(150 * 1024, 1024, device="cuda")  # culprit
    scale = corpus[:64].std().item()
    del corpus
    batch = torch.randn(8192, 1024, device="cuda").mul_(scale)
torch.cuda.current_stream().wait_stream(side)
for _ in range(3):
    model(batch).mean().backward()
    model.zero_grad()
