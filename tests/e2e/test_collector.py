"""The collector: its query socket, and what happens when it or a job is stopped or killed."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess

import pytest
from harness import MIB, TIMEOUT, device_of, unshared, wait_until
from live_job import LiveJob, bare_and_wrapped, has_exited, puppet, stop

PR_SET_CHILD_SUBREAPER = 36

# Each pair is two events, and the ring holds 65,536.
OVERFLOWING_PAIRS = 40000
OVERFLOW = f"churn={OVERFLOWING_PAIRS}"


@pytest.fixture
def job(profiler):
    with LiveJob(profiler, "weights=3", "churn=10", "wait", "batch=4", "wait", bare=True) as live:
        yield live
        live.finish()


def assert_incomplete(profiler, folder, words):
    report = profiler.report(folder)
    (process,) = report["processes"]
    assert (report["complete"], process["complete"]) == (False, False)
    assert words in " ".join(process["warnings"])
    text = profiler.command("report", folder).stdout
    assert text.splitlines()[1].startswith("Incomplete: ")
    assert words in " ".join(text.split())
    return report


def test_stopped_collector_costs_counted_events_and_not_the_job(profiler):
    steps = ["weights=3", "wait", OVERFLOW, "wait", "batch=4"]
    with LiveJob(profiler, *steps, bare=True) as job:
        with job.collector_stopped():
            job.advance()
        job.ask("status")
        (line,) = job.finish().stderr.splitlines()
    assert "events are being dropped" in line

    report = assert_incomplete(profiler, job.folder, "events were lost")
    (process,) = report["processes"]
    device = device_of(process)
    missing = 2 * OVERFLOWING_PAIRS + 2 - device["allocations"] - device["frees"]
    assert report["lost_events"] == process["lost_events"] >= missing > 0
    assert [site["bytes"] for site in device["live_sites"][:2]] == [4 * MIB, 3 * MIB]


def test_job_exits_while_its_collector_is_stopped_and_loses_nothing(profiler):
    job = LiveJob(profiler, "weights=3", "wait", "batch=4", "exit=6", bare=True)
    with job, job.collector_stopped() as collector:
        run = job.finish(status=6)
    wait_until(lambda: has_exited(collector))
    assert (device_of(run.process())["live_bytes"], run.process()["exit"]["code"]) == (7 * MIB, 6)


def kill_collector(job):
    collector = job.collector_pid()
    os.kill(collector, signal.SIGKILL)
    wait_until(lambda: has_exited(collector))
    return collector


@contextlib.contextmanager
def adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


@pytest.mark.parametrize("reaped", [True, False], ids=["reaped", "zombie"])
@pytest.mark.parametrize("then", ["batch=4", "batch=2000", OVERFLOW], ids=["exit", "oom", "full"])
def test_killed_collector_gives_one_line_and_the_job_goes_on(profiler, then, reaped):
    # We play the container's first process, which may never reap anything.
    with adopting_orphans():
        job = LiveJob(profiler, "weights=3", "wait", then, "exit=6", bare=True)
    with job:
        collector = kill_collector(job)
        os.waitid(os.P_PID, collector, os.WEXITED | (0 if reaped else os.WNOWAIT))
        (line,) = job.finish(status=6).stderr.splitlines()
    if not reaped:
        os.waitpid(collector, 0)
    assert line.startswith("gpumemprof: the collector has died")
    report = assert_incomplete(profiler, job.folder, "collector was killed")
    assert device_of(report["processes"][0])["live_bytes"] == 3 * MIB


def test_wrapper_keeps_the_exit_status_when_the_collector_is_killed(profiler):
    with LiveJob(profiler, "weights=3", "wait", "exit=6") as job:
        kill_collector(job)
        assert "\nIncomplete: " in job.finish(status=6).stderr


def test_job_and_collector_killed_together_leave_a_report_marked_incomplete(profiler):
    def flushed_bytes():
        # Given the run folder, the report would ask the collector to flush.
        (recording,) = job.folder.glob("recordings/*")
        return [
            each["live_bytes"] for each in profiler.report(recording)["processes"][0]["devices"]
        ]

    with LiveJob(profiler, "weights=3", "wait", "batch=4", "wait", bare=True) as job:
        collector = job.collector_pid()
        job.advance()
        wait_until(lambda: flushed_bytes() == [7 * MIB])
        os.kill(collector, signal.SIGKILL)
        job.process.kill()
        job.finish(status=-signal.SIGKILL)
    wait_until(lambda: has_exited(collector))

    (process,) = assert_incomplete(profiler, job.folder, "collector was killed")["processes"]
    sites = device_of(process)["live_sites"]
    assert [(site["function"], site["bytes"]) for site in sites] == [
        ("batch", 4 * MIB),
        ("weights", 3 * MIB),
    ]


def test_report_straight_after_a_kill_has_every_event(profiler):
    # The collector is winding up at about this moment, so each round meets it at another stage.
    for pairs in range(0, 6000, 500):
        steps = ["weights=3", f"churn={pairs}", f"raise={signal.SIGKILL:d}"]
        job = profiler.run(puppet(profiler), *steps, bare=True, status=-signal.SIGKILL)
        assert device_of(job.process())["allocations"] == pairs + 1


def test_collector_outlasts_a_sigterm_to_record_the_jobs_last_moments(profiler):
    with LiveJob(profiler, "weights=3", "wait", "batch=4", bare=True) as job:
        os.kill(job.collector_pid(), signal.SIGTERM)
        assert job.ask("status")["running"] == [job.pid]
        assert device_of(job.finish().process())["live_bytes"] == 7 * MIB


@pytest.mark.parametrize("halt", [stop, lambda pid: os.kill(pid, 9)], ids=["stopped", "killed"])
def test_process_halted_while_allocating_stalls_no_other(profiler, halt):
    with LiveJob(profiler, "weights=1", "spin", bare=True) as victim:
        with LiveJob(
            profiler, "weights=3", "wait", OVERFLOW, bare=True, folder=victim.folder
        ) as job:
            halt(victim.pid)
            assert job.finish().stderr == ""
        (process,) = profiler.report(job.folder, "--pid", job.pid)["processes"]
    assert (process["complete"], device_of(process)["frees"]) == (True, OVERFLOWING_PAIRS)


def test_processes_that_start_together_elect_one_collector(profiler):
    os.mkfifo(profiler.folder / "hold")
    script = 'for n in 1 2 3 4 5 6; do "$0" weights=$n wait <hold & done; wait'
    folder = profiler.new_folder()
    launch = profiler.launch(["sh", "-c", script, puppet(profiler)], folder, bare=True)
    with (
        subprocess.Popen(**launch, stdout=subprocess.PIPE) as shell,
        open(profiler.folder / "hold", "r+b", buffering=0),
    ):
        pids = {int(shell.stdout.readline()) for _ in range(6)}
        # Only a process that the one answering collector knows of counts as running.
        processes = profiler.report(folder)["processes"]
    assert {each["pid"] for each in processes if each["running"]} == pids
    assert sorted(device_of(each)["live_bytes"] // MIB for each in processes) == [1, 2, 3, 4, 5, 6]


def test_status_names_the_folder_and_the_running_processes(job):
    status = job.ask("status")
    assert os.readlink(f"/proc/{status.pop('pid')}/exe").endswith("/gpumemprof-collector")
    expected = {"ok": True, "host": socket.gethostname(), "folder": str(job.folder)}
    assert status.items() >= expected.items()
    assert (status["running"], status["commands"]) == ([job.pid], ["guest_puppet"])


def test_report_query_equals_the_offline_report(profiler, job):
    def both_agree():
        # A sample that lands between the two makes them differ, and then we ask again.
        live = job.ask("report", blocks=True)["report"]
        return live == profiler.report(job.folder, "--blocks") and live

    job.advance()
    assert device_of(wait_until(both_agree)["processes"][0])["live_bytes"] == 7 * MIB


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"version": 2, "query": "status"}', "version of 1"),
        (b'{"query": "status"}', "version of 1"),
        (b"", "one line of JSON"),
        (b"\xff\0 not JSON", "one line of JSON"),
        (b"[" * 5000, "one line of JSON"),
        (b'{"version": 1, "query": "dance"}', "no such query"),
        (b'{"version": 1, "query": 7}', "no such query"),
        (b'{"version": 1, "query": "attach"}', "not a ring"),
    ],
    ids=["newer", "unversioned", "empty", "binary", "nested", "unknown", "number", "no ring"],
)
def test_bad_request_gets_an_error_and_the_connection_stays_good(job, line, words):
    with job.connect() as connection, connection.makefile("rb") as answers:
        connection.sendall(line + b'\n{"version": 1, "query": "status"}\n')
        refusal, status = json.loads(answers.readline()), json.loads(answers.readline())
    assert refusal["ok"] is False
    assert words in refusal["error"]
    assert status["running"] == [job.pid]


def test_endless_request_is_hung_up_on(job):
    with job.connect() as connection, contextlib.suppress(ConnectionError):
        connection.sendall(b"x" * MIB)
        assert connection.recv(1) == b""
    assert job.ask("status")["ok"]


def test_client_that_stops_mid_request_delays_no_other(job):
    with job.connect() as connection, connection.makefile("rb") as answers:
        connection.sendall(b'{"version": 1, ')
        assert job.ask("status")["ok"]
        connection.sendall(b'"query": "status"}\n')
        assert json.loads(answers.readline())["ok"]


def test_query_is_answered_only_at_a_position_that_the_ring_has_reached(job):
    assert job.ask("status", pid=job.pid, position=20)["ok"]
    assert job.ask("status", pid=job.pid, position=1 << 40) == {
        "ok": False,
        "error": "the ring has not reached that position",
    }


@bare_and_wrapped
def test_list_shows_a_job_while_it_runs(profiler, bare):
    # `list` asks every collector that it can see, so this job gets a network of its own.
    alone = unshared("--net") if os.geteuid() == 0 else unshared("--net", "--map-root-user")
    script = """
        set -e
        cli=$1 && shift
        "$cli" list
        mkfifo hold
        "$@" <>hold | { read pid; echo $pid; "$cli" list --json; "$cli" list; echo >hold; }
    """
    folder = profiler.new_folder()
    launch = profiler.launch([puppet(profiler), "weights=1", "wait"], folder, bare=bare)
    launch["args"] = [*alone, "sh", "-c", script, "sh", profiler.cli, *launch["args"]]
    output = subprocess.check_output(**launch, text=True, timeout=TIMEOUT)

    before, pid, as_json, *as_text = output.splitlines()
    assert before == "No job of yours is being recorded on this host."
    (listed,) = json.loads(as_json)
    assert (listed["folder"], listed["running"]) == (str(folder), [int(pid)])
    assert [line.split() for line in as_text] == [[str(folder)], [pid, "guest_puppet"]]
