"""Sound PyTorch jobs: no false alarm, and breakdowns that agree with PyTorch's own figures."""

import collections
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import MIB, Profiler, Run, device_of, line_of
from programs.driver_support import started

CASES = Path(__file__).parent / "cases"
SCRIPT = CASES / "healthy_patterns.py"
QUIET = [
    "flush_and_retry",
    "state_that_appears_once",
    "state_that_appears_late",
    "bounded_cache",
    "cache_that_stops_admitting",
    "gradient_accumulation",
    "periodic_validation",
    "varying_batches",
    "batches_sorted_by_size",
    "one_step_of_a_deep_model",
]
SEARCHES = ["batch_size_search", "workspace_search"]


@dataclass
class Pattern:
    run: Run
    process: dict
    stats: dict
    segments: list

    @property
    def device(self):
        return device_of(self.process)

    def text(self, *options):
        pid = self.process["pid"]
        return self.run.profiler.command("report", "--pid", pid, *options, self.run.folder).stdout


@pytest.fixture(scope="module")
def patterns(current_torch, build, cuda_include, tmp_path_factory):
    profiler = Profiler(build, tmp_path_factory.mktemp("healthy"), cuda_include)
    found = {}
    # To fill its pools, that job keeps a tensor each time round a loop. So it runs apart.
    for names in [*QUIET, *SEARCHES, "modules"], ["pools"]:
        run = profiler.run(current_torch, SCRIPT, *names)
        by_pid = {process["pid"]: process for process in run.report()["processes"]}
        for each in map(json.loads, run.stdout.splitlines()):
            found[each["name"]] = Pattern(run, by_pid[each["pid"]], each["stats"], each["segments"])
    return found


# ---- No false alarm


@pytest.mark.parametrize("name", QUIET + SEARCHES)
def test_a_healthy_pattern_has_no_leak_and_no_fatal_oom(patterns, name):
    pattern = patterns[name]
    assert pattern.device["peak_allocated_bytes"] == pattern.stats["allocated_bytes.all.peak"]
    assert (pattern.device["leaks"], pattern.device["forecast"]) == ([], None)
    outcomes = [oom["outcome"] for oom in pattern.process["ooms"]]
    assert outcomes == (["caught"] if name in SEARCHES else [])


@pytest.mark.parametrize("name", QUIET + SEARCHES)
def test_a_healthy_pattern_raises_no_leak_alert(patterns, name):
    assert [alert for alert in patterns[name].process["alerts"] if alert["kind"] == "leak"] == []


def test_healthy_jobs_pass_the_leak_check(patterns):
    run = patterns["bounded_cache"].run
    assert run.profiler.command("check", "--no-leaks", run.folder).stderr == ""


def test_a_forked_worker_that_keeps_growing_fails_the_leak_check(patterns):
    run = patterns["pools"].run
    result = run.profiler.command("check", "--no-leaks", run.folder, status=3)
    assert f"{SCRIPT.name}:{line_of(SCRIPT, '# the blocks')} keeps" in result.stdout


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("state_that_appears_once", 40),
        ("state_that_appears_late", 40),
        ("bounded_cache", 100),
        ("varying_batches", 60),
        ("batches_sorted_by_size", 40),
    ],
)
def test_steps_are_counted(patterns, name, steps):
    assert patterns[name].device["steps"] == steps


def test_a_deep_models_layers_are_not_steps(patterns):
    assert patterns["one_step_of_a_deep_model"].device["steps"] <= 1


def test_a_failure_that_flushing_the_cache_cures_is_only_counted(patterns):
    pattern = patterns["flush_and_retry"]
    assert pattern.device["retries"] == pattern.stats["num_alloc_retries"] > 20
    assert pattern.process["dump"] is None


@pytest.mark.parametrize(
    ("name", "marker", "count", "last_mib"),
    [
        ("batch_size_search", "# the attempt", 500, 2050),
        ("workspace_search", "# the workspace", 100, 1024),
    ],
)
def test_caught_ooms_are_counted_and_leave_one_small_dump(patterns, name, marker, count, last_mib):
    pattern = patterns[name]
    (oom,) = pattern.process["ooms"]
    assert oom["count"] == pattern.stats["num_ooms"] == count
    assert (oom["site"]["line"], oom["requested_bytes"]) == (
        line_of(SCRIPT, marker),
        last_mib * MIB,
    )

    (dump,) = [each for each in pattern.run.dumps() if f"_{pattern.process['pid']}_" in each.name]
    assert json.loads((dump / "metadata.json").read_text())["requested_bytes"] == last_mib * MIB
    assert sum(file.stat().st_size for file in dump.iterdir()) < 4 * MIB


