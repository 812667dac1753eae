"""What only an emulated run can add to the tests that tests/aarch64/full.txt lists."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import emulation
import pytest
from harness import MIB, PROGRAMS, TIMEOUT, device_of, frames_of
from live_job import puppet

pytestmark = pytest.mark.skipif(not emulation.BUILD, reason="run by make test-aarch64")


def test_python_frames_equal_tracebacks(profiler):
    scenarios = ["calls", "generators", "coroutines", "threads", "multi_line", "non_ascii_names"]
    job = profiler.run(sys.executable, "-X", "utf8", PROGRAMS / "python_lines.py", *scenarios)

    live = job.process("--blocks")["live"]
    stacks = {str(block["bytes"]): live["stacks"][block["stack"]] for block in live["blocks"]}
    for scenario in scenarios:
        assert job.printed()["stacks"][scenario]
        for size, traceback in job.printed()["stacks"][scenario].items():
            site = {"stack": [live["frames"][at] for at in stacks[size]["frames"]]}
            ours = [[at["file"], at["line"], at["function"]] for at in frames_of(site, "python")]
            assert ours == traceback


def test_a_stack_that_repeats_is_unwound_only_once(profiler):
    """libunwind blocks signals at each step, so QEMU's list of system calls shows its work."""

    def signal_masks(allocations):
        env = {"QEMU_STRACE": "1", "GPUMEMPROF_CHECK_STACKS": None}
        job = profiler.run(puppet(profiler), f"churn={allocations}", bare=True, env=env)
        assert device_of(job.process())["allocations"] == allocations
        return job.stderr.count("rt_sigprocmask")

    assert signal_masks(200) == signal_masks(2) > 0


def test_the_collector_and_the_report_for_aarch64_agree_with_ours(profiler):
    programs = Path(emulation.BUILD, "bin")
    library = profiler.folder / "lib/libgpumemprof.so"
    library.parent.mkdir()
    library.write_bytes(profiler.library.read_bytes())
    profiler.library = library
    collector = shlex.join(map(str, emulation.command([programs / "gpumemprof-collector"])))
    # The shell is this machine's, and cannot load the simulator: it says so to /dev/null.
    profiler.write("bin/gpumemprof-collector", f'#!/bin/sh\nexec {collector} "$@"').chmod(0o755)

    job = profiler.run(puppet(profiler), "weights=300", "churn=500", "batch=2000", bare=True)

    process = job.process()
    (site,) = device_of(process)["live_sites"]
    assert (site["bytes"], Path(site["file"]).name) == (300 * MIB, "guest_puppet.c")
    assert [oom["requested_bytes"] for oom in process["ooms"]] == [2000 * MIB]
    report = emulation.command([programs / "gpumemprof", "report", "--json", job.folder])
    assert json.loads(subprocess.check_output(report, timeout=TIMEOUT)) == job.report()
