"""The profiler on two simulated cards of 1 GiB. PyTorch's own counters are the oracle."""

import copy
import ctypes
import io
import json
import platform
import threading
import time
from unittest import mock

import gpumemprof
import torch
from expect import MIB, equal, near, next_line, raises, reported, wait_until
from gpumemprof import GPUMemoryProfiler, get_global_profiler, profile_context, profile_function
from torch import nn

COUNTERS = {
    "allocated": "allocated_bytes.all.allocated",
    "freed": "allocated_bytes.all.freed",
    "created": "allocation.all.allocated",
    "deleted": "allocation.all.freed",
}


def block(mib, device="cuda"):
    return torch.empty(mib * MIB, dtype=torch.uint8, device=device)


def counters():
    stats = torch.cuda.memory_stats()
    return {name: stats.get(key, 0) for name, key in COUNTERS.items()}


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10)).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1, momentum=0.9)
        self.batches = [torch.randn(1024, 256, device="cuda") for _ in range(3)]

    def step(self, batch):
        self.optimizer.zero_grad()
        loss = self.model(batch).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss

    def epoch(self):
        for batch in self.batches:
            self.step(batch)


class Oracle:
    """PyTorch's figures for the time from its creation to matches()."""

    def __init__(self):
        torch.cuda.reset_peak_memory_stats()
        self.counters, self.allocated = counters(), torch.cuda.memory_allocated()

    def matches(self, result):
        ours = {
            "allocated": result.memory_allocated,
            "freed": result.memory_freed,
            "created": result.tensors_created,
            "deleted": result.tensors_deleted,
        }
        equal(ours, {name: now - self.counters[name] for name, now in counters().items()})
        assert result.memory_allocated > 0
        equal(result.peak_memory_usage(), torch.cuda.max_memory_allocated())
        equal(result.memory_diff(), torch.cuda.memory_allocated() - self.allocated)
        equal(result.memory_before.allocated_memory, self.allocated)
        equal(result.memory_after.reserved_memory, torch.cuda.memory_reserved())
        equal(result.memory_peak.reserved_memory, torch.cuda.max_memory_reserved())


def check_regions_and_info_create_no_context():
    for device in (None, 0, 1):
        with GPUMemoryProfiler(device).profile_context("idle") as result:
            pass
        equal(result.peak_memory_usage(), 0)
    gpumemprof.get_system_info()
    assert not torch.cuda.is_initialized()
    gpumemprof.get_gpu_info(1)
    equal([torch._C._cuda_hasPrimaryContext(index) for index in (0, 1)], [False, False])

    block(1)
    with GPUMemoryProfiler(1).profile_context("idle"):
        pass
    equal([torch._C._cuda_hasPrimaryContext(index) for index in (0, 1)], [True, False])


def check_a_decorated_training_step():
    trainer = Trainer()
    step = profile_function(trainer.step)
    oracle = Oracle()
    loss = step(trainer.batches[0])

    (result,) = get_global_profiler().results
    oracle.matches(result)
    equal((result.function_name, loss.shape, loss.is_cuda), ("step", (), True))


def check_a_block_around_an_epoch():
    trainer = Trainer()
    oracle = Oracle()
    with profile_context("training_epoch"):
        trainer.epoch()

    (result,) = get_global_profiler().results
    oracle.matches(result)
    equal(result.function_name, "training_epoch")


def check_profile_function_returns_the_figures():
    def work(kept_mib, *, passing_mib):
        time.sleep(0.05)
        return block(passing_mib).new_empty(kept_mib * MIB)

    profiler = GPUMemoryProfiler(
        device=0, track_tensors=True, track_cpu_memory=True, collect_stack_traces=False
    )
    held, began = torch.cuda.memory_allocated(), time.time()
    result = profiler.profile_function(work, 20, passing_mib=40)

    equal(result.function_name, "work")
    assert 0.05 <= result.execution_time <= time.time() - began
    equal((result.memory_allocated, result.memory_freed), (60 * MIB, 40 * MIB))
    equal((result.peak_memory_usage(), result.memory_diff()), (held + 60 * MIB, 20 * MIB))
    assert began <= result.memory_before.timestamp <= result.memory_after.timestamp - 0.049
    near(result.memory_after.cpu_memory, gpumemprof.CPUMemoryProfiler()._take_snapshot().rss / MIB)
    record = json.loads(json.dumps(result.to_dict()))
    equal(record["memory_peak"]["allocated_memory"], held + 60 * MIB)
    equal((record["simulated"], record["call_stack"]), (True, None))
    equal((result.memory_after.device_id, result.memory_after.operation), (0, "after_work"))