# ---- Breakdowns


@pytest.mark.parametrize("variant", ["small_batch", "large_batch", "llama"])
def test_a_transformers_categories_match_its_tensors(profiler, current_torch, variant):
    script = CASES / "healthy_transformer.py"
    with started(profiler, current_torch, script, variant, simulate="8G") as job:
        sizes = job.pause()
        (process,) = [each for each in job.processes().values() if each["devices"]]
        job.resume()
        run = job.finish()

    after_a_step, ended = device_of(process), device_of(run.process())
    assert sizes["optimizer_state"] >= 2 * sizes["gradients"] == 2 * sizes["parameters"] > 300 * MIB
    for categories, total in [
        (after_a_step["live_categories"], after_a_step["live_bytes"]),
        (after_a_step["peak_categories"], after_a_step["peak_allocated_bytes"]),
        (ended["peak_categories"], ended["peak_allocated_bytes"]),
    ]:
        assert {name: categories[name] for name in sizes} == pytest.approx(sizes, rel=0.01)
        assert sum(categories.values()) == total
    assert (ended["steps"], ended["leaks"]) == (4, [])
    if variant == "large_batch":
        assert max(ended["peak_categories"], key=ended["peak_categories"].get) == "activations"


def test_the_peak_is_broken_down_by_module_class(patterns):
    pattern = patterns["modules"]
    modules = {row["module"]: row["bytes"] for row in pattern.device["peak_modules"]}
    assert (modules["Wide"], modules["Narrow"]) == (48 * MIB, 8 * MIB)
    assert "Branches" not in modules
    text = pattern.text("--by", "module")
    assert text.index("Wide") < text.index("Narrow")


def test_the_peak_is_broken_down_by_op(profiler, current_torch):
    """Not in a forked child, which has too few native frames to name an op."""
    source = "import torch; x = torch.empty(1 << 20, device=0); x.repeat(12), x * 2, x * 2"
    run = profiler.run(current_torch, "-c", source)
    rows = profiler.command("report", "--by", "op", run.folder).stdout.splitlines()
    assert any("repeat" in row and "48.0 MiB" in row for row in rows)
    assert any("mul" in row and "8.0" in row for row in rows)


def test_the_segment_map_names_the_line_that_pins_segments(patterns):
    text = patterns["pools"].text("--segments", "--at", "end")
    pinning = f"{SCRIPT.name}:{line_of(SCRIPT, '# the blocks')}"
    assert text.count(pinning) > 3


@pytest.mark.parametrize("name", ["pools", "varying_batches", "flush_and_retry"])
@pytest.mark.parametrize("size_class", ["small", "large"])
def test_pools_add_up_to_pytorchs_memory_stats(patterns, name, size_class):
    pattern = patterns[name]
    pools = [pool for pool in pattern.device["pools"] if pool["size_class"] == size_class]
    names = {
        "segments": "segment",
        "reserved_bytes": "reserved_bytes",
        "live_bytes": "allocated_bytes",
    }
    assert {ours: sum(pool[ours] for pool in pools) for ours in names} == {
        ours: pattern.stats[f"{theirs}.{size_class}_pool.current"] for ours, theirs in names.items()
    }


def test_each_streams_pools_match_pytorchs_snapshot(patterns):
    pattern = patterns["pools"]
    idle = collections.defaultdict(list)
    for segment in pattern.segments:
        sizes = [size for state, size in segment["blocks"] if state == "inactive"]
        idle[segment["stream"], segment["segment_type"]] += sizes
    expected = [(kind, sum(sizes), max(sizes)) for (_, kind), sizes in idle.items()]

    pools = pattern.device["pools"]
    found = [
        (pool["size_class"], pool["idle_bytes"], pool["largest_free_block_bytes"]) for pool in pools
    ]
    assert sorted(found) == sorted(expected)
    assert len(pools) == 4
    assert len({pool["stream"] for pool in pools}) == 2
    assert not any(pool["graph"] for pool in pools)
    text = pattern.text("--pools", "--at", "end")
    assert "small" in text
    assert "large" in text
