"""Trains under torch.profiler, keeps something from every step, and dies of it."""

import json
import os

import torch
from torch import nn

MIB = 1 << 20


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512))

    def forward(self, batch):
        return self.layers(batch)


def train_step(model, kept):
    model(torch.ones(64, 512, device="cuda")).sum().backward()
    kept.append(torch.empty(24 * MIB, dtype=torch.uint8, device="cuda"))  # the leak


def figures():
    return {
        "pid": os.getpid(),
        "peak": torch.cuda.max_memory_allocated(),
        "peak_reserved": torch.cuda.max_memory_reserved(),
        "segments": {
            segment["address"]: [
                segment["stream"],
                *([block["size"], block["state"]] for block in segment["blocks"]),
            ]
            for segment in torch.cuda.memory_snapshot()
        },
    }


def main():
    model, kept = Model().cuda(), []
    train_step(model, kept)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(3):
            train_step(model, kept)
    profile.export_chrome_trace("torch.json")
    torch.cuda.empty_cache()
    with torch.cuda.stream(torch.cuda.Stream()):
        kept.append(torch.empty(128, device="cuda"))
    try:
        while True:
            train_step(model, kept)
    except torch.OutOfMemoryError:
        print(json.dumps(figures()))
        raise


main()
