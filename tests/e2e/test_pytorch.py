"""Real PyTorch on the simulated GPU, with its own counters as the oracle."""

import re
from pathlib import Path

import pytest
from harness import GIB, MIB, PROGRAMS, Profiler, device_of, line_of

COUNTERS = PROGRAMS / "torch_counters.py"
NEIGHBOURS = PROGRAMS / "torch_neighbours.py"
CHECKS = PROGRAMS.with_name("simgpu_jobs") / "torch_checks.py"

BYTES = {
    "live_bytes": "allocated_bytes.all.current",
    "peak_allocated_bytes": "allocated_bytes.all.peak",
    "reserved_bytes": "reserved_bytes.all.current",
    "peak_reserved_bytes": "reserved_bytes.all.peak",
}
COUNTS = {"allocations": "allocation.all.allocated", "frees": "allocation.all.freed"}


def assert_counters_equal(device, stats, names=BYTES | COUNTS):
    assert device["peak_allocated_bytes"] > 0
    assert {ours: device[ours] for ours in names} == {
        ours: stats[theirs] for ours, theirs in names.items()
    }
    for sites, total in ("peak_sites", "peak_allocated_bytes"), ("live_sites", "live_bytes"):
        assert sum(site["bytes"] for site in device[sites]) == device[total]


def held_by(device, script, marker):
    """The live bytes and blocks of the line that holds `marker`."""
    place = (str(script), line_of(script, marker))
    sites = [site for site in device["live_sites"] if (site["file"], site["line"]) == place]
    return sum(site["bytes"] for site in sites), sum(site["count"] for site in sites)


def count(profiler, python, workloads, **variables):
    options = ["--simulate-devices", "2"]
    command = [python, COUNTERS, *workloads.split()]
    run = profiler.run(*command, simulate="80G", options=options, env=variables)
    return run.printed(), run.process(), run.dumps()


# ---- Each allocator


@pytest.mark.parametrize(
    ("settings", "extras"),
    [(None, "private_pool graph cudnn"), ("expandable_segments:True", "graph")],
    ids=["default", "expandable"],
)
def test_counters_equal_the_caching_allocators(profiler, torch_python, settings, extras):
    workloads = f"training contention resizing {extras} emptying"
    printed, process, dumps = count(
        profiler, torch_python, workloads, PYTORCH_CUDA_ALLOC_CONF=settings
    )
    for index in 0, 1:
        device = device_of(process, f"cuda:{index}")
        assert_counters_equal(device, printed["stats"][index])
        assert device["allocations"] > 1000
        assert 0 < device["live_bytes"] <= device["reserved_bytes"] < device["peak_reserved_bytes"]
        assert [owner["owner"] for owner in device["owners"]] == ["pytorch"]
    assert (process["ooms"], dumps) == ([], [])


# With no lock around a driver call and its record, two threads on one device have no exact peak.
UNCACHED_WORKLOADS = "a_thread_per_device resizing refusal emptying three_tensors"


def assert_each_tensor_is_a_driver_call(printed, process, dumps):
    assert held_by(device_of(process), COUNTERS, "# three tensors") == (7 * MIB, 3)
    assert re.search("OutOfMemoryError|out of memory", printed["refusal"])
    (oom,) = process["ooms"]
    assert (oom["requested_bytes"], oom["outcome"]) == (100 * GIB, "caught")
    assert (oom["count"], oom["site"]["line"]) == (1, line_of(COUNTERS, "# too large"))
    assert dumps == [Path(oom["dump"])]


def test_bytes_equal_the_async_backends(profiler, torch_python):
    printed, process, dumps = count(
        profiler,
        torch_python,
        UNCACHED_WORKLOADS,
        PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync",
    )
    for index in 0, 1:
        # This backend counts bytes only.
        assert_counters_equal(device_of(process, f"cuda:{index}"), printed["stats"][index], BYTES)
    assert_each_tensor_is_a_driver_call(printed, process, dumps)


def test_bytes_equal_the_drivers_with_caching_off(profiler, torch_python):
    printed, process, dumps = count(
        profiler, torch_python, UNCACHED_WORKLOADS, PYTORCH_NO_CUDA_MEMORY_CACHING=1
    )
    # PyTorch counts nothing in this mode.
    names = {name: "peak" if name.startswith("peak") else "live" for name in BYTES}
    for index in 0, 1:
        assert_counters_equal(device_of(process, f"cuda:{index}"), printed["books"][index], names)
    assert_each_tensor_is_a_driver_call(printed, process, dumps)


