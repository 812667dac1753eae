"""Jobs with nothing wrong, for a 1 GiB card. Each runs in a child, so PyTorch is imported once."""

import collections
import json
import multiprocessing
import os
import random
import sys

import torch
from torch import nn

MIB = 1 << 20


def classifier(width=512):
    return nn.Sequential(nn.Linear(width, 1024), nn.ReLU(), nn.Linear(1024, 256)).cuda()


def flush_and_retry():
    for mib in range(520, 1000, 20):
        torch.empty(mib * MIB, dtype=torch.uint8, device=0)


def state_that_appears_once():
    model = classifier()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(40):
        model(torch.randn(256, 512, device=0)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)


def state_that_appears_late():
    model = classifier(8192)
    model[0].requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(40):
        model[0].requires_grad_(step >= 30)
        optimizer.zero_grad()
        model(torch.randn(64, 8192, device=0)).square().mean().backward()
        optimizer.step()


@torch.no_grad()
def bounded_cache():
    model = classifier()
    cache = collections.deque(maxlen=24)
    for _ in range(100):
        batch = torch.randn(2048, 512, device=0)
        cache.append(model(batch))


@torch.no_grad()
def cache_that_stops_admitting():
    model = classifier()
    cache = {}
    for step in range(100):
        features = model(torch.randn(2048, 512, device=0))
        cache.setdefault(step % 16, features)


def gradient_accumulation():
    model = classifier()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step in range(60):
        loss = model(torch.randn(512, 512, device=0)).square().mean() / 8
        loss.backward()
        if step % 8 == 7:
            optimizer.step()
            optimizer.zero_grad()


@torch.no_grad()
def validate(model):
    outputs = []
    for _ in range(20):
        outputs.append(model(torch.randn(2048, 512, device=0)))
    return torch.cat(outputs).mean().item()


def periodic_validation():
    model = classifier()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(48):
        optimizer.zero_grad()
        model(torch.randn(256, 512, device=0)).square().mean().backward()
        optimizer.step()
        if step % 12 == 11:
            validate(model)


def train_on(sizes):
    model = classifier()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for size in sizes:
        batch = torch.randn(size, 512, device=0)
        output = model(batch)
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def varying_batches():
    train_on(random.Random(1).choices(range(64, 8192), k=60))


def batches_sorted_by_size():
    train_on(range(128, 5248, 128))


def one_step_of_a_deep_model():
    layers = [nn.Linear(256, 256).cuda() for _ in range(60)]
    hidden = torch.randn(4096, 256, device=0)
    for layer in layers:
        hidden = hidden + layer(hidden).relu()
    hidden.mean().backward()


def batch_size_search():
    model = classifier()
    sizes = [*range(MIB + 500 * 1024, MIB, -1024), 1024]
    for size in sizes:
        try:
            batch = torch.empty(size, 512, device=0)  # the attempt
        except torch.OutOfMemoryError:
            continue
    for _ in range(10):
        model(batch).mean().backward()


def workspace_search():
    """As cuDNN does: for each new shape, tries the algorithms from the hungriest down."""
    model = nn.Conv2d(8, 8, 3).cuda()
    for side in range(32, 57):
        images = torch.randn(16, 8, side, side, device=0)
        for mib in 8192, 4096, 2048, 1024, 64:
            try:
                torch.empty(mib * MIB, dtype=torch.uint8, device=0)  # the workspace
            except torch.OutOfMemoryError:
                continue
        model(images).mean().backward()


class Wide(nn.Module):
    def forward(self, batch):
        return batch.repeat(12, 1)


class Narrow(nn.Module):
    def forward(self, batch):
        return batch * 2


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.first, self.second = Wide(), Narrow(), Narrow()

    def forward(self, batch):
        return self.wide(batch), self.first(batch), self.second(batch)


def modules():
    Branches()(torch.empty(1024, 1024, device=0))


def pools():
    choose = random.Random(2)
    kept = []
    for stream in torch.cuda.current_stream(), torch.cuda.Stream():
        with torch.cuda.stream(stream):
            for most in [MIB, 14 * MIB] * 30:
                size = choose.randrange(1, most)
                kept.append(torch.empty(size, dtype=torch.uint8, device=0))  # the blocks
    return choose.sample(kept, 50)


def run(name):
    held.append(globals()[name]())
    segments = [
        {key: segment[key] for key in ("stream", "segment_type", "total_size")}
        | {"blocks": [(block["state"], block["size"]) for block in segment["blocks"]]}
        for segment in torch.cuda.memory_snapshot()
    ]
    facts = {"pid": os.getpid(), "stats": torch.cuda.memory_stats(), "segments": segments}
    print(json.dumps({"name": name, **facts}), flush=True)


held = []
torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports much more of PyTorch
for pattern in sys.argv[1:]:
    child = multiprocessing.get_context("fork").Process(target=run, args=[pattern])
    child.start()
    child.join()
    assert child.exitcode == 0, pattern
