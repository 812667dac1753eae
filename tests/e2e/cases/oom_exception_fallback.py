"""A decoder falls back to tiles inside the handler, and an innocent line there fails."""

import sys

import torch
from torch import nn

FIX = "fix" in sys.argv
torch.set_grad_enabled(False)

widen = nn.Conv2d(4, 128, 3, padding=1, bias=False, device="cuda")
to_pixels = nn.Conv2d(128, 3, 3, padding=1, device="cuda")


def decode(latents):
    features = widen(latents)  # culprit
    return to_pixels(features.sigmoid())


def decode_in_tiles(latents):
    tiles = [to_pixels(widen(tile).sigmoid()) for tile in latents.chunk(4, dim=2)]
    return torch.cat(tiles, dim=2)


for side in 256, 512, 384, 640, 320, 1280, 256:
    latents = torch.randn(1, 4, side, side, device="cuda")
    image = None
    try:
        image = decode(latents)
    except torch.OutOfMemoryError:
        if not FIX:
            image = decode_in_tiles(latents)
    if image is None:
        image = decode_in_tiles(latents)
