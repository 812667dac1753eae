"""With no GPU: CPU tensors, and the host's memory for every process of the job."""

import os
import signal
import sys
from pathlib import Path

from harness import GIB, MIB, device_of, frames_of, line_of, wait_until
from programs.driver_support import lines_of, started

NO_GPU = {"simulate": None, "env": {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}}


def test_cpu_tensors_have_stacks_and_a_failed_one_is_an_oom_with_a_dump(profiler, torch_python):
    script = profiler.write(
        "job.py",
        """
        import torch

        def load():
            return torch.ones(64 << 20, dtype=torch.uint8)

        weights = load()
        scratch = torch.zeros(32 << 20, dtype=torch.uint8)
        del scratch
        torch.empty(1 << 60, dtype=torch.uint8)
        """,
    )
    run = profiler.run(torch_python, script, status=1, **NO_GPU)
    process = run.process()
    (device,) = process["devices"]

    assert (device["device"], device["card"], run.report()["simulated"]) == ("cpu", None, False)
    weights, scratch = device["peak_sites"][:2]
    assert (weights["bytes"], weights["op"]) == (64 * MIB, "ones")
    assert [(frame["line"], frame["function"]) for frame in frames_of(weights, "python")] == [
        (line_of(script, "torch.ones"), "load"),
        (line_of(script, "weights ="), "<module>"),
    ]
    assert (scratch["bytes"], scratch["line"]) == (32 * MIB, line_of(script, "scratch ="))
    assert process["peak_rss_bytes"] > 96 * MIB

    (oom,) = process["ooms"]
    assert (oom["requested_bytes"], oom["cause"], oom["outcome"]) == (
        1 << 60,
        "host_memory",
        "fatal",
    )
    assert oom["site"]["line"] == line_of(script, "1 << 60")
    assert lines_of(oom["live_sites"]) == {weights["line"]: 64 * MIB}
    assert run.dumps() == [Path(oom["dump"])]


def kernel_bytes(pid, file, key):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    (value,) = [int(line.split()[1]) for line in lines if line.startswith(f"{key}:")]
    return value << 10


def test_every_process_of_a_numpy_job_is_sampled_though_none_calls_a_hook(profiler, current_torch):
    script = profiler.write(
        "job.py",
        """
        import json, mmap, os, sys
        import numpy

        shared = numpy.ones(100 << 20, numpy.uint8)
        (ready, told), (released, release) = os.pipe(), os.pipe()
        child = os.fork()
        if not child:
            os.close(release)
            untouched = mmap.mmap(-1, 2 << 30, prot=mmap.PROT_READ)
            own = numpy.ones(50 << 20, numpy.uint8)
            os.write(told, b"!")
            os.set_blocking(released, False)
            while True:
                try:
                    os._exit(len(os.read(released, 1)))
                except BlockingIOError:
                    pass
        os.read(ready, 1)
        print(json.dumps([os.getpid(), child]), flush=True)
        input()
        os.close(release)
        os.wait()
        """,
    )
    with started(profiler, current_torch, script, options=["--sample-ms", "50"], **NO_GPU) as job:
        parent, child = job.pause()

        def agrees_with_the_kernel(pid):
            sampled = job.processes().get(pid, {}).get("sampled", {})
            truth = {
                "rss_bytes": kernel_bytes(pid, "status", "VmRSS"),
                "vms_bytes": kernel_bytes(pid, "status", "VmSize"),
                "pss_bytes": kernel_bytes(pid, "smaps_rollup", "Pss"),
            }
            # Other users of the same libraries move PSS a little; sharing the array halves it.
            return sampled.get("cpu_percent") is not None and all(
                abs((sampled[key] or 0) - size) < 16 * MIB for key, size in truth.items()
            )

        wait_until(lambda: agrees_with_the_kernel(parent) and agrees_with_the_kernel(child))
        wait_until(lambda: job.processes()[child]["sampled"]["cpu_percent"] > 0)
        live = job.processes()
        job.resume()
        run = job.finish()

    assert live[child]["sampled"]["pss_bytes"] < live[child]["sampled"]["rss_bytes"] - 40 * MIB
    assert live[child]["sampled"]["cpu_percent"] <= 110  # it has one thread
    processes = {each["pid"]: each for each in run.report()["processes"]}
    assert [(each["coverage"], each["devices"]) for each in processes.values()] == [
        ("sampled", [])
    ] * 2
    assert processes[child]["parent_pid"] == parent
    assert processes[child]["peak_rss_bytes"] > 150 * MIB
    assert processes[child]["sampled"]["peak_vms_bytes"] > 2 * GIB
    assert run.dumps() == []
    assert "host: peak RSS" in run.stderr


