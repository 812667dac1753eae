"""A data set is loaded whole into host memory, beyond the job's limit."""

import resource
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv


def limit_host_memory(room):
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + room, used + room))


model = nn.Linear(4096, 10, device="cuda")
model(torch.zeros(8, 4096, device="cuda"))
limit_host_memory(2 << 30)
dataset = torch.empty((64 if FIX else 256) * 1024, 4096)  # culprit
for batch in dataset.split(1024)[:3]:
    model(batch.cuda()).mean().backward()
