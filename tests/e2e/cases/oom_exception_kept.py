"""A loop keeps each attempt's exception, so the second fails sooner than the first did."""

import sys

import torch

FIX = "fix" in sys.argv


def render(count):
    rays = torch.randn(count, 1024, device="cuda")
    shades = torch.cat([rays, rays[:1024]])  # culprit
    return (shades * 2).sum()


errors = []
for count in 100 * 1024, 70 * 1024:
    torch.cuda.empty_cache()
    try:
        render(count)
        break
    except torch.OutOfMemoryError as error:
        errors.append(str(error) if FIX else error)
else:
    raise errors[-1]
