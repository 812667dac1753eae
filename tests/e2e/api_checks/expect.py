"""What the checks share. They run in interpreters that have no pytest."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from gpumemprof._paths import program_path

MIB = 1 << 20


def equal(actual, expected):
    assert actual == expected, f"{actual!r} is not {expected!r}"


def near(actual_bytes, mib, slack_mib=4):
    assert abs(actual_bytes / MIB - mib) <= slack_mib, f"{actual_bytes / MIB} MiB is not {mib}"


@contextlib.contextmanager
def raises(kind, text=""):
    caught = None
    try:
        yield
    except kind as error:
        caught = str(error)
    assert caught is not None, f"no {kind.__name__} was raised"
    assert text in caught, caught


def next_line():
    """The number of the line after the caller's."""
    return sys._getframe(1).f_lineno + 1


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


def reported(path):
    """The first process in `gpumemprof report --json`."""
    output = subprocess.check_output([program_path(), "report", "--json", path])
    return json.loads(output)["processes"][0]
