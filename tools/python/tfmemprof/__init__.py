"""gpumemprof under the names that TensorFlow users know. Sizes here are in MB, 1024-based."""

from gpumemprof import ProfilerError, run_folder, step

from .profiler import MemorySnapshot, ProfileResult, TFMemoryProfiler
from .tracker import TensorFlowMemoryTracker, TrackingResult

__all__ = [
    "MemorySnapshot",
    "ProfileResult",
    "ProfilerError",
    "TFMemoryProfiler",
    "TensorFlowMemoryTracker",
    "TrackingResult",
    "run_folder",
    "step",
]
