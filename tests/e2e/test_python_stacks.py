"""Python frames on every supported interpreter, with `traceback` and its headers as oracles."""

import subprocess
from dataclasses import dataclass

import pytest
from harness import PROGRAMS, Profiler, device_of, frames_of, line_of

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
UNKNOWN_VERSION = "3.15"
MOST_FRAMES = 1024
LINES = PROGRAMS / "python_lines.py"
PLAIN_SCENARIOS = [
    "calls",
    "generators",
    "coroutines",
    "tracing",
    "collection",
    "threads",
    "constructors",
    "multi_line",
    "long_line_tables",
    "non_ascii_names",
]


def has_monitoring(version):
    return version not in ("3.9", "3.10", "3.11")


@dataclass
class Lines:
    version: str
    printed: dict
    process: dict

    def ours(self, scenario):
        """The Python frames that were recorded for each of a scenario's sizes."""
        live = self.process["live"]
        stacks = {str(block["bytes"]): live["stacks"][block["stack"]] for block in live["blocks"]}
        return {
            size: [
                [frame["file"], frame["line"], frame["function"]]
                for frame in map(live["frames"].__getitem__, stacks[size]["frames"])
                if frame["kind"] == "python"
            ]
            for size in self.tracebacks(scenario)
        }

    def tracebacks(self, scenario):
        stacks = self.printed["stacks"][scenario]
        assert stacks
        return stacks

    def assert_equal(self, scenario):
        # One at a time, because pytest takes minutes to explain thousands of differences.
        for size, frames in self.ours(scenario).items():
            assert frames == self.tracebacks(scenario)[size]


@pytest.fixture(scope="module", params=VERSIONS)
def lines(request, interpreter, build, cuda_include, tmp_path_factory):
    version = request.param
    profiler = Profiler(build, tmp_path_factory.mktemp("lines"), cuda_include)
    scenarios = [*PLAIN_SCENARIOS, "reused_addresses", "undecodable_names", "recursion"]
    scenarios += ["monitoring"] if has_monitoring(version) else []
    run = profiler.run(interpreter(version), "-X", "utf8", LINES, *scenarios, options=["--quiet"])
    assert run.stderr == ""
    return Lines(version, run.printed(), run.process("--blocks"))


@pytest.mark.parametrize("scenario", PLAIN_SCENARIOS)
def test_frames_equal_tracebacks(lines, scenario):
    lines.assert_equal(scenario)


def test_frames_equal_tracebacks_under_monitoring(lines):
    if not has_monitoring(lines.version):
        pytest.skip("sys.monitoring came with 3.12")
    lines.assert_equal("monitoring")


def test_code_at_a_reused_address_gets_its_own_frames(lines):
    assert lines.printed["reused_addresses"] > 0
    lines.assert_equal("reused_addresses")


def test_an_undecodable_byte_in_a_file_name_is_escaped(lines):
    (ours,) = lines.ours("undecodable_names").values()
    (theirs,) = lines.tracebacks("undecodable_names").values()
    assert theirs[1][0] == "/latin1/jos\udce9/train.py"
    assert ours == [[file.replace("\udce9", r"\xe9"), *rest] for file, *rest in theirs]


def test_deep_recursion_keeps_its_innermost_frames(lines):
    deep, too_deep = lines.tracebacks("recursion").values()
    assert len(deep) < MOST_FRAMES < len(too_deep)
    assert list(lines.ours("recursion").values()) == [deep, too_deep[:MOST_FRAMES]]


def test_only_a_stack_that_lost_frames_is_marked_truncated(profiler, interpreter):
    script = profiler.write(
        "deep.py",
        """
        import ctypes, sys
        malloc, out = ctypes.CDLL(None).cudaMalloc, ctypes.byref(ctypes.c_void_p())
        def whole(depth): return whole(depth - 1) if depth else malloc(out, 1000)
        def cut(depth): return cut(depth - 1) if depth else malloc(out, 2000)
        sys.setrecursionlimit(10000)
        whole(900)
        cut(3000)
        """,
    )
    sites = device_of(profiler.run(interpreter("3.13"), script).process())["live_sites"]
    marks = {site["function"]: site["stack_truncated"] for site in sites}
    assert marks == {"whole": False, "cut": True}


def test_a_script_with_a_non_ascii_path_shows_its_source(profiler, interpreter):
    script = profiler.write(
        "josé/训练.py",
        """
        import ctypes
        权重 = ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), 4096)
        """,
    )
    (site,) = device_of(profiler.run(interpreter("3.14"), script).process())["live_sites"]
    assert (site["file"], site["line"]) == (str(script), line_of(script, "权重"))
    assert site["source"].startswith("权重 = ctypes")


@pytest.mark.parametrize("version", VERSIONS)
def test_daemon_threads_may_allocate_during_finalization(profiler, interpreter, version):
    library = profiler.compile("python_churn.c", "-shared", "-fPIC", name="libchurn.so")
    script = PROGRAMS / "python_finalize.py"
    for _ in range(8):
        # Development mode poisons freed memory. Checking stacks would only slow the walkers down.
        run = profiler.run(
            *(interpreter(version), "-X", "dev", script, library),
            options=["--quiet"],
            env={"GPUMEMPROF_CHECK_STACKS": None},
        )
        assert (run.stdout, run.stderr) == ("finalized", "")
    (process,) = profiler.report(run.folder)["processes"]
    assert "work" in [site["function"] for site in device_of(process, "cpu")["live_sites"]]


def test_an_unknown_version_gives_native_frames_and_a_notice(profiler, interpreter):
    run = profiler.run(interpreter(UNKNOWN_VERSION), LINES, "calls")
    (process,) = profiler.report(run.folder)["processes"]
    (notice,) = process["warnings"]
    assert f"Python {UNKNOWN_VERSION}" in notice
    assert "native frames only" in notice
    assert f"Python {UNKNOWN_VERSION}" in run.stderr

    device = device_of(process)
    assert device["live_bytes"] == sum(map(int, run.printed()["stacks"]["calls"]))
    for site in device["live_sites"]:
        assert frames_of(site, "python") == []
        assert "Py_RunMain" in [frame["function"] for frame in frames_of(site, "native")]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_layout_table_matches_the_headers(profiler, interpreter, version):
    def python(code):
        command = [interpreter(version), "-c", code]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    headers = python("import sysconfig; print(sysconfig.get_path('include'))")
    flags = ["-shared", "-fPIC", "-isystem", headers, "-I", PROGRAMS.parents[2] / "preload"]
    library = profiler.compile("python_layout.c", *flags, name="liblayout.so", simulated=False)
    assert python(f"import ctypes; print(ctypes.PyDLL({str(library)!r}).count_mismatches())") == "0"
