"""What the tests of info, monitor, track, analyze and diagnose share."""

import contextlib
import csv
import json
import os
import re
import signal
import subprocess

from harness import TIMEOUT
from live_job import built

# A machine that has a GPU then behaves as one that has none.
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
GPU = ("--simulate", "1G")


def stepper(profiler):
    return built(profiler, "commands_stepper.c")


def run(profiler, line, *words, status=0, env=None):
    """Runs `line`, which starts with gpumemprof or tfmemprof, with more words after it."""
    program, *arguments = line.split()
    result = subprocess.run(
        [profiler.cli.with_name(program), *arguments, *map(str, words)],
        env=profiler.environment(**(env or {})),
        cwd=profiler.folder,
        input="",
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    assert status in (None, result.returncode), result.stderr
    return result


@contextlib.contextmanager
def started(profiler, line, *words, ready="Press Ctrl+C", env=None):
    """The same in the background, once it has printed a line that starts with `ready`."""
    program, *arguments = line.split()
    with subprocess.Popen(
        [profiler.cli.with_name(program), *arguments, *map(str, words)],
        env=profiler.environment(**(env or {})),
        cwd=profiler.folder,
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        bufsize=0,
        start_new_session=True,
    ) as process:
        try:
            read_until(process, ready)
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def read_until(process, text):
    while text not in (line := process.stdout.readline().decode()):
        assert line, process.stderr.read()
    return line


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert process.returncode == status, stderr
    return stdout.decode()


def labelled(text, label):
    """What follows the one line that starts with `label`."""
    (value,) = re.findall(rf"^ *{re.escape(label)} (.*)$", text, re.MULTILINE)
    return value


def bytes_in(value):
    return int(re.search(r"\(([\d,]+) bytes\)", value)[1].replace(",", ""))


def load(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def of_type(rows, *types):
    return [row for row in rows if row["event_type"] in types]


def analysis(profiler, *words):
    return json.loads(run(profiler, "gpumemprof analyze --format json", *words).stdout)