# ---- Real models


@pytest.mark.parametrize("model", ["resnet", "llama"])
def test_a_real_models_training_step_is_counted_exactly(profiler, current_torch, model):
    run = profiler.run(current_torch, COUNTERS, model, env={"HF_HUB_OFFLINE": 1})
    device = device_of(run.process())
    assert_counters_equal(device, run.printed()["stats"][0])
    assert {(site["file"], site["function"]) for site in device["peak_sites"]} == {
        (str(CHECKS), model)
    }
    assert run.report()["simulated"]


# ---- Beside PyTorch's profilers, and on the host


@pytest.fixture(scope="module")
def neighbours(torch_python, build, cuda_include, tmp_path_factory):
    profiler = Profiler(build, tmp_path_factory.mktemp("neighbours"), cuda_include)
    run = profiler.run(torch_python, NEIGHBOURS)
    return run.printed(), run.process()


# The script's 106, and a few of PyTorch's own. Either of its loops would add 100 if miscounted.
HOST_ALLOCATIONS = range(106, 206)


def on_host(process, marker):
    return held_by(device_of(process, "cpu"), NEIGHBOURS, marker)


def test_torch_profiler_still_sees_every_allocation(neighbours):
    printed, process = neighbours
    passing = [["CPU", 20000], ["CPU", -20000]] * 100
    assert printed["profile"] == [["CUDA", 4096], ["CPU", 12000], *passing, ["CPU", 7000]]
    assert_counters_equal(device_of(process), printed["stats"])


def test_the_memory_history_still_has_its_frames(neighbours):
    printed, _ = neighbours
    assert printed["history"] == [[4096, line_of(NEIGHBOURS, "# profiled on the GPU")]]


def test_host_tensors_count_once_under_torch_profiler(neighbours):
    _, process = neighbours
    assert on_host(process, "# profiled on the CPU") == (12000, 1)
    assert on_host(process, "# shared while profiled") == (7000, 1)
    assert device_of(process, "cpu")["allocations"] in HOST_ALLOCATIONS


def test_shared_and_mapped_tensors_are_seen_until_freed(neighbours):
    _, process = neighbours
    assert on_host(process, "# before sharing") == (0, 0)
    assert on_host(process, "# moved to shared memory") == (11000, 1)
    assert on_host(process, "# mapped from a file") == (13000, 1)
    assert on_host(process, "# unmapped at once") == (0, 0)


def test_empty_host_tensors_are_not_counted(neighbours):
    _, process = neighbours
    assert on_host(process, "# size 0") == (0, 0)
    assert device_of(process, "cpu")["allocations"] in HOST_ALLOCATIONS


def test_pinned_memory_is_a_device_of_its_own(neighbours):
    _, process = neighbours
    assert held_by(device_of(process, "pinned"), NEIGHBOURS, "# page-locked") == (2 * MIB, 1)
    assert on_host(process, "# page-locked") == (0, 0)


def oom_on(process, device):
    (oom,) = [oom for oom in process["ooms"] if oom["device"] == device]
    assert (Path(oom["dump"]) / "manifest.json").is_file()
    return oom


def test_a_failed_host_allocation_is_dumped_and_its_exception_passes(neighbours):
    printed, process = neighbours
    oom = oom_on(process, "cpu")
    assert "can't allocate memory" in printed["cpu_error"]
    assert (oom["requested_bytes"], oom["cause"]) == (1 << 60, "host_memory")
    assert (oom["outcome"], oom["site"]["line"]) == ("caught", line_of(NEIGHBOURS, "# beyond any"))


def test_a_memory_fraction_oom_is_dumped_though_no_driver_call_failed(neighbours):
    printed, process = neighbours
    oom = oom_on(process, "cuda:0")
    assert "allowed" in printed["fraction_error"]
    assert device_of(process)["retries"] == 0
    assert oom["evidence"]["free_bytes"] > oom["requested_bytes"] == 300 * MIB
    assert oom["site"]["line"] == line_of(NEIGHBOURS, "# beyond the fraction")
