"""A full attention matrix that would fit the card, but not beside the weights. Lengths vary."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.set_grad_enabled(False)

embedding = nn.Embedding(300_000, 512, device="cuda")
project = nn.Linear(512, 3 * 512, device="cuda")


def attend(tokens):
    queries, keys, values = project(embedding(tokens)).view(-1, 3, 8, 64).permute(1, 2, 0, 3)
    outputs = []
    for chunk in queries.split(256 if FIX else len(tokens), dim=1):
        scores = chunk @ keys.mT  # culprit
        outputs.append(scores.softmax(-1) @ values)
    return torch.cat(outputs, dim=1)


for length in 300, 900, 512, 700, 1100, 250, 800, 1000, 640, 1200, 400, 4096:
    attend(torch.randint(300_000, (length,), device="cuda"))
