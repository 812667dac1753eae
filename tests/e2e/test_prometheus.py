"""The collector's file of metrics, as Prometheus's own parser reads it."""

import os
import sys

from exported import read_with
from harness import GIB, MIB, PROGRAMS, wait_until
from live_job import LiveJob, bare_and_wrapped, puppet

SCRIPT = PROGRAMS / "export_steps.py"


def samples_in(*paths):
    """Like node_exporter, refuses a series that comes twice."""
    samples = [sample for path in paths for sample in read_with("prometheus", path)]
    series = [sorted({**sample, "value": ""}.items()) for sample in samples]
    assert len(set(map(tuple, series))) == len(series)
    return samples


def values_of(samples, **labels):
    chosen = [sample for sample in samples if labels.items() <= sample.items()]
    values = {sample["name"].removeprefix("gpumemprof_"): sample["value"] for sample in chosen}
    assert len(values) == len(chosen)
    return values


@bare_and_wrapped
def test_the_file_follows_a_live_job_and_keeps_its_peak_and_its_oom(profiler, bare):
    steps = ["weights=64", "wait", "batch=32", "batch=2048", "wait"]
    env = {"GPUMEMPROF_PROMETHEUS": "metrics", "RANK": 3}

    def once(text):
        files = (profiler.folder / "metrics").glob
        return wait_until(lambda: [each for each in files("*") if is_ready(each, text)])[0]

    def is_ready(path, text):
        return path.suffix == ".prom" and text in path.read_text()

    with LiveJob(profiler, *steps, bare=bare, env=env, popen={"umask": 0o077}) as job:
        path = once(f" {64 * MIB}\n")
        with path.open() as reader:
            job.advance()
            once(f" {96 * MIB}\n")
            assert f" {96 * MIB}\n" not in reader.read(), "it was rewritten in place"
        labels = {"pid": str(job.pid), "rank": "3", "simulated": "true"}
        wait_until(lambda: values_of(samples_in(path), **labels)["ooms_total"])
        live = values_of(samples_in(path), **labels)
        job.finish()

    assert live["allocated_bytes"] == live["reserved_bytes"] == 96 * MIB
    assert (live["running"], live["capacity_bytes"], live["allocations_total"]) == (1, GIB, 2)
    assert live["rss_bytes"] > 0
    wait_until(lambda: not values_of(samples_in(path), **labels)["running"])
    ended = values_of(samples_in(path), **labels)
    assert (ended["peak_allocated_bytes"], ended["ooms_total"]) == (96 * MIB, 1)
    assert "allocated_bytes" not in ended
    assert path.stat().st_mode & 0o777 == 0o644


def test_ranks_and_runs_share_a_folder(profiler):
    folder = profiler.folder / "metrics"
    ranks = "; ".join(f"RANK={n} {sys.executable} {SCRIPT} 20 {n} & true" for n in (0, 1))
    options = ["--prometheus", folder, "--simulate-devices", "2"]
    runs = [profiler.run("sh", "-c", f"{ranks}; wait", options=options) for _ in range(2)]
    files = list(folder.iterdir())
    samples = samples_in(*files)

    assert len(files) == 2
    assert all(os.uname().nodename in path.name for path in files)
    for run in runs:
        for rank, peak in enumerate([64 + 48, 128 + 48]):
            values = values_of(samples, run=str(run.folder), rank=str(rank), device=f"cuda:{rank}")
            assert (values["peak_allocated_bytes"], values["step"]) == (peak * MIB, 20)


def test_a_leak_is_a_metric(profiler):
    source = f"""
        import glob, pathlib, sys, time
        sys.path.insert(0, {str(PROGRAMS)!r})
        from export_steps import library, take

        for step in range(30):
            take(2)
            library.gpumemprof_v1_step()
        while not any("}} 30\\n" in open(path).read() for path in glob.glob("metrics/*.prom")):
            time.sleep(0.05)
        print(open(*glob.glob("metrics/*.prom")).read())
    """
    script = profiler.write("job.py", source)
    run = profiler.run(sys.executable, "-B", script, options=["--prometheus", "metrics"])
    samples = samples_in(profiler.write("seen.prom", run.stdout))

    assert values_of(samples, device="cuda:0")["leak_per_step_bytes"] == 2 * MIB


def test_only_this_hosts_stale_files_are_removed(profiler):
    host, run = os.uname().nodename, "0123456789abcdef"
    names = [f"gpumemprof-{host}-{run}", f"gpumemprof-{host}-b-{run}", f"gpumemprof-{host}-notes"]
    stale, *others = [profiler.write(f"metrics/{name}.prom", "") for name in names]
    for path in (stale, *others):
        os.utime(path, (0, 0))
    fresh = profiler.write(f"metrics/gpumemprof-{host}-{run[::-1]}.prom", "")
    profiler.run(puppet(profiler), "weights=1", options=["--prometheus", "metrics"])

    assert [path.exists() for path in (stale, fresh, *others)] == [False, True, True, True]


def test_a_run_folders_name_stays_text(profiler):
    folder = profiler.folder / os.fsdecode(b'a"} 1\nup{b="\\\x1b\xff')
    options = ["--prometheus", "metrics", "--quiet"]
    with LiveJob(profiler, "weights=1", "wait", folder=folder, options=options) as job:
        job.finish()
    samples = samples_in(*(profiler.folder / "metrics").iterdir())

    expected = f'{profiler.folder}/a"}} 1\\x0aup{{b="\\\\x1b\\xff'
    assert {sample["run"] for sample in samples} == {expected}


@bare_and_wrapped
def test_a_folder_that_cannot_be_written_is_told_once_and_the_job_goes_on(profiler, bare):
    env = {"GPUMEMPROF_PROMETHEUS": profiler.write("file", "")}
    with LiveJob(profiler, "weights=64", "wait", bare=bare, env=env) as job:
        run = job.finish()

    assert run.stderr.count("cannot write metrics") == 1
    assert "Not a directory" in run.stderr
    assert run.process()["devices"][0]["peak_allocated_bytes"] == 64 * MIB


def test_a_short_job_is_told_of_a_failure_from_before_it_attached(profiler):
    metrics = profiler.folder / "metrics"
    with LiveJob(profiler, "wait", "weights=64", options=["--prometheus", metrics]) as job:
        wait_until(lambda: list(metrics.glob("*.prom")))
        metrics.rename(profiler.folder / "moved")
        (log,) = job.folder.glob("*.log")
        wait_until(lambda: "cannot write metrics" in log.read_text())
        run = job.finish()

    assert run.stderr.count("cannot write metrics") == 1
