"""Each rank restores the checkpoint onto GPU 0, where it was saved, so rank 0 runs out."""

import os
import subprocess
import sys

FIX = "fix" in sys.argv


def main(rank):
    import torch

    torch.cuda.set_device(rank)
    location = rank if FIX else 0
    shards = range(10 if rank else 1)
    checkpoint = [torch.empty(4096, 4096, device=location) for _ in shards]  # culprit
    if rank:
        print("loaded", flush=True)
        sys.stdin.read()
        return
    other.stdout.readline()
    layer = torch.nn.TransformerEncoderLayer(256, 4, 2048, batch_first=True, device="cuda")
    for _ in range(3):
        layer(torch.randn(64, 256, 256, device="cuda")).mean().backward()
    del checkpoint


if os.environ["RANK"] == "0":
    variables = {**os.environ, "RANK": "1", "LOCAL_RANK": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *sys.argv], env=variables, **pipes) as other:
        main(0)
else:
    main(1)
