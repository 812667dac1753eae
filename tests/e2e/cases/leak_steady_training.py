"""Keeps 8 MiB of predictions at each training step, until the card is full."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(1024, 2048), nn.GELU(), nn.Linear(2048, 1024)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
predictions = []
try:
    for step in range(1000):  # noqa: B007
        batch = torch.randn(2048, 1024).cuda()
        logits = model(batch)
        logits.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        predictions.append(logits.detach().softmax(-1))  # the leak
finally:
    print(step)
