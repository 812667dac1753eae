"""Predictions pile up beside far larger weights. Batches vary, and an innocent line fails."""

import random
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
random.seed(1)

table = nn.Embedding(160_000, 1024, device="cuda").requires_grad_(False)
widen = nn.Linear(1024, 8192, device="cuda")
narrow = nn.Linear(8192, 512, device="cuda")


def train(tokens):
    hidden = widen(table(tokens)).relu()
    output = narrow(hidden)
    output.square().mean().backward()
    widen.zero_grad()
    narrow.zero_grad()
    return output.detach()


predictions = []
for _ in range(300):
    output = train(torch.randint(160_000, (random.randint(600, 1000),), device="cuda"))
    probabilities = output.half()  # culprit
    predictions.append(probabilities.cpu() if FIX else probabilities)
