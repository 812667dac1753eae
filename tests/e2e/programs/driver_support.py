"""What the tests of drivers, cards and processes share."""

import contextlib
import json
import subprocess
import textwrap

from harness import TIMEOUT, Run, device_of

C_PRELUDE = """\
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#define MIB ((size_t)1 << 20)
#define FAIL(call) (fprintf(stderr, "line %d: %s\\n", __LINE__, call), exit(1))
#define EXPECT(error, call) ((int)(call) == (error) ? (void)0 : FAIL(#call))
#define OK(call) ((call) == 0 ? (void)0 : FAIL(#call))
"""

# A GPU job that starts in milliseconds, which one that imports PyTorch does not.
PYTHON_PRELUDE = """\
import ctypes, json, os, subprocess, sys
runtime = ctypes.CDLL(None)
def request(mib):
    return ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(mib << 20)
def take(mib):
    assert runtime.cudaMalloc(*request(mib)) == 0
"""


def write_c(profiler, name, source):
    return profiler.write(name, C_PRELUDE + textwrap.dedent(source))


def write_python(profiler, name, source):
    return profiler.write(name, PYTHON_PRELUDE + textwrap.dedent(source))


def compile_library(profiler, source, name, *flags, simulated=False):
    return profiler.compile(source, "-shared", "-fPIC", *flags, name=name, simulated=simulated)


def lines_of(sites):
    return {site["line"]: site["bytes"] for site in sites}


def rows_of(card):
    """The card's bytes by library, or else by the row's kind. They must fill the card."""
    assert sum(row["bytes"] or 0 for row in card["rows"]) == card["capacity_bytes"]
    return {
        row["owner"] if row["kind"] == "library" else row["kind"]: row["bytes"]
        for row in card["rows"]
    }


class Job:
    """A job that prints a line of JSON, and then waits for a line, whenever it pauses."""

    def __init__(self, profiler, folder, child):
        self.profiler, self.folder, self.child = profiler, folder, child

    def pauses(self):
        for line in self.child.stdout:
            yield json.loads(line)
            self.resume()

    def pause(self):
        return json.loads(self.child.stdout.readline())

    def resume(self):
        self.child.stdin.write("\n")
        self.child.stdin.flush()

    def processes(self):
        return {each["pid"]: each for each in self.profiler.report(self.folder)["processes"]}

    def finish(self, status=0):
        stdout, stderr = self.child.communicate(timeout=TIMEOUT)
        assert self.child.returncode == status, stderr
        return Run(self.profiler, self.folder, status, stdout, stderr)


@contextlib.contextmanager
def started(profiler, *command, folder=None, prefix=(), **how):
    folder = folder or profiler.new_folder()
    launch = profiler.launch(command, folder, **how)
    launch["args"] = [*prefix, *launch["args"]]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(**launch, **pipes, text=True) as child:
        try:
            yield Job(profiler, folder, child)
        finally:
            child.terminate()


def ledger_books(process, vendor, keys):
    devices = {device["device"]: device for device in process["devices"]}
    names = [f"{vendor}:0", f"{vendor}:1", "pinned"]
    return [{key: devices[name][key] if name in devices else 0 for key in keys} for name in names]


def check_random_calls(profiler, program, seed, *arguments, vendor="cuda"):
    """Compares the ledger with the driver's books at each pause of a driver_random.h program."""
    keys = ["live_bytes", "peak_allocated_bytes", "reserved_bytes", "allocations"]
    how = {"simulate": "64G", "options": ["--simulate-devices", "2"]}
    history = []
    with started(profiler, program, seed, *arguments, **how) as job:
        for pause in job.pauses():
            (process,) = job.processes().values()
            ledger = ledger_books(process, vendor, keys)
            assert ledger == pause["books"], f"the ledger has {ledger}; the driver, {pause}"
            history.append(pause["books"])
        run = job.finish()

    assert len(history) == 31
    for books in zip(*history):
        assert books[-1]["allocations"] > 50
        assert len({each["live_bytes"] for each in books}) > 15
    for process in (run.process(), run.process("--replay")):
        assert ledger_books(process, vendor, keys) == history[-1]
        for name in (f"{vendor}:0", f"{vendor}:1", "pinned"):
            device = device_of(process, name)
            assert (device["live_bytes"], device["frees"]) == (0, device["allocations"])
            peak_bytes = sum(site["bytes"] for site in device["peak_sites"])
            assert peak_bytes == device["peak_allocated_bytes"]


def stand_in_driver(profiler):
    """Builds a libcuda.so.1 with no device, and gives the variables that select it."""
    flags = ["-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic"]
    library = compile_library(profiler, "driver_stand_in.c", "libcuda.so.1", *flags)
    return {"LD_LIBRARY_PATH": library.parent}
