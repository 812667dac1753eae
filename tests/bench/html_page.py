"""Measures the HTML report of a long run: its size, and how soon a browser makes it usable."""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/e2e"))

import harness  # noqa: E402
from browser import Browser, find_chromium  # noqa: E402
from harness import MIB, Profiler, device_of  # noqa: E402
from live_job import INCLUDE, libc10  # noqa: E402

MOST_BYTES, MOST_SECONDS = 5 * MIB, 2
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def timed(action, *arguments):
    start = time.monotonic()
    action(*arguments)
    return time.monotonic() - start


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def export(profiler, allocations):
    harness.TIMEOUT = 3600  # recording takes minutes on a busy machine
    job = profiler.compile("html_job.c", f"-I{INCLUDE}", *libc10(profiler))
    run = profiler.run(
        job, "churn", allocations, simulate=None, env={"GPUMEMPROF_CHECK_STACKS": None}
    )
    page = profiler.folder / "report.html"
    before = children_cpu_seconds()
    profiler.command("export", "-o", page, run.folder)
    print(f"export: {children_cpu_seconds() - before:.1f} s of CPU time")
    print(f"page: {page.stat().st_size / MIB:.2f} MiB", end=" ")
    print(f"for {device_of(run.process(), 'cpu')['allocations']:,} allocations")
    return page


def time_page(chromium, page):
    """Each time in a new browser, so that nothing is cached or compiled yet."""
    with tempfile.TemporaryDirectory() as folder, Browser(chromium, Path(folder)) as browser:

        def until_painted(action, *arguments):
            return timed(lambda: (action(*arguments), browser.evaluate(PAINTED)))

        def cpu_seconds():
            figures = browser.call("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in figures if each["name"] == "ProcessTime")

        browser.call("Performance.enable")
        return {
            "open": until_painted(browser.open, page),
            "the page's CPU time by then": cpu_seconds(),
            "zoom": until_painted(browser.drag, "#plot", 0.2, 0.9),
            "click": until_painted(browser.click, "#plot"),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allocations", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    chromium = find_chromium() or sys.exit("There is no Chromium. Run `tools/setup test`.")
    build = Path(os.environ.get("GPUMEMPROF_BUILD", ROOT / "build"))
    cuda_include = os.environ.get("GPUMEMPROF_CUDA_INCLUDE", "/usr/local/cuda/include")

    with tempfile.TemporaryDirectory() as folder:
        page = export(Profiler(build, Path(folder), cuda_include), options.allocations)
        size = page.stat().st_size
        runs = [time_page(chromium, page) for _ in range(options.repeats)]
    for name in runs[0]:
        seconds = [run[name] for run in runs]
        print(f"{name}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")
    if size >= MOST_BYTES or statistics.median(run["open"] for run in runs) >= MOST_SECONDS:
        sys.exit("The page should be under 5 MiB, and open within 2 s.")


if __name__ == "__main__":
    main()
