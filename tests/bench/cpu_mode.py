"""A small transformer trained on the CPU: plain, under gpumemprof, and under memray --native.

memray also sees every malloc, where we see tensors and sample the rest.
"""

import json
import random
import sys
import time
from pathlib import Path
from statistics import median

from common import check_recording, environment, output_of, row, scratch, size_of, spread

STEPS = 40
REPEATS = 3


def job():
    import torch
    import workloads

    torch.set_num_threads(1)
    workloads.BATCH, workloads.SEQUENCE = 1, 8  # so little arithmetic that the profiler shows
    step = workloads.transformer("cpu", width=32)
    times = []
    for _ in range(STEPS):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    print(json.dumps(median(times)))


def measure(mode):
    with scratch() as folder:
        out = Path(folder, "out")
        memray = (
            ["-m", "memray", "run", "--native", "--quiet", "-o", out] if mode == "memray" else []
        )
        variables = environment(simulated=False, run_folder=mode == "ours" and out)
        seconds = output_of(sys.executable, *memray, __file__, "job", env=variables)
        if mode == "ours":
            check_recording(out, 100 * STEPS, on_host=True)
        return seconds * 1e3, size_of(folder) / 1e6


def main():
    modes = ["plain", "ours", "memray"]
    rounds = [{mode: measure(mode) for mode in random.sample(modes, 3)} for _ in range(REPEATS)]
    row("", "Plain", "gpumemprof", "memray --native")
    row("Step", *(spread((each[mode][0] for each in rounds), " ms", 2) for mode in modes))
    row("Disk", "", *(spread((each[mode][1] for each in rounds), " MB", 2) for mode in modes[1:]))


if __name__ == "__main__":
    job() if sys.argv[1:] else main()
