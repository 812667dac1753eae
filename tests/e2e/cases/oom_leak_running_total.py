"""Training that adds a metric to a running total, with the graph of a second head attached."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv

body = nn.GRUCell(128, 512, device="cuda")
head = nn.Linear(512, 16, device="cuda")
probe = nn.Linear(512, 4096, device="cuda")
total = 0
for _ in range(120):
    hidden = body(torch.randn(1024, 128, device="cuda"))
    head(hidden).square().mean().backward()
    with torch.no_grad():
        for weight in [*body.parameters(), *head.parameters()]:
            weight.sub_(weight.grad, alpha=0.1)
            weight.grad = None
    scores = probe(hidden).softmax(-1)  # culprit
    confidence = scores.max(-1).values.mean()
    total += confidence.detach() if FIX else confidence
print(total.item())