def check_the_constructors_switches():
    profiler = GPUMemoryProfiler(
        track_tensors=False, track_cpu_memory=False, collect_stack_traces=True
    )
    result = profiler.profile_function(block, 2)
    equal((result.tensors_created, result.memory_after.cpu_memory), (None, None))
    assert any("check_the_constructors_switches" in frame for frame in result.call_stack)


def check_each_device_has_its_own_figures():
    names = (1, "cuda:1", torch.device("cuda", 1), "cuda:0")
    profilers = [GPUMemoryProfiler(device=name) for name in names]
    for profiler in profilers:
        profiler.profile_function(lambda: (block(20, "cuda:0"), block(60, "cuda:1")))
    sizes = [profiler.results[0].memory_allocated // MIB for profiler in profilers]
    equal(sizes, [60, 60, 60, 20])

    follower = GPUMemoryProfiler()
    with torch.cuda.device(1), follower.profile_context("second") as result:
        block(40)
    equal((result.memory_after.device_id, result.memory_allocated), (1, 40 * MIB))
    with raises(ValueError, "no GPU 2"):
        GPUMemoryProfiler(device=2)


def check_the_summary():
    profiler, held = GPUMemoryProfiler(), torch.cuda.memory_allocated()
    kept = []
    for mib in (20, 40):
        with profiler.profile_context("model_training"):
            block(100)
            kept.append(block(mib))
    with profiler.profile_context("release"):
        del kept[0]

    summary = profiler.get_summary()
    expected = {
        "total_function_calls": 3,
        "total_memory_allocated": 260 * MIB,
        "total_memory_freed": 220 * MIB,
        "net_memory_change": 40 * MIB,
        "peak_memory_usage": held + 120 * MIB,
        "current_memory_usage": held + 40 * MIB,
        "baseline_memory_usage": held,
        "memory_change_from_baseline": 40 * MIB,
        "snapshots_collected": 0,
        "total_execution_time": sum(result.execution_time for result in profiler.results),
        "simulated": True,
        "complete": True,
    }
    equal({key: summary[key] for key in expected}, expected)
    equal(summary["function_summaries"]["model_training"]["call_count"], 2)


def check_monitoring_sees_a_spike_between_polls():
    profiler, held = GPUMemoryProfiler(), torch.cuda.memory_allocated()
    profiler.start_monitoring(interval=0.01)
    block(300)
    _kept = block(40)
    count = len(profiler.snapshots)
    wait_until(lambda: len(profiler.snapshots) > count + 2)
    profiler.stop_monitoring()

    first, last = profiler.snapshots[0], profiler.snapshots[-1]
    equal((first.allocated_memory, last.allocated_memory), (held, held + 40 * MIB))
    equal(last.reserved_memory, torch.cuda.memory_reserved())
    times = [snapshot.timestamp for snapshot in profiler.snapshots]
    assert times == sorted(times)
    equal(profiler.get_summary()["peak_memory_usage"], held + 300 * MIB)
    equal(profiler.get_summary()["snapshots_collected"], len(times))


def check_decorators_with_and_without_a_name():
    @profile_function
    def create_large_tensor():
        """Its own words."""
        return torch.randn(4096, 4096, device="cuda")

    @profile_function(name="custom_operation")
    def multiply(tensor):
        return (tensor @ tensor.T).sum()

    torch.cuda.empty_cache()
    equal(multiply(create_large_tensor()).shape, ())
    equal(create_large_tensor.__doc__, "Its own words.")
    first, second = get_global_profiler().results
    equal((first.function_name, first.memory_allocated), ("create_large_tensor", 64 * MIB))
    equal(second.function_name, "custom_operation")
    equal(second.top_lines()[0].source, "return (tensor @ tensor.T).sum()")


def check_nested_regions_leave_pytorchs_peak_alone():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    block(400)
    with profile_context("outer") as outer:
        block(200)
        with profile_context("inner") as inner:
            block(100)
        with profile_context("empty") as empty:
            pass

    peaks = [result.peak_memory_usage() - held for result in (outer, inner, empty)]
    equal(peaks, [200 * MIB, 100 * MIB, 0])
    equal(torch.cuda.max_memory_allocated(), held + 400 * MIB)


def check_a_spike_of_microseconds_is_exact():
    runtime, address = ctypes.CDLL(None), ctypes.c_void_p()
    allocate, free = torch.cuda.caching_allocator_alloc, torch.cuda.caching_allocator_delete
    torch.cuda.empty_cache()
    held = torch.cuda.memory_allocated()
    for mib in range(200, 0, -20):
        with profile_context("spike") as result:
            free(allocate(mib * MIB))
        equal((result.peak_memory_usage(), result.memory_diff()), (held + mib * MIB, 0))

    # PyTorch's counters cannot see this one at all.
    with profile_context("raw") as result:
        equal(runtime.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(30 * MIB)), 0)
        equal(runtime.cudaFree(address), 0)
    equal(result.peak_memory_usage(), held + 30 * MIB)


