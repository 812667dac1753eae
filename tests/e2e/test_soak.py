"""Eight processes allocate flat out on one collector. `make soak` runs this at length."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import MIB, TIMEOUT, device_of
from live_job import LiveJob, built, libc10

EVENTS = int(os.environ.get("SOAK_EVENTS", 4_000_000))
PROCESSES, ROUNDS = 8, 10
FIGURES = ("allocations", "frees", "live_bytes", "peak_allocated_bytes")

# The queue, the rings, and as much again for the ledgers and the chunks being built.
MOST_COLLECTOR_BYTES = 2 * (64 + PROCESSES * 4) * MIB


def memory_of(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def play_round(workers):
    for worker in workers:
        worker.stdin.write(b"%d\n" % (EVENTS // PROCESSES // ROUNDS))
    return [json.loads(worker.stdout.readline()) for worker in workers]


def assert_ledgers_equal(report, books):
    assert (report["complete"], report["lost_events"]) == (True, 0)
    by_pid = {process["pid"]: process for process in report["processes"]}
    for book in books:
        for name in "cuda:0", "cpu":
            device = device_of(by_pid[book["pid"]], name)
            assert [device[figure] for figure in FIGURES] == book[name]
            assert sum(site["bytes"] for site in device["peak_sites"]) == book[name][-1]


def test_ledgers_equal_the_books_and_the_collectors_memory_is_flat(profiler):
    program = built(profiler, "faults_soak.c", *libc10(profiler))
    # The cap makes even the short run drop old segments.
    env = {"GPUMEMPROF_CHECK_STACKS": None, "GPUMEMPROF_MAX_SIZE": EVENTS // 32}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    held = []
    with ExitStack() as stack:
        first = stack.enter_context(LiveJob(profiler, "weights=1", "wait", bare=True, env=env))
        collector = first.collector_pid()
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    **profiler.launch(
                        [program], first.folder, bare=True, env={**env, "RANK": rank}
                    ),
                    **pipes,
                )
            )
            for rank in range(PROCESSES)
        ]
        for _ in range(ROUNDS):
            books = play_round(workers)
            assert_ledgers_equal(first.ask("report")["report"], books)
            first.ask("status")  # by now it has given back what the backlog took
            held.append(memory_of(collector, "RssAnon"))
        for worker in workers:
            worker.communicate(timeout=TIMEOUT)
        highest = memory_of(collector, "VmHWM")
        first.finish()

    assert_ledgers_equal(profiler.report(first.folder), books)
    assert_ledgers_equal(profiler.report(first.folder, "--replay"), books)
    assert sum(sum(book[name][:2]) for book in books for name in ("cuda:0", "cpu")) == EVENTS
    print(f"\n{EVENTS:,} events from {PROCESSES} processes equal the books. The collector's heap")
    print(f"after each tenth, in MiB: {[round(size / MIB, 1) for size in held]}")
    print(f"Its highest RSS, rings and queue included: {highest / MIB:.0f} MiB")
    # A leak of 4 bytes an event would fail even the short run.
    assert min(held[-3:]) - max(held[1:4]) < 4 * MIB
    assert highest < MOST_COLLECTOR_BYTES
