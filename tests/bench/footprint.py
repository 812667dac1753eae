"""Disk, memory in the job, and the time to a whole dump, beside PyTorch's recorder.

The recorder keeps every event, with both stacks, as we do. It is measured at 100,000 allocations:
at a million its dump alone takes minutes and gigabytes.
"""

import contextlib
import json
import sys
import time
from pathlib import Path
from statistics import median

from common import (
    MIB,
    check_recording,
    environment,
    has_gpu,
    output_of,
    row,
    scratch,
    size_of,
    spread,
)

SHORT, LONG = 100_000, 1_000_000
REPEATS = 3


def resident_bytes():
    """What cannot be paged back in from a file: private memory, and the ring."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(
        int(line.split()[1]) << 10 for line in lines if line.startswith(("RssAnon", "RssShmem"))
    )


def job(count, snapshot=None):
    import torch
    import workloads

    torch.set_num_threads(1)
    if snapshot:
        torch.cuda.memory._record_memory_history(stacks="all")
    step = workloads.transformer()
    while workloads.allocation_count() < int(count):
        for _ in range(10):
            step()
    facts = {"allocations": workloads.allocation_count(), "resident": resident_bytes()}

    # Our dump is whole before the exception is raised: the failing call waits for it.
    began = time.perf_counter()
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
    if snapshot:
        torch.cuda.memory._dump_snapshot(snapshot)
    print(json.dumps({**facts, "dump_seconds": time.perf_counter() - began}))


def measure(mode, count, simulated):
    with scratch() as folder:
        run, snapshot = Path(folder, "run"), Path(folder, "snapshot.pickle")
        variables = environment(simulated=simulated, run_folder=mode == "ours" and run)
        peer = [snapshot] if mode == "peer" else []
        facts = output_of(sys.executable, __file__, count, *peer, env=variables)
        if mode == "ours":
            (process,) = check_recording(run, facts["allocations"])["processes"]
            assert process["ooms"][0]["dump"]
            facts["disk"] = size_of(run / "recordings") / facts["allocations"]
        elif mode == "peer":
            facts["disk"] = snapshot.stat().st_size / facts["allocations"]
    return facts


def main():
    simulated = not has_gpu()
    plain = median(measure("plain", SHORT, simulated)["resident"] for _ in range(REPEATS))
    ours, peer = (
        [measure(mode, SHORT, simulated) for _ in range(REPEATS)] for mode in ("ours", "peer")
    )
    long = [measure("ours", LONG, simulated)]

    def cells(figure, unit, digits=1):
        return (spread(map(figure, runs), unit, digits) for runs in (ours, long, peer))

    row("", "Ours, 100,000 allocations", "Ours, a million", "Recorder, 100,000")
    row("Disk per allocation and its free", *cells(lambda run: run["disk"], " B"))
    row("Memory added to the job", *cells(lambda run: (run["resident"] - plain) / MIB, " MiB"))
    row("From the failure to a whole dump", *cells(lambda run: run["dump_seconds"], " s", 3))
    ratio = median(run["dump_seconds"] for run in ours) / median(
        run["dump_seconds"] for run in peer
    )
    print(f"Our dump takes {ratio:.3f} of the recorder's time.")


if __name__ == "__main__":
    job(*sys.argv[1:]) if sys.argv[1:] else main()
