"""Real PyTorch, NumPy, pandas and matplotlib on a machine with no GPU."""

import gpumemprof
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from expect import MIB, equal, near, next_line, raises
from gpumemprof import CPUMemoryProfiler, CPUMemoryTracker, MemoryVisualizer, ProfilerError
from host_memory import NEVER, rise


def check_no_gpu_is_detected_and_naming_one_is_an_error():
    equal(gpumemprof.detect_torch_runtime_backend(), "cpu")
    equal(gpumemprof.get_system_info()["cuda_available"], False)
    assert not torch.backends.mps.is_available()
    with raises(ProfilerError, "CPUMemoryProfiler"):
        gpumemprof.GPUMemoryProfiler(device="cuda:0")


def check_a_numpy_spike():
    result = CPUMemoryProfiler().profile_function(lambda: np.ones(50 * MIB).sum())
    near(rise(result), 400)
    near(result.memory_diff(), 0)


def check_cpu_tensors_have_counts_and_lines():
    profiler = CPUMemoryProfiler()
    with profiler.profile_context("cpu_tensor_operations"):
        first = next_line()
        left = torch.ones(4096, 4096)
        right = torch.ones(4096, 3072)
        total = (left[:8] @ right).sum()

    (result,) = profiler.results
    equal(total.item(), 8 * 3072 * 4096)
    lines = [(line.line, line.bytes) for line in result.top_lines(2)]
    equal(lines, [(first, 64 * MIB), (first + 1, 48 * MIB)])
    equal(result.tensors_created - result.tensors_deleted, 3)
    summary = profiler.get_summary()
    near(summary["peak_memory_usage"] - summary["baseline_memory_usage"], 120, 12)


def check_monitoring_a_loop_of_tensors():
    profiler = CPUMemoryProfiler()
    profiler.start_monitoring(interval=0.5)
    for _ in range(3):
        torch.ones(4096, 4096)
    profiler.stop_monitoring()
    summary = profiler.get_summary()
    near(summary["peak_memory_usage"] - summary["baseline_memory_usage"], 64)


def check_the_decorator_and_profiled_module_on_the_cpu():
    model = gpumemprof.ProfiledModule(torch.nn.Linear(16, 4096), name="wide")
    output = gpumemprof.profile_function(name="step")(model)(torch.ones(4096, 16))
    inner, outer = model.profiler.results
    equal((inner.function_name, outer.function_name), ("wide_forward", "step"))
    equal((inner.top_lines()[0].bytes, output.nbytes), (64 * MIB, 64 * MIB))
    near(outer.memory_diff(), 68, 8)


def check_a_data_pipeline():
    pd.DataFrame({"value": [1.0, None, 3.0, 5.0]}).to_csv("dataset.csv", index=False)
    profiler = CPUMemoryProfiler()
    with CPUMemoryTracker() as tracker:
        with profiler.profile_context("data_loading"):
            frame = pd.read_csv("dataset.csv")
        with profiler.profile_context("preprocessing"):
            frame = frame.dropna()
            frame["normalized"] = (frame["value"] - frame["value"].mean()) / frame["value"].std()
            features = np.tile(frame.values, (MIB, 1))
        with profiler.profile_context("feature_extraction"):
            features = np.concatenate([features, features**2], axis=1)

    equal(features.nbytes, 96 * MIB)
    for result, mib in zip(profiler.results, (0, 48, 48)):
        near(result.memory_diff(), mib, 6)
    near(rise(profiler.results[2]), 144, 6)
    near(tracker.get_statistics()["peak_memory"], profiler.results[2].peak_rss / MIB)


def check_a_trackers_timeline_can_be_plotted():
    with CPUMemoryTracker(NEVER) as tracker:
        np.ones(8 * MIB)
    timeline = tracker.get_memory_timeline(interval=1.0)
    (line,) = plt.plot(timeline["timestamps"], [size / MIB for size in timeline["allocated"]])
    plt.savefig("timeline.png", dpi=20)
    equal(max(line.get_ydata()) * MIB, tracker.get_statistics()["peak_memory"])
    equal(plt.imread("timeline.png").shape, (96, 128, 4))


def check_the_visualizer():
    profiler = CPUMemoryProfiler()
    visualizer = MemoryVisualizer(profiler)
    with raises(ProfilerError, "nothing to compare"):
        visualizer.plot_function_comparison()
    assert visualizer.plot_memory_timeline().axes[0].get_title("left").startswith("host")
    for name, mib in (("$small^$", 40), ("large", 80)):
        with profiler.profile_context(name):
            np.ones(mib * MIB, np.uint8)

    (axes,) = visualizer.plot_memory_timeline(save_path="plots/timeline.png").axes
    equal(max(axes.lines[0].get_ydata()) * MIB, profiler.results[1].peak_rss)
    equal(plt.imread("plots/timeline.png").shape, (450, 1000, 4))
    (axes,) = visualizer.plot_function_comparison(save_path="bars.png").axes
    equal([bar.get_width() * MIB for bar in axes.patches], list(map(rise, profiler.results)))
