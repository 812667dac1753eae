"""Decides when a tracker raises an alert: as a threshold is crossed, never again at each poll."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

from . import _devices, _host
from ._meter import Meter, Span, Usage
from .utils import format_bytes

REARM_SHARE = 0.95  # usage must fall this far below a threshold before crossing it counts again
FINDINGS_EVERY_NS = 10**9  # they take the collector time in proportion to the live blocks
LEAST_STRANDED_SHARE = 0.05  # of the card: any small pool is mostly idle
RISES_OF_A_LEAK = 8
HOST_NOISE_BYTES = 2 * _host.NOISE_BYTES

# Each threshold's default and its highest value.
THRESHOLDS = {
    "memory_warning_percent": (80.0, 100),
    "memory_critical_percent": (95.0, 100),
    "memory_leak_threshold": (100 << 20, 1 << 62),
    "fragmentation_threshold": (0.3, 1),
}


class Alert(NamedTuple):
    event_type: str
    context: str
    metadata: dict[str, Any]


class Alerts:
    def __init__(self, meter: Meter) -> None:
        self.thresholds: dict[str, float] = {name: row[0] for name, row in THRESHOLDS.items()}
        self._meter = meter
        self._capacity: int | None = None
        self.restart()

    def restart(self) -> None:
        self._raised: set[object] = set()
        self._findings_ns = self._rises = self._risen_bytes = 0

    def set_threshold(self, name: str, value: float) -> None:
        if name not in THRESHOLDS:
            raise ValueError(
                f"there is no threshold {name!r}. Choose from {', '.join(THRESHOLDS)}."
            )
        most = THRESHOLDS[name][1]
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= most:
            raise ValueError(f"{name} must be a number from 0 to {most}, not {value!r}.")
        self.thresholds[name] = value

    def capacity(self, index: int | None) -> int | None:
        """A GPU's is unknown until it has been used."""
        if self._capacity is None and self._meter.is_host:
            self._capacity = _host.limit_bytes()
        elif self._capacity is None:
            devices = self._meter.engine.query("levels")["devices"]
            self._capacity = _devices.find(devices, index).get("capacity_bytes")
        return self._capacity

    def _crosses(self, key: object, value: float, threshold: float) -> bool:
        if value < threshold * REARM_SHARE:
            self._raised.discard(key)
        if value < threshold or key in self._raised:
            return False
        self._raised.add(key)
        return True

    def check(self, span: Span, usage: Usage, is_last: bool) -> list[Alert]:
        capacity = self.capacity(span.index) if usage.peak.reserved else None
        if not capacity:
            return []
        alerts = self._check_usage(usage.peak.allocated, capacity)
        if self._meter.is_host:
            return alerts + self._check_growth(usage.after.allocated - usage.before.allocated)
        if is_last or span.ended_ns - self._findings_ns >= FINDINGS_EVERY_NS:
            self._findings_ns = span.ended_ns
            found = _devices.find(self._meter.engine.query("findings")["devices"], span.index)
            alerts += self._check_leaks(found.get("leaks", []))
            alerts += self._check_fragmentation(found, usage, capacity)
        return alerts

    def _check_usage(self, used_bytes: int, capacity: int) -> list[Alert]:
        percent = 100 * used_bytes / capacity
        text = f"Memory usage reached {percent:.1f}%: {format_bytes(used_bytes)}"
        text += f" of {format_bytes(capacity)}"
        return [
            Alert(kind, text, {"threshold": name, "usage_percent": percent})
            for kind in ("warning", "critical")
            for name in [f"memory_{kind}_percent"]
            if self._crosses(name, percent, self.thresholds[name])
        ]

    def _check_leaks(self, leaks: list[dict[str, Any]]) -> list[Alert]:
        name = "memory_leak_threshold"
        return [
            Alert("warning", f"A leak: {leak['text']}", {"threshold": name, **leak})
            for leak in leaks
            if self._crosses((leak["file"], leak["line"]), leak["bytes"], self.thresholds[name])
        ]

    def _check_growth(self, change_bytes: int) -> list[Alert]:
        """Resident memory has no lines, so all that can be told is that it keeps rising."""
        name = "memory_leak_threshold"
        if change_bytes < -HOST_NOISE_BYTES:
            self._rises = self._risen_bytes = 0
        else:
            self._rises += change_bytes > 0
            self._risen_bytes += change_bytes
        steady_bytes = self._risen_bytes if self._rises >= RISES_OF_A_LEAK else -1
        if not self._crosses(name, steady_bytes, self.thresholds[name]):
            return []
        text = f"RSS has risen by {format_bytes(steady_bytes)} without falling"
        return [Alert("warning", text, {"threshold": name, "bytes": steady_bytes})]

    def _check_fragmentation(
        self, found: dict[str, Any], usage: Usage, capacity: int
    ) -> list[Alert]:
        name = "fragmentation_threshold"
        # Room that the job used since the last poll is not stranded.
        stranded = min(found.get("stranded_bytes", 0), usage.peak.reserved - usage.peak.allocated)
        share = (
            stranded / usage.peak.reserved if stranded >= capacity * LEAST_STRANDED_SHARE else -1
        )
        if not self._crosses(name, share, self.thresholds[name]):
            return []
        text = f"Fragmentation: {format_bytes(stranded)} is idle in segments that are partly in use"
        return [Alert("warning", text, {"threshold": name, "fragmentation": share})]
