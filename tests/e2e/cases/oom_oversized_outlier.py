"""One long sample asks for nearly the whole card, beside a little that is live."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

project = nn.Linear(256, 2048, device="cuda").requires_grad_(False)
for length in 300, 100, 500, 200, 400, 15 * 1024:
    features = project(torch.randn(length, 256, device="cuda"))
    for rows in features.chunk(8 if FIX else 1):
        (rows @ features.T).amax()  # culprit
