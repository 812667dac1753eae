"""A job behaves as it does without the profiler, and keeps its events however it ends."""

import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest
from harness import MIB, TIMEOUT, device_of, wait_until
from live_job import LiveJob, bare_and_wrapped, built, has_exited, libc10, puppet

QUIET = {"GPUMEMPROF_QUIET": "1"}


@bare_and_wrapped
def test_job_killed_right_after_allocating_loses_no_event_and_gets_a_dump(profiler, bare):
    steps = ["weights=300", "churn=5000", "batch=7", f"raise={signal.SIGKILL:d}"]
    job = profiler.run(puppet(profiler), *steps, bare=bare, status=-signal.SIGKILL)
    if bare:  # nothing waits for the collector
        wait_until(lambda: list(job.folder.glob("oom_dumps/oom_dump_*")))

    (dump,) = job.dumps()
    for process in job.process(), profiler.report(dump)["processes"][0]:
        device = device_of(process)
        assert (device["allocations"], device["frees"]) == (5002, 5000)
        assert device["live_bytes"] == 307 * MIB
        assert process["exit"]["abrupt"]
        assert process["exit"]["signal"] == (None if bare else signal.SIGKILL)
        assert process["dump"] == str(dump)
    assert (dump / "report.txt").read_text().startswith("Ended abruptly")


@bare_and_wrapped
def test_standard_streams_carry_only_the_jobs_own_bytes(profiler, bare):
    text = "first\n\0é\n" * 20000 + "no line end"
    job = profiler.run(puppet(profiler), "weights=1", "echo", stdin=text, bare=bare, env=QUIET)
    assert job.stdout == text
    assert job.stderr == text
    assert device_of(job.process())["live_bytes"] == MIB


@bare_and_wrapped
@pytest.mark.parametrize(("step", "code"), [("exit", 0), ("exit", 255), ("_exit", 3)])
def test_exit_status_is_kept_and_recorded(profiler, bare, step, code):
    job = profiler.run(puppet(profiler), "weights=1", f"{step}={code}", bare=bare, status=code)
    ending = job.process()["exit"]
    assert (ending["code"], ending["signal"], ending["abrupt"]) == (code, None, False)
    assert job.dumps() == []


@bare_and_wrapped
@pytest.mark.parametrize("name", ["SIGTERM", "SIGSEGV", "SIGPIPE"])
def test_death_by_a_signal_is_kept(profiler, bare, name):
    number = int(signal.Signals[name])
    job = profiler.run(puppet(profiler), "weights=1", f"raise={number}", bare=bare, status=-number)
    assert job.process()["exit"]["signal"] == (None if bare else number)


def test_pipes_and_a_failed_exec_work_as_usual(profiler):
    script = """
        import ctypes, os

        def take(size):
            ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size))

        take(1000)
        reader, writer = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        os.write(writer, b"x")
        assert os.read(reader, 9) == b"x"
        try:
            os.execv("./absent", ["absent"])
        except FileNotFoundError:
            take(2000)
    """
    process = profiler.run(
        sys.executable, "-S", profiler.write("a.py", script), bare=True
    ).process()
    assert device_of(process)["live_bytes"] == 3000
    assert (process["exit"]["code"], process["exit"]["exec"]) == (0, False)


def set_unusual_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGTERM})
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGCHLD:
        signal.signal(number, signal.SIG_IGN)


def block_sigchld():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})


_observations = {}


def observe(profiler, way, prepare=None):
    """What guest_observer.c sees "alone", "bare", "wrapped" or under "gpumemprof run"."""
    if (way, prepare) not in _observations:
        program = built(profiler, "guest_observer.c", *libc10(profiler))
        folder = profiler.new_folder()
        # A shared card costs the simulator a descriptor, so every way has one.
        env = {"GPUMEMPROF_SIMULATE_SHARE": folder}
        if way == "alone":
            env["LD_PRELOAD"] = profiler.simulator
        launch = profiler.launch([program], folder, bare=way in ("alone", "bare"), env=env)
        if way == "gpumemprof run":
            launch["args"][:1] = [profiler.cli, "run"]
        result = subprocess.run(
            **launch, preexec_fn=prepare, capture_output=True, timeout=TIMEOUT, check=True
        )
        assert bool(list(folder.glob("oom_dumps/*"))) == (way != "alone")
        lines = result.stdout.decode().splitlines()
        _observations[way, prepare] = dict(line.split(": ", 1) for line in lines)
    return _observations[way, prepare]


@pytest.mark.parametrize("way", ["bare", "wrapped"])
@pytest.mark.parametrize(
    "aspect",
    [
        *("errno", "errno_after_failure", "cuda_errors", "dlerror"),
        *("descriptors", "threads", "wait", "sigchld"),
    ],
)
def test_job_sees_the_same_as_without_us(profiler, way, aspect):
    assert observe(profiler, way)[aspect] == observe(profiler, "alone")[aspect]


# The script is bash, which unblocks SIGCHLD as it starts; `gpumemprof run` has no such limit.
@pytest.mark.parametrize(
    ("way", "prepare"),
    [
        *itertools.product(["bare", "wrapped"], [None, set_unusual_signals]),
        *itertools.product(["bare", "gpumemprof run"], [block_sigchld]),
    ],
)
def test_signal_mask_and_dispositions_are_as_without_us(profiler, way, prepare):
    def signals(seen):
        return {name: seen[name] for name in ("mask", "ignored_at_start", "ignored", "handled")}

    assert signals(observe(profiler, way, prepare)) == signals(observe(profiler, "alone", prepare))


