"""Another process has a job free its cache: on request, and as the watchdog."""

import subprocess

from commands_support import finish, labelled, read_until, started
from harness import MIB, PROGRAMS, wait_until
from live_job import LiveJob


class TorchJob(LiveJob):
    """cleanup_job.py, which works on the second of two cards."""

    def __init__(self, profiler, python, *options):
        self.profiler = profiler
        self.folder = profiler.new_folder()
        command = [python, PROGRAMS / "cleanup_job.py"]
        self.process = subprocess.Popen(
            **profiler.launch(command, self.folder, options=["--simulate-devices", "2", *options]),
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
            bufsize=0,
            start_new_session=True,
        )
        self.pid = int(self.read_line())

    def do(self, line=""):
        self.process.stdin.write(line.encode() + b"\n")
        return int(self.read_line())

    def clean(self, **fields):
        answer = self.ask("cleanup", pid=self.pid, **{"wait_ms": 9000, **fields})
        return answer["outcome"], answer["freed_bytes"]

    def cleanups(self):
        processes = self.ask("report")["report"]["processes"]
        return next(each["cleanups"] for each in processes if each["pid"] == self.pid)


def test_requests_free_the_cache_but_never_during_a_capture(profiler, torch_python):
    with TorchJob(profiler, torch_python) as job:
        assert job.do("kept = block(20); cycle(200); block(100)") == 320
        assert job.do("answer = our_threads()") == 0

        # With no thread yet, the request waits for the job's next event.
        assert job.clean(wait_ms=0) == ("pending", None)
        job.do("torch.empty(1)")
        wait_until(lambda: job.cleanups()["count"] == 1)
        assert job.cleanups()["latest"]["text"] == "standard cleanup freed 100 MiB."
        assert job.do() == 220

        # From now on it works while the main thread is blocked.
        assert job.clean() == ("done", 0)
        assert job.clean(aggressive=True) == ("done", 200 * MIB)
        assert job.do() == 20
        assert job.do("answer = int(torch._C._cuda_hasPrimaryContext(0))") == 0
        assert job.do("answer = in_child(lambda: len(torch.empty(0)) + our_threads())") == 0

        job.do("graph = torch.cuda.CUDAGraph(); capture = torch.cuda.graph(graph)")
        capturing_mib = job.do("capture.__enter__(); kept += 1")
        assert job.clean(aggressive=True, wait_ms=300) == ("pending", None)
        assert job.clean(wait_ms=0) == ("pending", None)
        assert job.cleanups()["count"] == 3
        job.do("capture.__exit__(None, None, None); graph.replay()")
        latest = wait_until(lambda: (now := job.cleanups()["latest"])["request"] == 5 and now)
        assert (latest["outcome"], latest["aggressive"]) == ("done", True)
        freed_mib = 300 + capturing_mib - job.do()

        # `track --watchdog` lends the watchdog to a job that was started without.
        job.do("block(920)")
        with started(profiler, "gpumemprof track --watchdog --pid", job.pid) as track:
            assert "standard cleanup freed 920 MiB." in read_until(track, "CLEANUP")
            track.terminate()
            assert labelled(finish(track), "Automatic cleanups:") == "1"
        freed_mib += 920

        # The interpreter ends while a slow cleanup is inside Python.
        job.do("import time; gc.callbacks.append(lambda *_: time.sleep(0.2))")
        job.clean(aggressive=True, wait_ms=50)
        run = job.finish()
    assert "gpumemprof: aggressive cleanup freed 200 MiB.\n" in run.stderr
    assert "\a" not in run.stderr
    (process,) = [each for each in run.report()["processes"] if each["pid"] == job.pid]
    assert process["cleanups"]["freed_bytes"] == freed_mib * MIB


def test_a_standard_cleanups_cooldown_does_not_hold_up_the_aggressive_one(profiler, current_torch):
    with TorchJob(profiler, current_torch, "--watchdog") as job:
        assert job.do("kept = block(700); cycle(200)") == 900  # 88%
        assert job.do("answer = our_threads()") == 1
        assert job.cleanups()["count"] == 0

        job.do("kept = [kept, block(40)]")  # 92%
        wait_until(lambda: job.cleanups()["count"] == 1)
        assert job.cleanups()["latest"]["text"] == "standard cleanup freed 0 B."

        job.do("kept.append(block(40))")  # 96%
        wait_until(lambda: job.cleanups()["count"] == 2)
        assert job.cleanups()["latest"]["text"] == "aggressive cleanup freed 200 MiB."
        assert job.do() == 780
        job.finish()


def test_a_job_without_python_says_so_and_starts_no_thread(profiler):
    with LiveJob(profiler, "weights=1", "wait", "batch=1", "wait", options=["--watchdog"]) as job:
        assert job.ask("cleanup", pid=job.pid, wait_ms=0)["outcome"] == "pending"
        assert "no process with that pid" in job.ask("cleanup", pid=0)["error"]
        job.advance()
        with open(f"/proc/{job.pid}/status") as status:
            assert "Threads:\t1\n" in status.read()
        cleanups = job.finish().process()["cleanups"]
    assert (cleanups["count"], cleanups["latest"]["outcome"]) == (0, "no_pytorch")
