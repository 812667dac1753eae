"""Runs the programs in api_checks/, where each function named check_* is one test.

Importing a framework takes seconds, so a file's checks share a process, and run in order.
"""

import ast
import json
import subprocess
from pathlib import Path

from harness import TIMEOUT

CHECKS = Path(__file__).parent / "api_checks"


def names_in(*files):
    return [
        f"{file}.{node.name}"
        for file in files
        for node in ast.parse((CHECKS / f"{file}.py").read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("check_")
    ]


def api_environment(profiler, simulate=None, **variables):
    """For a plain interpreter, with no profiler preloaded. Temporary files stay with the test."""
    temporary = profiler.folder / "tmp"
    temporary.mkdir(exist_ok=True)
    defaults = {
        "PYTHONPATH": profiler.library.parent / "gpumemprof/python",
        "TMPDIR": temporary,
        "MPLBACKEND": "agg",
        "PYTHONDONTWRITEBYTECODE": "1",
        "LD_PRELOAD": profiler.simulator if simulate else None,
        "GPUMEMPROF_SIMULATE": simulate,
        "CUDA_VISIBLE_DEVICES": None if simulate else "",
    }
    return profiler.environment(**{**defaults, **variables})


def run_plain(profiler, *command, status=0, stdin="", **how):
    """Runs in the folder `work`, which holds only what the command leaves there."""
    folder = profiler.folder / "work"
    folder.mkdir(exist_ok=True)
    result = subprocess.run(
        [str(word) for word in command],
        env=api_environment(profiler, **how),
        cwd=folder,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result


def run_checks(profiler, python, files, wrapper=(), **how):
    """Each check's traceback, or None if it passed."""
    command = [*wrapper, python, CHECKS / "runner.py", *names_in(*files)]
    return json.loads(run_plain(profiler, *command, **how).stdout.splitlines()[-1])