@bare_and_wrapped
def test_job_with_closed_standard_streams_is_recorded(profiler, bare):
    folder = profiler.new_folder()
    launch = profiler.launch([puppet(profiler), "weights=1", "batch=2000"], folder, bare=bare)
    subprocess.run(**launch, preexec_fn=lambda: os.closerange(0, 3), timeout=TIMEOUT, check=True)
    (process,) = profiler.report(folder)["processes"]
    assert (device_of(process)["live_bytes"], len(process["ooms"])) == (MIB, 1)
    assert process["exit"]["code"] == 0


@bare_and_wrapped
def test_our_message_to_a_broken_stderr_does_not_kill_the_job(profiler, bare):
    reader, writer = os.pipe()
    os.close(reader)
    folder = profiler.new_folder()
    launch = profiler.launch([puppet(profiler), "batch=2000", "exit=5"], folder, bare=bare)
    result = subprocess.run(**launch, stderr=writer, timeout=TIMEOUT, check=False)
    os.close(writer)
    assert result.returncode == 5
    assert len(list(folder.glob("oom_dumps/*"))) == 1


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "true | cat"],
        ["gcc", "-x", "c", "-c", "/dev/null", "-o", "/dev/null"],
        [sys.executable, "-c", "pass"],
    ],
    ids=["sh", "gcc", "python"],
)
@pytest.mark.parametrize("out", [None, "out"])
def test_program_that_never_allocates_creates_and_prints_nothing(profiler, command, out):
    job = profiler.run(*command, bare=True, simulate=None, env={"GPUMEMPROF_OUT": out})
    assert (job.stdout, job.stderr) == ("", "")
    assert list(profiler.folder.iterdir()) == []


def assert_runs_with_one_line(profiler, folder, *words, **how):
    steps = ["weights=1", "batch=2000", "churn=10", "wait", "exit=7"]
    with LiveJob(profiler, *steps, folder=folder, **how) as job:
        (line,) = job.finish(status=7).stderr.splitlines()
    assert line.startswith("gpumemprof: ")
    assert [word for word in words if word not in line] == [], line


@bare_and_wrapped
@pytest.mark.parametrize("path", ["file", "file/run", "/proc/run", "x" * 300], ids=lambda x: x[:9])
def test_unwritable_folder_gives_one_line_and_the_job_runs(profiler, bare, path):
    profiler.write("file", "")
    folder = profiler.folder / path
    assert_runs_with_one_line(
        profiler, folder, f"cannot write to {folder}: ", "GPUMEMPROF_OUT", bare=bare
    )


@bare_and_wrapped
@pytest.mark.parametrize("collector", [None, "#!/bin/sh\nexit 1\n"], ids=["missing", "broken"])
def test_unusable_collector_gives_one_line_and_the_job_runs(profiler, build, bare, collector):
    prefix = profiler.folder / "prefix"
    shutil.copytree(build / "lib", prefix / "lib", symlinks=True)
    shutil.copytree(build / "bin", prefix / "bin", ignore=shutil.ignore_patterns("*-collector"))
    if collector:
        profiler.write("prefix/bin/gpumemprof-collector", collector).chmod(0o755)
    profiler.wrapper = prefix / "bin/gpumemprof-run"
    profiler.library = prefix / "lib/libgpumemprof.so"
    assert_runs_with_one_line(profiler, None, "gpumemprof-collector", "unrecorded", bare=bare)


def test_bad_variable_under_the_bare_preload_gives_one_line_and_is_ignored(profiler):
    job = profiler.run(puppet(profiler), "weights=1", bare=True, env={"GPUMEMPROF_MAX_SIZE": "big"})
    (line,) = job.stderr.splitlines()
    assert line.startswith("gpumemprof: GPUMEMPROF_MAX_SIZE must be a size")
    assert device_of(job.process())["live_bytes"] == MIB


def test_small_file_size_limit_gives_one_line_and_the_job_runs(profiler):
    command = ["sh", "-c", 'ulimit -f 8; exec "$0" weights=1 exit=7', puppet(profiler)]
    (line,) = profiler.run(*command, bare=True, status=7).stderr.splitlines()
    assert "ulimit" in line


@bare_and_wrapped
def test_collector_holds_none_of_the_jobs_descriptors(profiler, bare):
    def targets(pid):
        links = [f"/proc/{pid}/fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd")]
        return {os.path.basename(os.path.realpath(link)) for link in links}

    reader, writer = os.pipe()
    with LiveJob(profiler, "weights=1", "wait", bare=bare, popen={"pass_fds": [writer]}) as job:
        collector = job.collector_pid()
        with job.collector_stopped():
            assert f"pipe:[{os.fstat(writer).st_ino}]" in targets(job.pid)
            pipes = {target for target in targets(job.pid) if target.startswith("pipe:")}
            assert pipes & targets(collector) == set()
        assert os.getpgid(collector) != os.getpgid(job.pid)
        with open(f"/proc/{collector}/maps") as maps:
            assert "libgpumemprof.so" not in maps.read()
        job.finish()
    os.close(reader)
    os.close(writer)
    wait_until(lambda: has_exited(collector))
