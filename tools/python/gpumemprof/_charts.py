"""Draws timelines with matplotlib, which is imported only here and only when needed."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._engine import Json

MIB = 1 << 20
MOST_LABEL_CHARACTERS = 90


class Chart(NamedTuple):
    """Each level holds from its time until the next."""

    title: str
    seconds: Sequence[float]
    levels: dict[str, Sequence[float]]  # bytes; the first is filled
    capacity_bytes: int | None = None
    oom_seconds: Sequence[float] = ()


def import_matplotlib(name: str) -> Any:
    try:
        return importlib.import_module(f"matplotlib.{name}")
    except ImportError as error:
        raise ImportError(
            "plots need matplotlib. Run `pip install matplotlib`, or install the viz extra."
        ) from error


def plain(text: str) -> str:
    """Users' text as a label, which would otherwise be read as mathematics."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    cut = text[:MOST_LABEL_CHARACTERS] + "..." * (len(text) > MOST_LABEL_CHARACTERS)
    return cut.replace("$", r"\$")


def remarks(is_simulated: bool, is_complete: bool) -> str:
    return " (simulated GPU)" * is_simulated + " (incomplete)" * (not is_complete)


def _chart_of(title: str, timeline: Json, lines: dict[str, tuple[str, Any]], end: float) -> Chart:
    """`lines` gives each label's key in the timeline, and its level since the timeline ended."""
    levels: dict[str, Sequence[float]] = {
        label: [*timeline[key], last or 0, last or 0]
        for label, (key, last) in lines.items()
        if timeline[key]
    }
    count = max(map(len, levels.values()), default=0)
    seconds = [timeline["start_s"] + at * timeline["span_ns"] / 1e9 for at in range(count)]
    if seconds:
        seconds[-1] = max(seconds[-2], end)
    return Chart(title, seconds, levels)


def charts_of(process: Json) -> dict[str, Chart]:
    """By device, from a process in the JSON report. "host" is its resident memory."""
    who = f"pid {process['pid']}" if process["rank"] is None else f"rank {process['rank']}"
    who, end = f"{process['command'] or 'process'}, {who}", process["duration_s"] or 0
    charts = {}
    for device in process["devices"]:
        name = device["device"]
        lines = {
            "allocated": ("allocated_bytes", device["live_bytes"]),
            "reserved": ("reserved_bytes", device["reserved_bytes"]),
        }
        charts[name] = _chart_of(f"{name}: {who}", device["timeline"], lines, end)._replace(
            capacity_bytes=device["capacity_bytes"],
            oom_seconds=[oom["time_s"] for oom in process["ooms"] if oom["device"] == name],
        )
    sampled = process["sampled"]
    lines = {"RSS (sampled)": ("rss_bytes", sampled["rss_bytes"])}
    charts["host"] = _chart_of(f"host: {who}", sampled["timeline"], lines, end)
    return {name: chart for name, chart in charts.items() if chart.seconds}


def draw(axes: Any, chart: Chart, remark: str = "") -> None:
    highest = 0.0
    for position, (label, levels) in enumerate(chart.levels.items()):
        sizes = [level / MIB for level in levels]
        highest = max(highest, *sizes)
        legend = f"{label}, peak {max(sizes):,.1f} MiB"
        marker = "o" if len(sizes) == 1 else None
        axes.step(chart.seconds, sizes, where="post", label=legend, marker=marker, zorder=-position)
        if position == 0:
            axes.fill_between(chart.seconds, sizes, step="post", alpha=0.25)
    # A far larger card would flatten the rest.
    if chart.capacity_bytes and chart.capacity_bytes / MIB < 4 * highest:
        axes.axhline(chart.capacity_bytes / MIB, color="gray", linestyle=":", label="capacity")
    for position, time in enumerate(chart.oom_seconds):
        axes.axvline(time, color="red", label=None if position else "out of memory")
    axes.set_title(plain(chart.title) + remark, loc="left")
    axes.set(xlabel="Time (s)", ylabel="Memory (MiB)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
