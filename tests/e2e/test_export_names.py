"""Whatever a file, function or region is called, it stays text in every export."""

import json
import sys
import textwrap

import pytest
from exported import (
    events_of,
    export,
    folded_of,
    memory_viz,
    perfetto,
    pprof,
    read_with,
    rows_of,
    snapshot_of,
)
from harness import MIB, PROGRAMS, Profiler

# Each name; as JSON has it, if it differs; and as the formats for viewers have it.
NAMES = [
    (b"</script><b>x", None, None),
    (b"=1+1", None, None),
    (b"+1", None, None),
    (b"-1", None, None),
    (b" @SUM(A1)", None, None),
    (b"say \"a,b\" 'c' \\ d", None, None),
    (b"a;=1+1 42", None, None),
    ("größe 大".encode(), None, None),
    (b"\x1b[2Jclear\x07", None, "\\x1b[2Jclear\\x07"),
    (b"\t=1\r\nline 7", None, "\\x09=1\\x0d\\x0aline 7"),
    ("\x9b2J\u202egnp".encode(), None, "\\xc2\\x9b2J\\xe2\\x80\\xaegnp"),
    (b"caf\xe9\xff", "caf\\xe9\\xff", "caf\\xe9\\xff"),
]
IN_JSON = [in_json or raw.decode() for raw, in_json, _ in NAMES]
PLAIN = [plain or raw.decode() for raw, _, plain in NAMES]

JOB = f"""
    import os, sys
    sys.path.insert(0, {str(PROGRAMS)!r})
    from export_steps import begin, library, take

    take(1)
    for name in {[raw for raw, _, _ in NAMES]}:
        region, text = begin(name), os.fsdecode(name)
        take.__code__ = take.__code__.replace(co_filename=text, co_name=text, co_qualname=text)
        take(2)
        library.gpumemprof_v1_region_end(region)
"""


@pytest.fixture(scope="module")
def run(build, tmp_path_factory, cuda_include):
    profiler = Profiler(build, tmp_path_factory.mktemp("names"), cuda_include)
    return profiler.run(sys.executable, "-B", "-c", textwrap.dedent(JOB))


def made(run, name):
    """An export that is valid UTF-8, and safe to print."""
    path = export(run.profiler, name, run.folder)
    assert path.read_bytes().decode().replace("\n", "").isprintable()
    return path


def named_in(rows):
    """The files, the functions and the regions."""
    blocks = [row for row in rows if row["event_type"] == "allocation"][1:]
    return [
        [row["context"].rpartition(":")[0] for row in blocks],
        [row.get("metadata", row)["function"] for row in blocks],
        [row["context"] for row in rows if row["event_type"] == "region_end"],
    ]


def test_in_json(run):
    assert named_in(json.loads(made(run, "json").read_text())) == [IN_JSON] * 3


def test_in_telemetry(run):
    assert named_in(read_with("stormlog", made(run, "telemetry.json"))) == [IN_JSON] * 3


def test_in_csv_where_none_is_a_formula(run):
    cells = [f"'{name}" if name.lstrip()[0] in "=+-@" else name for name in PLAIN]
    rows = rows_of(made(run, "telemetry.csv"))
    rows = [{**row, "metadata": json.loads(row["metadata"])} for row in rows]

    assert cells[1] == "'=1+1"
    assert named_in(rows_of(made(run, "csv"))) == [cells] * 3
    assert named_in(rows) == [cells, IN_JSON, cells]


def test_in_a_trace(run):
    path = made(run, "trace.json")
    blocks = events_of(path, cat="allocation")[1:]
    (regions,) = perfetto(path, "select name from slice where category = 'region' order by ts")

    assert [block["name"].rpartition(":")[0] for block in blocks] == PLAIN
    assert [block["args"]["function"] for block in blocks] == PLAIN
    assert [region["name"] for region in events_of(path, cat="region")] == PLAIN
    # Perfetto 52 undoes JSON's escapes only in a string that holds a quote.
    assert [name.replace("\\\\", "\\") for (name,) in regions] == PLAIN


def test_in_a_snapshot(run, current_torch):
    snapshot = snapshot_of(export(run.profiler, "pickle", run.folder))
    blocks = [entry for entry in snapshot["device_traces"][0] if entry["action"] == "alloc"]
    frames = [block["frames"][0] for block in blocks[1:]]

    assert [frame["filename"] for frame in frames] == [frame["name"] for frame in frames] == PLAIN
    assert "<b>" not in memory_viz(current_torch).trace_plot(snapshot)


def test_in_pprof(run):
    text = pprof(export(run.profiler, "pprof", run.folder), "-raw")

    assert text.replace("\n", "").isprintable()
    assert [name for name in PLAIN if f" {name} {name}:" not in text] == []


def test_in_folded_stacks(run):
    stacks = folded_of(made(run, "folded"))
    leaves = [stack[-1] for stack, size in stacks.items() if size == 2 * MIB]

    assert {len(stack) for stack in stacks} == {3}
    assert sorted(leaf.rpartition(":")[0] for leaf in leaves) == sorted(
        f"{name} ({name}".replace(";", "\\x3b") for name in PLAIN
    )
