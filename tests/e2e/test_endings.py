"""Which failure a report is about, when several could be, or when no hook saw it."""

import json
import subprocess
import sys
import textwrap

import pytest
from harness import MIB, device_of, line_of
from programs.driver_support import write_c, write_python

SCRIPT = """
    import numpy as np

    def load():
        return np.ones(1 << 57, dtype=np.uint8)  # too large

    try:
        load()  # called
    except MemoryError:
        {handling}
"""


@pytest.mark.parametrize("bare", [False, True])
def test_numpys_uncaught_memory_error_gets_a_dump_with_its_line(profiler, current_torch, bare):
    script = profiler.write("load.py", SCRIPT.format(handling="raise"))
    run = profiler.run(current_torch, script, status=1, simulate=None, bare=bare)

    (dump,) = run.dumps()
    (oom,) = profiler.report(dump)["processes"][0]["ooms"]
    assert (oom["device"], oom["requested_bytes"], oom["outcome"]) == ("cpu", 1 << 57, "fatal")
    assert [frame["line"] for frame in oom["site"]["stack"] if frame["file"] == str(script)] == [
        line_of(script, "too large"),
        line_of(script, "called"),
    ]
    assert oom["site"]["line"] == line_of(script, "too large")
    assert str(dump) in run.stderr


def test_a_numpy_script_that_ends_otherwise_leaves_nothing(profiler, current_torch):
    script = profiler.write("load.py", SCRIPT.format(handling="pass") + "    raise KeyError\n")
    run = profiler.run(current_torch, script, status=1, simulate=None, bare=True)

    assert "gpumemprof:" not in run.stderr
    assert not run.folder.exists()


def run_script(profiler, source, status=1, **how):
    fail = "def fail(extra): runtime.cudaMalloc(*request((1 << 20) + extra))\n"
    script = write_python(profiler, "job.py", fail + textwrap.dedent(source))
    return script, profiler.run(sys.executable, script, status=status, **how)


@pytest.mark.parametrize(
    ("ending", "device"),
    [("bytearray(1 << 60)", "cpu"), ("raise RuntimeError('CUDA error: out of memory')", "cuda:0")],
)
def test_an_oom_that_was_survived_is_not_blamed_for_a_later_one(profiler, ending, device):
    script, run = run_script(profiler, f"fail(0)\ntake(1)\n{ending}  # the end\n")

    survived, fatal = run.process()["ooms"]
    assert survived["outcome"] == "caught"
    assert (fatal["device"], fatal["outcome"], fatal["reported_by"]) == (device, "fatal", "python")
    assert fatal["site"]["line"] == line_of(script, "the end")
    assert len(run.dumps()) == 2


def test_a_launcher_that_repeats_a_workers_oom_has_none_of_its_own(profiler):
    _, run = run_script(profiler, "take(1)\nraise RuntimeError('Traceback: CUDA out of memory')")
    assert run.process()["ooms"] == []


def test_a_process_killed_after_a_caught_oom_is_reported_as_killed(profiler):
    source = "fail(0)\ntake(7)\nimport os\nos.kill(os.getpid(), 9)"
    _, run = run_script(profiler, source, status=-9)

    text = profiler.command("report", run.folder).stdout
    assert text.startswith("Ended abruptly")
    assert "Held at the end: 7.00 MiB" in text
    assert "Caught earlier: asked for 1.00 TiB" in text


def test_the_last_of_a_flood_of_repeats_is_the_one_in_the_dump(profiler):
    source = """
        for _ in range(20000):
            take(1)
        for extra in range(1500):
            fail(extra)
        raise SystemExit(1)
    """
    _, run = run_script(profiler, source, simulate="40G")

    (dump,) = run.dumps()
    metadata = json.loads((dump / "metadata.json").read_text())
    assert (metadata["outcome"], metadata["requested_bytes"]) == ("fatal", ((1 << 20) + 1499) * MIB)


def test_a_context_that_pytorch_cannot_create_is_an_oom(profiler, current_torch):
    script = profiler.write("job.py", "import torch\ntorch.cuda.set_device(0)\n")
    run = profiler.run(current_torch, script, status=1, options=["--simulate-context", "2G"])

    (oom,) = run.process()["ooms"]
    assert (oom["requested_bytes"], oom["outcome"], oom["site"]["line"]) == (None, "fatal", 2)
    assert len(run.dumps()) == 1


def test_a_folder_used_again_reports_on_the_newest_run(profiler):
    _, failed = run_script(profiler, "fail(0)\nraise SystemExit(1)")
    fixed = write_python(profiler, "fixed.py", "take(3)")
    subprocess.run(**profiler.launch([sys.executable, fixed], failed.folder), check=True)

    report = failed.report()
    assert [process["earlier_run"] for process in report["processes"]] == [False, True]
    assert report["first_oom"] is None
    text = profiler.command("report", failed.folder).stdout
    assert text.startswith("No allocation ran out of memory")
    assert "also holds an earlier run" in text


def test_an_outer_launchers_local_rank_is_not_taken_for_the_process_own(profiler):
    variables = {"RANK": 1, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}
    process = run_script(profiler, "take(1)", status=0, env=variables)[1].process()
    assert (process["rank"], process["local_rank"]) == (1, None)


def test_a_recording_that_is_missing_makes_the_report_incomplete(profiler):
    _, run = run_script(profiler, "take(1)", status=0)
    (run.folder / "recordings/other-1-1").mkdir()

    report = profiler.report(run.folder)
    assert not report["complete"]
    assert device_of(report["processes"][0])["live_bytes"] == MIB


@pytest.mark.parametrize(
    "call",
    [
        'execl("/bin/sh", "sh", "-c", "exit 7", NULL)',
        'execlp("sh", "sh", "-c", "exit 7", NULL)',
        'execle("/bin/sh", "sh", "-c", "exit $N", NULL, (char *[]){"N=7", NULL})',
        'execvpe("sh", (char *[]){"sh", "-c", "exit $N", NULL}, (char *[]){"N=7", NULL})',
        'execl("/missing", "missing", NULL), quick_exit(7)',
    ],
)
def test_no_way_of_leaving_is_taken_for_a_kill(profiler, call):
    source = f"int main(void) {{ void *got; OK(cudaMalloc(&got, MIB)); {call}; }}"
    run = profiler.run(profiler.compile(write_c(profiler, "job.c", source)), status=7, bare=True)

    ending = run.process()["exit"]
    assert (ending["abrupt"], ending["exec"]) == (False, "quick_exit" not in call)
    assert run.dumps() == []
