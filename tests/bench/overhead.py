"""Times a transformer's training step plain, under gpumemprof, and under PyTorch's recorder.

One long-lived worker per mode runs short bursts in shuffled turns, so that the machine's noise hits
all modes alike. Fails if the profiler missed an allocation, but never because of a time.
"""

import argparse
import contextlib
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import estimates

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("GPUMEMPROF_BUILD", HERE.parents[1] / "build"))
SIMULATOR = BUILD / "lib/gpumemprof/simgpu/libsimgpu.so"
SIMULATED_SIZE = "24G"

PLAIN = "plain"
OURS = "gpumemprof, both stacks"
RECORDER_PYTHON = 'PyTorch recorder, stacks="python"'
RECORDER_ALL = 'PyTorch recorder, stacks="all"'
MODES = [PLAIN, OURS, RECORDER_PYTHON, RECORDER_ALL]

TARGET_RATIO = 0.2
WARM_UP_STEPS = 10
BURST_STEPS = 3

DESCRIBE_TORCH = """
import json, torch
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
print(json.dumps({"version": torch.__version__, "gpu": gpu}))
"""


class Worker:
    """A running worker.py. As a context manager, it ends with the block."""

    def __init__(self, mode, simulated, run_folder):
        command = [sys.executable, HERE / "worker.py"]
        environment = dict(os.environ)
        if mode == OURS:
            simulate = ["--simulate", SIMULATED_SIZE] if simulated else []
            wrapper = [BUILD / "bin/gpumemprof-run", "--quiet", "-o", run_folder, *simulate, "--"]
            command = wrapper + command
        elif simulated:
            environment.update(LD_PRELOAD=str(SIMULATOR), GPUMEMPROF_SIMULATE=SIMULATED_SIZE)
        if mode in (RECORDER_PYTHON, RECORDER_ALL):
            command += ["--stacks", "python" if mode == RECORDER_PYTHON else "all"]

        self.mode = mode
        self.last_answer = None
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def time_steps(self, steps):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(b"%d\n" % steps)
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"bench: the worker for '{self.mode}' ended early. Its output above says why.")
        self.last_answer = json.loads(line)
        return self.last_answer["step_seconds"]


def check_recording(run_folder, expected_allocations):
    """Ends the run unless the time was that of a profiler doing its whole job."""
    command = [BUILD / "bin/gpumemprof", "report", "--json", run_folder]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    recorded = sum(
        device["allocations"]
        for process in report["processes"]
        for device in process["devices"]
        if device["device"] not in ("cpu", "pinned")
    )
    if recorded != expected_allocations or report["lost_events"]:
        sys.exit(
            f"bench: PyTorch counted {expected_allocations} allocations, but the profiler recorded "
            f"{recorded} and lost {report['lost_events']} events, so its time means nothing."
        )


def measure_set(round_count, simulated):
    """Returns the rounds of a fresh set of workers, and the profiled worker's last answer."""
    with tempfile.TemporaryDirectory(prefix="gpumemprof-bench-") as scratch:
        run_folder = Path(scratch, "run")
        with contextlib.ExitStack() as stack:
            workers = {m: stack.enter_context(Worker(m, simulated, run_folder)) for m in MODES}
            for worker in workers.values():
                worker.time_steps(WARM_UP_STEPS)
            rounds = [
                {m: workers[m].time_steps(BURST_STEPS) for m in random.sample(MODES, len(MODES))}
                for _ in range(round_count)
            ]
        answer = workers[OURS].last_answer
        check_recording(run_folder, answer["allocations"])
    return rounds, answer


def processor_name():
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def print_conditions(torch, sets, answers):
    print(f"Processor  {processor_name()}, {len(os.sched_getaffinity(0))} cores")
    print(f"GPU        {torch['gpu'] or 'simulated (kernels take no time: the worst case)'}")
    print(f"Software   PyTorch {torch['version']}, Python {platform.python_version()}")
    print(f"Step       6-layer transformer, {answers[0]['allocations_per_step']} allocations")
    print(f"Samples    {len(sets)} sets of workers x {len(sets[0])} rounds x {BURST_STEPS} steps")
    print(f"Recorded   all {sum(answer['allocations'] for answer in answers):,} allocations")


def print_table(sets):
    plain = estimates.step_seconds(sets, PLAIN)
    print(f"{'Mode':<34}{'Step ms':>9}{'Added ms':>10}{'Added':>9}   95% interval, ms")
    print(f"{PLAIN:<34}{plain * 1e3:>9.2f}")
    for mode in MODES[1:]:
        added = estimates.added_seconds(sets, mode, PLAIN)
        print(
            f"{mode:<34}{(plain + added.value) * 1e3:>9.2f}{added.value * 1e3:>+10.2f}"
            f"{added.value / plain:>+9.1%}   {added.low * 1e3:+.2f} to {added.high * 1e3:+.2f}"
        )


def print_verdict(sets):
    ratio = estimates.added_ratio(sets, OURS, RECORDER_ALL, PLAIN)
    verdict = "met" if ratio.value <= TARGET_RATIO else "missed"
    if ratio.low <= TARGET_RATIO < ratio.high:
        verdict += ", but within the noise (try more --sets)"
    print(
        f'Our added time is {ratio.value:.2f} of the recorder\'s at stacks="all" '
        f"(95% interval {ratio.low:.2f} to {ratio.high:.2f})."
    )
    print(f"Target, at most {TARGET_RATIO}: {verdict}.")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=6, help="fresh sets of workers (%(default)s)")
    parser.add_argument("--rounds", type=int, default=20, help="turns in each set (%(default)s)")
    parser.add_argument("--simulate", action="store_true", help="even if there is a real GPU")
    arguments = parser.parse_args()
    if arguments.sets < 3 or arguments.rounds < 1:
        parser.error("an interval needs --sets of at least 3 and --rounds of at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    for product in (BUILD / "bin/gpumemprof-run", SIMULATOR):
        if not product.exists():
            sys.exit(f"bench: {product} is not built. Run make bench.")

    # In a child, so that this process holds no context on the GPU that it is timing.
    probe = subprocess.run([sys.executable, "-c", DESCRIBE_TORCH], stdout=subprocess.PIPE)
    if probe.returncode != 0:
        sys.exit(f"bench: {sys.executable} cannot import PyTorch. Run make bench.")
    torch = json.loads(probe.stdout)
    if arguments.simulate:
        torch["gpu"] = None

    results = []
    for number in range(1, arguments.sets + 1):
        print(f"bench: set {number} of {arguments.sets}", file=sys.stderr)
        results.append(measure_set(arguments.rounds, simulated=torch["gpu"] is None))
    sets, answers = zip(*results)

    print()
    print_conditions(torch, sets, answers)
    print()
    print_table(sets)
    print()
    print_verdict(sets)


if __name__ == "__main__":
    main()
