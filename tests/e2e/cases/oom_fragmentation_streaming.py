"""A streaming model makes its state after warming up. Chunks vary, and an innocent line fails."""

import os
import random
import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
if FIX:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
torch.set_grad_enabled(False)
random.seed(3)


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(64, 64, 3, padding=1, bias=False, device="cuda")
        self.context = None

    def forward(self, signal, remember):
        signal = self.conv(signal)
        if remember:
            if self.context is None:
                self.context = signal.new_zeros(1, 64, 12 * 1024)  # culprit
            self.context.copy_(signal[..., -12 * 1024 :])
        return signal


def separate(samples, remember=True):
    skips = [torch.randn(1, 64, samples, device="cuda")]
    for stage in stages:
        skips.append(stage(skips[-1], remember))
    return skips[-1].mean().item()


stages = [Stage() for _ in range(8)]
separate(400 * 1024, remember=False)
separate(384 * 1024)
for _ in range(30):
    separate(random.randint(200, 380) * 1024)
spectrogram = torch.zeros(1024, 100 * 1024, device="cuda")
