"""Runs a workload in bursts, on request.

Each line of stdin is a number of steps. The answer, a line of JSON, has their mean time.
"""

import argparse
import json
import sys
import time

import torch
import workloads
from workloads import allocation_count

# What PyTorch's documentation suggests. Unbounded, the recorder would also pay for its growth.
RECORDER_ENTRIES = 100_000


def time_burst(step, steps):
    step()  # Untimed: the other workers have had the processor's caches since the last burst.
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", choices=["python", "all"], help="turn PyTorch's recorder on")
    parser.add_argument("workload")
    arguments = parser.parse_args()
    stacks = arguments.stacks

    torch.set_num_threads(1)
    if stacks:
        torch.cuda.memory._record_memory_history(stacks=stacks, max_entries=RECORDER_ENTRIES)
    step = getattr(workloads, arguments.workload)()
    step()  # Makes the optimizer's state, which later steps do not allocate.
    before = allocation_count()
    step()
    allocations_per_step = allocation_count() - before

    for line in sys.stdin:
        answer = {
            "step_seconds": time_burst(step, int(line)),
            "allocations": allocation_count(),
            "allocations_per_step": allocations_per_step,
        }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
