"""Times an empty profile_context, beside Stormlog's on the same PyTorch in the same run.

The time includes fetching the figures from the collector, but not decoding them, which is done only
for those that are read. Fails if a region has no figures, never because of a time.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path

from common import BUILD, environment, has_gpu, output_of, scratch

CACHE = Path(os.environ.get("GPUMEMPROF_CACHE", Path.home() / ".cache/gpumemprof"))
TARGET_MICROSECONDS = 20
ROUNDS = 9
REGIONS_IN_A_ROUND = {"gpumemprof": 8192, "stormlog": 2}


def timed(work, count):
    """Microseconds for each, on the wall's clock and on this thread's."""
    began = time.perf_counter(), time.thread_time()
    work(count)
    ended = time.perf_counter(), time.thread_time()
    return [(after - before) / count * 1e6 for before, after in zip(began, ended)]


def median_of_rounds(work, count):
    rounds = [timed(work, count) for _ in range(ROUNDS + 1)][1:]
    return [statistics.median(column) for column in zip(*rounds)]


def time_regions(profiler, count):
    def regions(count):
        profiler.results.clear()
        for _ in range(count):
            with profiler.profile_context("empty"):
                pass

    times = median_of_rounds(regions, count)
    if len([result.memory_diff() for result in profiler.results]) != count:
        sys.exit("bench: a region has no result")
    return times


def work(package):
    # At the end, so that PyTorch and NumPy are the same for both.
    sys.path += map(str, CACHE.glob("envs/readers/lib/*/site-packages"))
    import torch

    module, count = importlib.import_module(package), REGIONS_IN_A_ROUND[package]
    _resident = torch.ones(1024, device="cuda")

    def waits(count):
        for _ in range(2 * count):
            torch._C._cuda_synchronize()

    times = {
        "wait": median_of_rounds(waits, 2000),
        "GPU": time_regions(module.GPUMemoryProfiler(), count),
        "CPU": time_regions(module.CPUMemoryProfiler(), max(count, 500)),
    }
    print(json.dumps(times))


def measure(package, simulated):
    with scratch() as folder:
        variables = environment(simulated=simulated)
        variables.update(PYTHONPATH=str(BUILD / "lib/gpumemprof/python"), GPUMEMPROF_OUT=folder)
        return output_of(sys.executable, __file__, "--worker", package, env=variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="even if there is a real GPU")
    parser.add_argument("--worker", choices=REGIONS_IN_A_ROUND, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(arguments.worker)

    simulated = arguments.simulate or not has_gpu()
    results = {package: measure(package, simulated) for package in REGIONS_IN_A_ROUND}
    print(f"\nAn empty profile_context on {'the simulated' if simulated else 'a real'} GPU.")
    print(f"Microseconds, the median of {ROUNDS} rounds:\n")
    print(f"{'':32}{'Elapsed':>12}{'Thread CPU':>12}")
    for package, times in results.items():
        for kind in ("GPU", "CPU"):
            elapsed, busy = times[kind]
            print(f"{f'{package}.{kind}MemoryProfiler':32}{elapsed:12,.1f}{busy:12,.1f}")
    ours = results["gpumemprof"]
    print(f"{'Two waits for an idle GPU':32}{ours['wait'][0]:12,.1f}{ours['wait'][1]:12,.1f}")
    beyond = ours["GPU"][0] - ours["wait"][0]
    verdict = "met" if beyond < TARGET_MICROSECONDS else "missed"
    print(f"\nBeyond the waits: {beyond:.1f}. Target, under {TARGET_MICROSECONDS}: {verdict}.")
    return None


if __name__ == "__main__":
    main()
