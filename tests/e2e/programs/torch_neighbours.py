"""PyTorch's own profilers, host memory of each kind, and the failures that are not the card's."""

import json
import os

import torch

MIB = 1 << 20
facts = {}

torch.cuda.init()
torch.cuda.memory._record_memory_history()
activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
    on_gpu = torch.empty(1024, device=0)  # profiled on the GPU
    on_cpu = torch.empty(3000)  # profiled on the CPU
    for _ in range(100):
        torch.empty(5000)
    shared = torch.UntypedStorage._new_shared(7000)  # shared while profiled
trace = torch.cuda.memory._snapshot()["device_traces"][0]
torch.cuda.memory._record_memory_history(None)
facts["history"] = [
    [event["size"], frame["line"]]
    for event in trace
    for frame in event["frames"]
    if event["action"] == "alloc" and frame["filename"] == __file__
]
# The raw events, because older releases match them to ops by a coarse clock.
events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
facts["profile"] = [
    [event.device_type().name, event.nbytes()] for event in events if event.name() == "[memory]"
]

for _ in range(100):
    nothing = torch.empty(0)  # size 0

moved = torch.empty(11000, dtype=torch.uint8)  # before sharing
moved.share_memory_()  # moved to shared memory
with open("weights", "wb") as file:
    file.truncate(13000)
mapped = torch.from_file("weights", size=13000, dtype=torch.uint8)  # mapped from a file
torch.from_file("weights", size=12000, dtype=torch.uint8)  # unmapped at once

pinned = torch.empty(2 * MIB, dtype=torch.uint8, pin_memory=True)  # page-locked

try:
    torch.empty(1 << 60, dtype=torch.uint8)  # beyond any host
except RuntimeError as error:
    facts["cpu_error"] = str(error)

torch.cuda.set_per_process_memory_fraction(0.25)
try:
    torch.empty(300 * MIB, dtype=torch.uint8, device=0)  # beyond the fraction
except torch.OutOfMemoryError as error:
    facts["fraction_error"] = str(error)

facts["stats"] = torch.cuda.memory_stats()
print(json.dumps(facts), flush=True)
os._exit(0)  # before anything is freed
