"""Small summaries land in the segments of a longer batch, and keep them from being released."""

import os
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
if FIX:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
torch.set_grad_enabled(False)

layers = nn.ModuleList(nn.Linear(256, 256, bias=False, device="cuda") for _ in range(11))


def encode(length, summarize):
    states = [torch.randn(length, 256, device="cuda")]
    summaries = []
    for layer in layers:
        states.append(layer(states[-1]))
        if summarize:
            summaries.append(states[-1][:2048].clone())  # culprit
    return summaries


encode(80 * 1024, summarize=False)
summaries = encode(78 * 1024, summarize=True)
index = torch.zeros(300 * 1024, 256, device="cuda")
