"""A CUDA graph's pool sits idle while eager batches of varying size run out."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.set_grad_enabled(False)

model = nn.Sequential(
    nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 1, 3, padding=1)
).cuda()
frames = torch.rand(20, 3, 256, 256, device="cuda")
model(frames[:1])
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    depth = model(frames)  # culprit
for _ in range(10):
    graph.replay()
if FIX:
    del graph, depth
for size in 3, 6, 2, 8, 5, 14, 4:
    model(torch.rand(size, 3, 256, 256, device="cuda"))