def check_top_lines_are_those_at_the_regions_peak():
    torch.cuda.empty_cache()
    _older = block(200)
    with profile_context("lines") as result:
        torch.empty(40 * MIB, dtype=torch.uint8, device="cuda")
        first = next_line()
        small = torch.empty(20 * MIB, dtype=torch.uint8, device="cuda")
        large = [torch.empty(30 * MIB, dtype=torch.uint8, device="cuda") for _ in range(2)]
        del small, large

    lines = [(line.file, line.line, line.bytes, line.blocks) for line in result.top_lines()]
    equal(lines, [(__file__, first + 1, 60 * MIB, 2), (__file__, first, 20 * MIB, 1)])
    equal(len(result.top_lines(1)), 1)


def check_another_threads_blocks_count():
    with profile_context("threads") as result:
        thread = threading.Thread(target=block, args=(60,))
        thread.start()
        thread.join()
    equal(result.memory_allocated, 60 * MIB)


def check_execution_time_waits_for_the_gpu_at_both_ends():
    """The simulated GPU is never busy, so its wait is made to take time."""
    queued = [0.5]

    def wait():
        time.sleep(queued.pop())

    began = time.monotonic()
    with mock.patch.object(torch._C, "_cuda_synchronize", wait), profile_context("k") as result:
        queued.append(0.1)
    assert 0.1 <= result.execution_time <= time.monotonic() - began - 0.5


def check_a_region_does_not_spoil_a_graph_capture():
    graph, source = torch.cuda.CUDAGraph(), block(2)
    with torch.cuda.graph(graph), mock.patch.object(torch._C, "_cuda_synchronize") as wait:
        with profile_context("captured") as result:
            _copy = source + 1
        equal(wait.call_count, 0)
    graph.replay()
    assert result.memory_allocated >= 2 * MIB


def check_empty_regions_each_have_the_level_of_their_time():
    torch.cuda.empty_cache()
    profiler, held, kept = GPUMemoryProfiler(), torch.cuda.memory_allocated(), []
    for _ in range(2):
        for _ in range(3):
            profiler.profile_function(int)
        kept.append(block(20))
    peaks = [result.peak_memory_usage() - held for result in profiler.results]
    equal(peaks, [0] * 3 + [20 * MIB] * 3)


def check_more_regions_than_the_collector_keeps():
    profiler = GPUMemoryProfiler()
    for number in range(21000):
        with profiler.profile_context("many"):
            if number % 1000 == 999:
                block(20)
    equal([result.memory_allocated for result in profiler.results[999::1000]], [20 * MIB] * 21)


def check_profiled_module():
    model = nn.Sequential(nn.Linear(1000, 500), nn.ReLU(), nn.Linear(500, 10)).cuda()
    profiled = gpumemprof.ProfiledModule(model, name="classifier")
    data = torch.randn(512, 1000, device="cuda")
    oracle = Oracle()
    line = next_line()
    output = profiled(data)

    (result,) = profiled.profiler.results
    oracle.matches(result)
    equal((result.function_name, output.shape), ("classifier_forward", (512, 10)))
    equal({(each.file, each.line) for each in result.top_lines()}, {(__file__, line)})
    equal(len(list(profiled.parameters())), 4)

    own = gpumemprof.ProfiledModule(model, profiler=GPUMemoryProfiler())
    torch.save(own, io.BytesIO())
    copy.deepcopy(own)(data)
    equal(get_global_profiler().results[-1].function_name, "Sequential_forward")


def check_the_info_functions():
    _kept = block(20)
    equal(gpumemprof.detect_torch_runtime_backend(), "cuda")
    system = gpumemprof.get_system_info()
    expected = {
        "platform": "Linux",
        "python_version": platform.python_version(),
        "cuda_available": True,
        "detected_backend": "cuda",
        "cuda_version": torch.version.cuda,
        "cuda_device_count": 2,
        "simulated": True,
    }
    equal({key: system[key] for key in expected}, expected)

    card = gpumemprof.get_gpu_info(device=0)
    equal((card["device_name"], card["total_memory"]), ("Simulated GPU", 1024 * MIB))
    equal(card["allocated_memory"], torch.cuda.memory_allocated())
    equal(card["reserved_memory"], torch.cuda.memory_reserved())
    with mock.patch.object(torch.version, "hip", "6.4"):
        equal(gpumemprof.detect_torch_runtime_backend(), "rocm")


def check_regions_are_in_the_report():
    regions = {
        region["name"]: region
        for region in reported(gpumemprof.run_folder())["regions"]
        if region["device"] == "cuda:0"
    }
    equal((regions["spike"]["count"], regions["spike"]["largest_rise_bytes"]), (10, 200 * MIB))
    assert None not in regions
