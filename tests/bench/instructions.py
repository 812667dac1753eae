"""Counts the instructions of each workload's step with Callgrind, which no other load disturbs.

Only the job's own are counted, on the simulated GPU. With an argument, this is that job.
"""

import ctypes
import json
import re
import subprocess
import sys
from pathlib import Path

from common import BUILD, CLI, SIMULATED_SIZE, check_recording, environment, row, scratch
from overhead import WORKLOADS

WARM_UP_STEPS = 3
STEPS = 3


def job(mode):
    import torch
    import workloads
    from worker import RECORDER_ENTRIES

    counter = ctypes.CDLL(str(BUILD / "tests/libcounter.so"))
    torch.set_num_threads(1)
    if mode == "recorder":
        torch.cuda.memory._record_memory_history(stacks="all", max_entries=RECORDER_ENTRIES)
    for name in WORKLOADS:
        step = getattr(workloads, name)()
        for number in range(WARM_UP_STEPS + STEPS):
            if number == WARM_UP_STEPS:
                counter.counter_start()
            step()  # From one line: another would make every stack a new one.
        counter.counter_stop()
    print(json.dumps(workloads.allocation_count()))


def start(mode, folder):
    options = ["-q", "--tool=callgrind", "--instr-atstart=no", f"--log-file={folder / mode}.log"]
    command = ["valgrind", *options, f"--callgrind-out-file={folder / mode}"]
    if mode == "ours":
        command = [CLI, "run", "-q", "-o", folder / "run", "--simulate", SIMULATED_SIZE, *command]
    variables = {**environment(simulated=mode != "ours"), "PYTHONHASHSEED": "0"}
    return subprocess.Popen(
        [*command, sys.executable, __file__, mode], env=variables, stdout=subprocess.PIPE
    )


def per_step(path):
    return int(re.search(rb"^totals: (\d+)", path.read_bytes(), re.MULTILINE)[1]) / STEPS


def main():
    with scratch() as name:
        folder = Path(name)
        jobs = {mode: start(mode, folder) for mode in ("plain", "ours", "recorder")}
        answers = {mode: process.communicate()[0] for mode, process in jobs.items()}
        if any(process.returncode for process in jobs.values()):
            logs = "".join(path.read_text() for path in folder.glob("*.log"))
            sys.exit(f"{logs}bench: a job failed under Valgrind. The output above says why.")
        check_recording(folder / "run", json.loads(answers["ours"]))

        row("Instructions a step, in millions", "gpumemprof", 'Recorder, stacks="all"', "Ratio")
        for number, workload in enumerate(WORKLOADS, 1):
            plain, *others = (per_step(folder / f"{mode}.{number}") for mode in jobs)
            added = [count - plain for count in others]
            cells = (f"{count / 1e6:+.2f} ({count / plain:+.1%})" for count in added)
            row(f"{workload}, plain {plain / 1e6:.2f}", *cells, f"{added[0] / added[1]:.3f}")


if __name__ == "__main__":
    job(sys.argv[1]) if sys.argv[1:] else main()
