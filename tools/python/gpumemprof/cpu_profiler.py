"""The profiler and the tracker, on the process's resident memory."""

from __future__ import annotations

from typing import Any

from .profiler import GPUMemoryProfiler
from .tracker import MemoryTracker


class CPUMemoryProfiler(GPUMemoryProfiler):
    """Peaks are the kernel's own high-water mark, so they include the briefest spike."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CPUMemoryTracker(MemoryTracker):
    """Percentages are of the cgroup's limit, or else of the machine's memory."""

    def __init__(
        self,
        sampling_interval: float = 0.5,
        max_events: int = 10000,
        enable_alerts: bool = True,
        **flight_recorder: Any,
    ) -> None:
        super().__init__("cpu", sampling_interval, max_events, enable_alerts, **flight_recorder)
