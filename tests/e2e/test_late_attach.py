"""Recording that begins inside a process which was started without the preload."""

import json
import subprocess
from pathlib import Path

import emulation
import pytest
from harness import MIB, TIMEOUT, device_of, line_of

INCLUDE = Path(__file__).parents[2] / "include"


def run_unprofiled(profiler, *command):
    folder = profiler.new_folder()
    environment = profiler.environment(
        LD_PRELOAD=profiler.simulator, GPUMEMPROF_SIMULATE="1G", GPUMEMPROF_OUT=folder
    )
    command = emulation.command(command)
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=TIMEOUT, check=False
    )
    assert result.returncode == 0, result.stderr
    report = profiler.report(folder)
    (process,) = [each for each in report["processes"] if each["devices"]]
    assert report["complete"]
    assert process["coverage"] == "late"
    assert "began inside the job" in process["warnings"][0]
    return process, result.stdout


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt"])
def test_a_c_program_attaches_itself_however_its_calls_are_bound(profiler, binding):
    source = profiler.write(
        "late.c",
        """
        #include <cuda_runtime_api.h>
        #include <gpumemprof.h>
        #include <unistd.h>
        int main(int argc, char **argv)
        {
            void *before, *kept, *dropped;
            cudaMalloc(&before, 1 << 20);
            if (argc < 2 || !gpumemprof_attach(argv[1]))
                return 1;
            cudaMalloc(&kept, 3 << 20);
            cudaMalloc(&dropped, 5 << 20);
            cudaFree(dropped); /* its first call, so a lazy slot is unresolved */
            cudaFree(before);
            _exit(0);
        }
        """,
    )
    program = profiler.compile(source, binding, f"-I{INCLUDE}", "-ldl")

    process, _ = run_unprofiled(profiler, program, profiler.library)

    device = device_of(process)
    assert (device["live_bytes"], device["peak_allocated_bytes"]) == (3 * MIB, 8 * MIB)
    assert device["live_sites"][0]["line"] == line_of(source, "(&kept")
    assert process["exit"]["code"] == 0


def test_pytorch_is_exact_from_a_baseline_on(profiler, torch_python):
    script = profiler.write(
        "late.py",
        """
        import ctypes, json, sys, torch
        old = [torch.empty(size << 20, dtype=torch.uint8, device="cuda") for size in (30, 1, 40)]
        library = ctypes.CDLL(sys.argv[1])
        assert library.gpumemprof_v1_attach() == 2
        enter = library.gpumemprof_v1_baseline
        enter.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64]
        for segment in torch.cuda.memory._snapshot()["segments"]:
            enter(1, 0, segment["address"], segment["total_size"])
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    enter(0, 0, block["address"], block["size"])
        del old[0]
        torch.cuda.empty_cache()
        weight = torch.ones(25 << 20, device="cuda", requires_grad=True)
        (weight * 2).sum().backward()
        print(json.dumps(torch.cuda.memory_stats()))
        """,
    )

    process, output = run_unprofiled(profiler, torch_python, script, profiler.library)

    stats, device = json.loads(output), device_of(process)
    assert device["peak_allocated_bytes"] == stats["allocated_bytes.all.peak"]
    assert device["peak_reserved_bytes"] == stats["reserved_bytes.all.peak"]
    assert [owner["owner"] for owner in device["owners"]] == ["pytorch"]
    lines = {(site["file"], site["line"]): site["bytes"] for site in device["peak_sites"]}
    assert lines["<before gpumemprof attached>", None] == 41 * MIB
    assert lines[str(script), line_of(script, "weight =")] == 100 * MIB
    assert lines[str(script), line_of(script, "backward")] >= 100 * MIB
