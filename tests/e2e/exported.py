"""Makes exports, and reads them back with the tools that they are for."""

import csv
import importlib.util
import io
import itertools
import json
import os
import pickle
import re
import shutil
import subprocess

import pytest
from conftest import cached
from harness import PROGRAMS, TIMEOUT

_numbers = itertools.count()


def export(profiler, name, *arguments):
    """The path of a new export, which must have gone without a word."""
    path = profiler.folder / f"{next(_numbers)}.{name}"
    assert notes_of(profiler.command("export", "-o", path, *arguments)) == []
    return path


def notes_of(result):
    """What it said, less the progress that a slow machine brings."""
    return [line for line in result.stderr.splitlines() if not re.search(r" \d+%$", line)]


def program(name):
    if not shutil.which(name):
        problem = f"{name} is missing: run `tools/setup test`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
    return name


def read_with(reader, path, *arguments):
    command = [cached("envs/readers/bin/python"), PROGRAMS / "export_readers.py", reader, path]
    done = subprocess.run([*command, *arguments], capture_output=True, timeout=TIMEOUT, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def perfetto(path, *queries):
    """A table for each query, from a trace that Perfetto imports without a complaint."""
    program("node")
    complaints = "select name, value from stats where value and severity != 'info'"
    problems, *tables = read_with("perfetto", path, complaints, *queries)
    assert problems == []
    return tables


def pprof(path, *options):
    command = [program("go"), "tool", "pprof", "-unit=B", "-nodefraction=0", *options, path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def pprof_total(path, *options):
    return int(re.search(r"accounting for (\d+)B?,", pprof(path, "-top", *options))[1])


def memory_viz(python):
    """That PyTorch's module. It needs nothing of torch, which is slow to import."""
    (path,) = python.parents[1].glob("lib/*/site-packages/torch/cuda/_memory_viz.py")
    spec = importlib.util.spec_from_file_location("memory_viz", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def snapshot_of(path):
    return pickle.loads(path.read_bytes())


def held_by(snapshot):
    """Its allocated and reserved bytes."""
    segments = snapshot["segments"]
    blocks = [block for segment in segments for block in segment["blocks"]]
    allocated = sum(block["size"] for block in blocks if block["state"] == "active_allocated")
    return allocated, sum(segment["total_size"] for segment in segments)


def replayed(trace):
    """A snapshot's trace, checked for sense: (peak, final) allocated bytes, then reserved."""
    layers = [
        (["alloc"], ["free_completed"]),
        (["segment_alloc", "segment_map"], ["segment_free", "segment_unmap"]),
    ]
    figures = []
    for gains, losses in layers:
        live, level, peak = {}, 0, 0
        for entry in trace:
            if entry["action"] in gains:
                assert entry["addr"] not in live
                live[entry["addr"]] = entry["size"]
                level += entry["size"]
            elif entry["action"] in losses:
                assert live.pop(entry["addr"]) == entry["size"]
                level -= entry["size"]
            peak = max(peak, level)
        figures.append((peak, level))
    return figures


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text(), newline=""), strict=True))


def folded_of(path):
    lines = [line.rsplit(" ", 1) for line in path.read_text().splitlines()]
    stacks = {tuple(stack.split(";")): int(size) for stack, size in lines}
    assert len(stacks) == len(lines)
    return stacks


def events_of(path, **wanted):
    events = json.loads(path.read_text())["traceEvents"]
    return [event for event in events if wanted.items() <= event.items()]


def levels_of(path, device="cuda:0", kind="allocated", **wanted):
    """A counter of a trace, as a viewer would order it."""
    events = sorted(events_of(path, ph="C", name=device, **wanted), key=lambda event: event["ts"])
    return [event["args"][f"{kind} bytes"] for event in events]
