"""Reads the levels in a file of events or samples, for plots. Any documented layout will do."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._charts import MIB, Chart, remarks
from ._engine import Json

ALLOCATED = ("memory_allocated", "allocator_allocated_bytes", "allocated_memory", "rss")
RESERVED = ("memory_reserved", "allocator_reserved_bytes", "reserved_memory")
TIMES = {"timestamp": 1.0, "timestamp_ns": 1e-9}


def _csv_rows(text: str) -> list[Json]:
    lines = text.splitlines(keepends=True)
    for at, line in enumerate(lines):
        if "timestamp" in line.lower():  # what comes before is a title
            delimiter = max(",;\t", key=line.count)
            return list(csv.DictReader(io.StringIO("".join(lines[at:])), delimiter=delimiter))
    return []


def _json_rows(data: Any) -> list[Json]:
    if isinstance(data, dict) and "memory_usage" in data:  # tfmemprof's, in MB
        return [
            {"timestamp": time, "memory_allocated": size * MIB, "metadata": data}
            for time, size in zip(data.get("timestamps", ()), data["memory_usage"])
            if size is not None
        ]
    if isinstance(data, dict):
        rows = data.get("events") or data.get("snapshots") or []
        return [{"metadata": data, **row} for row in rows if isinstance(row, dict)]
    return [row for row in data if isinstance(row, dict)]


def _rows(path: Path) -> Iterator[Json]:
    data = path.read_bytes()
    is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    try:
        rows = _json_rows(json.loads(text)) if text.lstrip()[:1] in ("[", "{") else _csv_rows(text)
    except (ValueError, TypeError, csv.Error) as error:
        raise ValueError(f"{path} is damaged: {error}. Export it again.") from error
    for row in rows:
        yield {str(key).strip().lower(): value for key, value in row.items()}


def _number(row: Json, *keys: str) -> float | None:
    for key in keys:
        try:
            number = float(str(row[key]).replace(",", "."))
        except (KeyError, ValueError):
            continue
        if math.isfinite(number):
            return number
    return None


def _details(row: Json) -> Json:
    """A row with its metadata, which in CSV is text."""
    metadata = row.get("metadata")
    try:
        metadata = json.loads(metadata) if isinstance(metadata, str) else metadata
    except ValueError:
        metadata = None
    return {**metadata, **row} if isinstance(metadata, dict) else row


def _title(row: Json) -> str:
    index = _number(row, "device_id")
    device = row.get("device") or (
        "" if index is None else "cpu" if index < 0 else f"GPU {index:g}"
    )
    return ", ".join(filter(None, [str(device), row.get("pid") and f"pid {row['pid']}"]))


def _chart(title: str, points: list[tuple[float, float, Json]], start: float) -> Chart:
    points.sort(key=lambda point: point[0])
    rows = [row for _, _, row in points]
    levels = {"allocated": [size for _, size, _ in points]}
    reserved = [_number(row, *RESERVED) for row in rows]
    if None not in reserved:
        levels["reserved"] = [size or 0 for size in reserved]
    capacity = _number(rows[-1], "device_total_bytes")
    ooms = [time - start for time, _, row in points if _number(row, "requested_bytes")]
    return Chart(
        title, [time - start for time, _, _ in points], dict(levels), int(capacity or 0), ooms
    )


def charts_in(path: Path) -> list[tuple[Chart, str]]:
    """One for each process and device, with what must be said of it."""
    series: dict[str, list[tuple[float, float, Json]]] = {}
    is_simulated = is_incomplete = False
    for row in map(_details, _rows(path)):
        times = [
            time * unit for key, unit in TIMES.items() if (time := _number(row, key)) is not None
        ]
        size = _number(row, *ALLOCATED)
        if times and size is not None:
            series.setdefault(_title(row), []).append((times[0], size, row))
        is_simulated |= str(row.get("simulated")).lower() == "true"
        is_incomplete |= str(row.get("complete")).lower() == "false" or bool(
            _number(row, "lost_events")
        )
    if not series:
        raise ValueError(
            f"{path} has no row with a timestamp and allocated bytes. Give a run folder, or a "
            "file from `gpumemprof track`, `monitor` or `export`."
        )
    start = min(point[0] for points in series.values() for point in points)
    remark = remarks(is_simulated, not is_incomplete)
    return [
        (_chart(f"{title or 'memory'}: {path.name}", points, start), remark)
        for title, points in series.items()
    ]
