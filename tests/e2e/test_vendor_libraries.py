"""NVIDIA's own libraries take our wrappers from a driver, with no GPU."""

import json
import os
import subprocess

import pytest
from harness import MIB, device_of
from programs.driver_support import stand_in_driver


def vendor_file(python, name):
    found = sorted(python.parents[1].glob(f"lib/python*/site-packages/nvidia/*/lib/{name}"))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no wheel of {python} has {name}")
    return found[0]


def check_hand_over(profiler, library, holder, *flags):
    link = [library, f"-Wl,-rpath,{library.parent}", "-lrt", *flags]
    probe = profiler.compile("driver_vendor_probe.c", *link, simulated=False)
    variables = stand_in_driver(profiler)
    alone = json.loads(
        subprocess.check_output([probe, holder], env=profiler.environment(**variables))
    )
    run = profiler.run(probe, holder, simulate=None, env=variables)

    assert (alone["held"], alone["reached"]) == ("libcuda.so.1", "cuMemAlloc_v2")
    assert run.printed() == {**alone, "held": "libgpumemprof.so"}
    device = device_of(run.process())
    assert (device["allocations"], device["live_bytes"]) == (1, 7 * MIB)


def test_the_shared_runtime_receives_our_wrappers(profiler, torch_python):
    check_hand_over(profiler, vendor_file(torch_python, "libcudart.so.*"), "libcudart.so")


def test_the_static_runtime_receives_our_wrappers(profiler, current_torch):
    check_hand_over(profiler, vendor_file(current_torch, "libcudart_static.a"), "", "-lstdc++")


def test_cublas_receives_our_wrappers(profiler, torch_python):
    library = vendor_file(torch_python, "libcublas.so.*")
    check_hand_over(profiler, library, "libcublas.so", "-DCUBLAS")
