"""PyTorch jobs, each of which prints PyTorch's own counters."""

import ctypes
import re
from pathlib import Path

import torch
from job import MIB, check, finish, run, say
from torch import nn


def counters():
    stats = torch.cuda.memory_stats()
    names = {
        "allocations": "allocation.all.allocated",
        "frees": "allocation.all.freed",
        "live_bytes": "allocated_bytes.all.current",
        "reserved_bytes": "reserved_bytes.all.current",
        "peak_allocated_bytes": "allocated_bytes.all.peak",
        "peak_reserved_bytes": "reserved_bytes.all.peak",
        "retries": "num_alloc_retries",
    }
    return {ours: stats.get(theirs) for ours, theirs in names.items()}


def train():
    """Multiplies no matrices, so that PyTorch is the only owner and every total must be equal."""
    weight = torch.ones(2048, 2048, device="cuda", requires_grad=True)  # <weight>
    on_host = torch.empty(3 * MIB, dtype=torch.uint8)  # <on host>
    torch.empty(5 * MIB, dtype=torch.uint8)
    for step in range(3):
        weight.grad = None
        batch = torch.randn(step + 1, 2048, 2048, device="cuda")
        loss = (batch * weight).tanh().sum()
        loss.backward()  # <backward>
        with torch.no_grad():
            weight -= weight.grad
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.zeros(300 * MIB, dtype=torch.uint8, device="cuda")  # <brief>
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    last = torch.zeros(40 * MIB, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    tensors = weight, weight.grad, batch, loss, last
    finish(counters=counters(), tensors=[each.nbytes for each in tensors], on_host=on_host.nbytes)


def out_of_memory():
    total = torch.cuda.mem_get_info()[1]
    # A multiple of every allocator's rounding: 2, 20 and 32 MiB.
    size, kept = total // 8 // (160 * MIB) * (160 * MIB), []
    try:
        while True:
            kept.append(torch.empty(size, dtype=torch.uint8, device="cuda"))  # <fill>
    finally:
        say(counters=counters(), size=size, count=len(kept), total=total)


def graph():
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)).cuda()
    batch = torch.randn(4096, 1024, device="cuda")
    captured = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(batch)
        with torch.cuda.graph(captured):
            output = model(batch)  # <captured>
        batch.normal_()
        captured.replay()
        error = (output - model(batch)).abs().max().item()
    finish(counters=counters(), error=error, output=output.data_ptr())


def matrix_product():
    matrix = torch.ones(512, 512, device="cuda")
    product = matrix @ matrix  # <product>
    finish(counters=counters(), value=product[0, 0].item())


def handles(name):
    """Prints what the card gets back when handles are destroyed; a library's code stays loaded."""
    torch.zeros(1, device="cuda")
    torch.backends.cudnn.version()
    path = re.search(rf"/.*/lib{name}\.so.*", Path("/proc/self/maps").read_text())[0]
    library, suffix = ctypes.CDLL(path), "_v2" if name == "cublas" else ""
    made = [ctypes.c_void_p() for _ in range(9)]
    for handle in made:
        check(library[f"{name}Create{suffix}"](ctypes.byref(handle)))
    before = torch.cuda.mem_get_info()[0]
    for handle in made[1:]:
        check(library[f"{name}Destroy{suffix}"](handle))
    finish(returned=torch.cuda.mem_get_info()[0] - before)


def all_reduce(backend):
    values = torch.ones(1024, device="cuda")
    before = torch.cuda.mem_get_info()[0]
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    torch.distributed.all_reduce(values)  # <all reduce>
    torch.cuda.synchronize()
    during = torch.cuda.mem_get_info()[0]
    torch.distributed.destroy_process_group()
    returned = torch.cuda.mem_get_info()[0] - during
    say(counters=counters(), taken=before - during, returned=returned, value=values[0].item())


run(globals())
