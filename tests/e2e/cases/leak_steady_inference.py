"""Serves requests of varying size, and keeps 3 MiB from each, until the card is full."""

import random

import torch
from torch import nn

model = nn.Sequential(nn.Embedding(32768, 768), nn.Linear(768, 768), nn.Tanh()).cuda().eval()
lengths = random.Random(3)
answers = {}
try:
    with torch.inference_mode():
        for step in range(1000):
            tokens = torch.zeros(lengths.randrange(1024, 4096), dtype=torch.long).cuda()
            hidden = model(tokens)
            answers[step] = hidden[:1024].clone()  # the leak
finally:
    print(step)
