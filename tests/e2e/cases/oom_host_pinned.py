"""A pinned staging buffer is beyond the job's limit, after GPU batches of varying size."""

import resource
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv


def limit_host_memory(room):
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + room, used + room))


model = nn.Conv3d(3, 8, 3, device="cuda")
for size in 2, 5, 3, 4:
    model(torch.rand(size, 3, 16, 64, 64, device="cuda")).mean().backward()
limit_host_memory(1 << 30)
clips = 64 if FIX else 512
staging = torch.empty(clips, 4, 16, 128, 128, pin_memory=True)  # culprit
