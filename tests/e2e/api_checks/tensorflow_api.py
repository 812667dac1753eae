"""Real TensorFlow on the CPU, with the allocator that it uses on a GPU."""

import contextlib
import gc
import io
import re
import sys
import threading
from unittest import mock

import gpumemprof
import tfmemprof
from expect import MIB, equal, near, next_line, raises, wait_until
from gpumemprof import _devices, samples

EARLY = gpumemprof.CPUMemoryProfiler()  # so that TensorFlow is loaded after the hooks are in

import tensorflow as tf  # noqa: E402

tf.config.set_visible_devices([], "GPU")


def check_the_cpu_tracker():
    tracker = gpumemprof.CPUMemoryTracker(sampling_interval=0.5)
    tf.matmul(tf.ones([8, 8]), tf.ones([8, 8]))  # loads the kernels
    tracker.start_tracking()
    with tf.device("/CPU:0"):
        left, right = tf.ones([4096, 4096]), tf.ones([4096, 8])
        product = tf.matmul(left, right)
    tracker.stop_tracking()

    equal(float(product[0, 0]), 4096)
    near(tracker.get_statistics()["peak_memory"] - tracker.events[0].memory_allocated, 68, 8)


def check_regions_have_tensors_and_lines():
    profiler = tfmemprof.TFMemoryProfiler()

    @profiler.profile_function
    def grow():
        return tf.fill([8192, 4096], 1.0)

    before = profiler.capture_snapshot("before")
    with profiler.profile_context("sum") as result:
        line = next_line()
        _total = tf.add(tf.fill([1024, 1024], 1.0), 1.0)
    large = grow()
    after = profiler.capture_snapshot("after")

    equal((large.shape, profiler.device), ((8192, 4096), "/CPU:0"))
    equal((result.top_lines()[0].line, result.top_lines()[0].bytes // MIB), (line, 8))
    equal(profiler.results[1].top_lines()[0].bytes // MIB, 128)
    near((after.cpu_memory_mb - before.cpu_memory_mb) * MIB, 128, 12)
    equal(profiler.profile_function(tf.zeros, [4]).function_name, "zeros")

    results = profiler.get_results()
    near(results.peak_memory_mb * MIB, after.cpu_memory_mb)
    assert before.cpu_memory_mb - 4 < results.average_memory_mb < results.peak_memory_mb
    equal(results.total_allocations, sum(each.tensors_created for each in profiler.results))
    assert results.duration >= sum(each.execution_time for each in profiler.results)
    equal([snapshot.name for snapshot in results.snapshots], ["before", "after"])
    equal(results.function_profiles["grow"]["calls"], 1)


def check_a_dropped_profiler_stops_its_thread():
    tfmemprof.TFMemoryProfiler()
    gc.collect()
    wait_until(lambda: "gpumemprof" not in [thread.name for thread in threading.enumerate()])


def check_the_tracker_alerts_once():
    tracker, heard = tfmemprof.TensorFlowMemoryTracker(sampling_interval=0.005), []
    start_mb = tracker.get_current_memory()
    tracker.set_alert_threshold(start_mb + 100)
    tracker.add_alert_callback(heard.append)
    tracker.start_tracking()
    _kept = b"x" * (150 * MIB)
    wait_until(lambda: heard)
    for _ in range(5):
        tracker.get_tracking_results()
    results = tracker.stop_tracking()

    near((results.peak_memory - start_mb) * MIB, 150)
    equal((results.alerts, len(heard)), (heard, 1))
    equal(results.duration, results.timestamps[-1] - results.timestamps[0])
    equal(len(results.memory_usage), len(results.timestamps))
    assert start_mb < results.average_memory < results.peak_memory


def check_a_gpus_region_would_wait_through_tensorflow():
    real = tf.test.experimental.sync_devices
    with mock.patch.object(tf.test.experimental, "sync_devices", wraps=real) as wait:
        _devices.wait(0)
        tf.function(lambda: _devices.wait(0), autograph=False)()  # nothing runs while tracing
    equal(wait.call_count, 1)


def check_missing_devices_get_a_clear_error():
    with raises(tfmemprof.ProfilerError, "no GPU is available"):
        tfmemprof.TFMemoryProfiler(device="/GPU:0")
    with raises(tfmemprof.ProfilerError, "Apple's MPS"):
        tfmemprof.TensorFlowMemoryTracker(device="mps")
    assert "torch" not in sys.modules


def check_the_sample():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        equal(samples.tensorflow(), 0)
    assert int(re.search(r"Total allocations: (\d+)", output.getvalue())[1]) >= 3 * samples.STEPS
