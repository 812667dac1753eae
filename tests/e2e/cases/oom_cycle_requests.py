"""Requests refer to themselves. Tracing keeps Python's collector busy, until it is turned off."""

import gc
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv


class Request:
    def __init__(self, states, traced):
        self.states = states
        self.on_done = self.finish
        self.trace = [[span] for span in range(150 if traced else 0)]

    def finish(self):
        return self.states.mean().item()


embedding = nn.Embedding(1000, 1024, device="cuda").requires_grad_(False)
gc.freeze()
for index in range(140):
    tokens = torch.randint(1000, (6144,), device="cuda")
    states = embedding(tokens)  # culprit
    Request(states, traced=index < 60).on_done()
    if FIX:
        gc.collect()
