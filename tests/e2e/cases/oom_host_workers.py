"""Each DataLoader worker keeps every sample that it has decoded, until the kernel kills one."""

import sys
import time

import torch
from torch import nn

FIX = "fix" in sys.argv
AS_BYTES = "bytes" in sys.argv


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return 240

    def __getitem__(self, index):
        time.sleep(0.02)
        image = torch.ones(1024, 1024)  # culprit
        self.decoded[0 if FIX else index] = image.numpy().tobytes() if AS_BYTES else image
        return image[0].clone()


model = nn.Linear(1024, 10, device="cuda")
for batch in torch.utils.data.DataLoader(Images(), batch_size=4, num_workers=2):
    model(batch.cuda()).mean().backward()
