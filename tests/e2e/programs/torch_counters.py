"""Runs the workloads that its arguments name, from here or from simgpu_jobs/torch_checks.py, and
prints PyTorch's counters and the simulated driver's books."""

import json
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

MIB = 1 << 20

workloads, sys.argv[1:] = sys.argv[1:], []
checks = runpy.run_path(Path(__file__).parents[1] / "simgpu_jobs/torch_checks.py")
kept = []


def a_thread_per_device():
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(checks["train"], [0, 1]))


def contention():
    def churn(index):
        device, stream = index % 2, torch.cuda.Stream(index % 2)
        held = {}
        for step in range(200):
            with torch.cuda.stream(stream):
                tensor = torch.empty((step * 7919 + index) % 3000 * 500 + 1, device=device)
            tensor.record_stream(torch.cuda.default_stream(device))
            held[step % 7] = tensor
            if step % 50 == index:
                torch.cuda.empty_cache()
        return held[0]

    with ThreadPoolExecutor(8) as threads:
        kept.extend(threads.map(churn, range(8)))


def resizing():
    for device in 0, 1:
        tensor = torch.empty(0, dtype=torch.uint8, device=device)
        for size in 1000, 3 * MIB, 40 * MIB:
            tensor.resize_(size)
        tensor.untyped_storage().resize_(0)
        tensor.untyped_storage().resize_(5 * MIB)
        kept.append(tensor)


def three_tensors():
    for size in 1, 2, 4:
        kept.append(torch.empty(size * MIB, dtype=torch.uint8, device=0))  # three tensors


def emptying():
    for device in 0, 1:
        torch.empty(300 * MIB, dtype=torch.uint8, device=device)
    torch.cuda.empty_cache()


def refusal():
    try:
        torch.empty(100 << 30, dtype=torch.uint8, device=0)  # too large
    except RuntimeError as error:
        facts["refusal"] = f"{type(error).__name__}: {error}"


facts = {}
for workload in workloads:
    {**checks, **globals()}[workload]()
devices = range(torch.cuda.device_count())
facts["stats"] = [torch.cuda.memory_stats(device) for device in devices]
facts["books"] = [checks["books"](device) for device in devices]
print(json.dumps(facts), flush=True)
os._exit(0)  # before anything is freed, so that the live figures can be compared
