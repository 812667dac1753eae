"""One of four ranks, two to a node. Rank 3 also uses GPU 0; rank 2 runs out, and then rank 1."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

MIB = 1 << 20
folder = Path(sys.argv[1])
rank, local_rank = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.ones(256), os.getpid()  # in a worker


def write_figures(workers):
    statistics = {f"cuda:{index}": torch.cuda.memory_stats(index) for index in (0, 1)}
    figures = {"pid": os.getpid(), "workers": sorted(workers), "statistics": statistics}
    (folder / f"rank{rank}.json").write_text(json.dumps(figures))


def main():
    torch.cuda.set_device(local_rank)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=4)
    model = torch.nn.Linear(256, 256).cuda()
    kept = [torch.empty((rank + 1) * 32 * MIB, dtype=torch.uint8, device="cuda")]
    if rank == 3:
        kept.append(torch.empty(16 * MIB, dtype=torch.uint8, device="cuda:0"))

    workers = set()
    loader = torch.utils.data.DataLoader(
        Samples(), batch_size=2, num_workers=2, multiprocessing_context="fork"
    )
    for batch, pids in loader:
        workers.update(pids.tolist())
        model(batch.cuda()).sum().backward()
        dist.all_reduce(model.weight.grad)
    write_figures(workers)

    # The barriers fix the order, and hold each failure back until both have happened.
    dist.barrier()
    if rank == 1:
        dist.barrier()
    try:
        if rank in (1, 2):
            torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")
    finally:
        if rank != 1:
            dist.barrier()
        dist.barrier()


main()