def test_peak_rss_catches_a_spike_that_no_sample_saw(profiler, current_torch):
    script = profiler.write("job.py", "import numpy\nnumpy.ones(300 << 20, numpy.uint8)\n")
    run = profiler.run(current_torch, script, options=["--sample-ms", "3600000"], **NO_GPU)

    (process,) = run.report()["processes"]
    assert 300 * MIB < process["peak_rss_bytes"] < 400 * MIB
    assert process["exit"]["code"] == 0


def test_a_childs_peak_rss_includes_a_spike_from_before_its_first_sample(profiler):
    script = profiler.write(
        "job.py",
        """
        import os
        if os.fork():
            os.wait()
        else:
            len(b"x" * (200 << 20))
            print(os.getpid(), flush=True)
            input()
        """,
    )
    with started(profiler, sys.executable, script, **NO_GPU) as job:
        child = job.pause()

        def sampled_after_the_spike():
            process = job.processes().get(child)
            return process and (process["sampled"]["rss_bytes"] or GIB) < 50 * MIB and process

        assert wait_until(sampled_after_the_spike)["peak_rss_bytes"] > 200 * MIB
        job.resume()
        job.finish()


def test_a_killed_job_leaves_a_dump_with_its_live_tensors(profiler, current_torch):
    script = profiler.write(
        "job.py",
        """
        import os, signal, torch
        kept = [torch.ones(8 << 20, dtype=torch.uint8) for _ in range(5)]
        os.kill(os.getpid(), signal.SIGKILL)
        """,
    )
    run = profiler.run(current_torch, script, status=-signal.SIGKILL, **NO_GPU)

    (dump,) = run.dumps()
    assert Path(run.process()["dump"]) == dump
    (process,) = profiler.report(dump)["processes"]
    assert process["exit"]["signal"] == signal.SIGKILL
    site = device_of(process, "cpu")["live_sites"][0]
    assert (site["line"], site["bytes"], site["count"]) == (line_of(script, "kept"), 40 * MIB, 5)
    assert f"job.py:{site['line']}" in (dump / "report.txt").read_text()


def test_a_killed_job_that_never_called_a_hook_leaves_a_dump_of_its_samples(profiler):
    script = profiler.write(
        "job.py", "import os\nkept = b'x' * (150 << 20)\nprint(os.getpid(), flush=True)\ninput()\n"
    )
    with started(profiler, sys.executable, script, options=["--sample-ms", "50"], **NO_GPU) as job:
        pid = job.pause()
        wait_until(lambda: (job.processes()[pid]["sampled"]["rss_bytes"] or 0) > 150 * MIB)
        os.kill(pid, signal.SIGKILL)
        run = job.finish(status=-signal.SIGKILL)

    (dump,) = run.dumps()
    (process,) = profiler.report(dump)["processes"]
    assert (process["pid"], process["exit"]["signal"]) == (pid, signal.SIGKILL)
    assert max(process["sampled"]["timeline"]["rss_bytes"]) > 150 * MIB
    assert "killed by SIGKILL" in (dump / "report.txt").read_text()
